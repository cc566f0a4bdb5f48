apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: attnsweep
resources:
  - namespace.yaml
  - accounts.yaml
  - network.yaml
  - raycluster.yaml
  - rayjob.yaml
configMapGenerator:
  - name: attnsweep-settings
    envs: [settings.env]
    options: {disableNameSuffixHash: true}
transformers:
  - fill
