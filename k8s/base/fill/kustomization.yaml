# The base and every overlay end with this, so that the job's cluster has their patches too.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - replacements.yaml
