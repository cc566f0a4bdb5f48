apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: attnsweep
resources:
  - namespace.yaml
  - settings.yaml
  - accounts.yaml
  - network.yaml
  - raycluster.yaml
  - rayjob.yaml
transformers:
  - fill
