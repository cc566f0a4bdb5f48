# For trying it out: CPU workers, and a MinIO in the namespace as the store.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: attnsweep
resources:
  - ../../base
  - minio.yaml
configMapGenerator:
  - name: attnsweep-s3
    literals: [AWS_ENDPOINT_URL=http://minio:9000, AWS_EC2_METADATA_DISABLED=true]
    options: {disableNameSuffixHash: true}
patches:
  - target: {kind: RayCluster}
    patch: |
      - op: add
        path: /spec/headGroupSpec/template/spec/containers/0/envFrom
        value:
          - configMapRef: {name: attnsweep-s3}
          - secretRef: {name: attnsweep-minio}
      - op: copy
        from: /spec/headGroupSpec/template/spec/containers/0/envFrom
        path: /spec/workerGroupSpecs/0/template/spec/containers/0/envFrom
transformers:
  - ../../base/fill
