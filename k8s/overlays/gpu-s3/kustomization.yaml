# For EKS: spot GPU workers that scale from zero, a head on demand, and S3 through the service accounts' role.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: attnsweep
resources:
  - ../../base
patches:
  - target: {kind: ServiceAccount}
    patch: |
      - op: add
        path: /metadata/annotations
        value:
          eks.amazonaws.com/role-arn: arn:aws:iam::ACCOUNT:role/attnsweep
  - target: {kind: RayCluster}
    path: workers.yaml
transformers:
  - ../../base/fill
