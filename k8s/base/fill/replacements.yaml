apiVersion: builtin
kind: ReplacementTransformer
metadata:
  name: fill
replacements:
  - source: {kind: ConfigMap, name: attnsweep-settings, fieldPath: data.IMAGE}
    targets:
      - select: {kind: RayCluster}
        fieldPaths:
          - spec.headGroupSpec.template.spec.containers.0.image
          - spec.workerGroupSpecs.*.template.spec.containers.0.image
      - select: {kind: RayJob}
        fieldPaths: [spec.submitterPodTemplate.spec.containers.0.image]
  - source: {kind: ConfigMap, name: attnsweep-settings, fieldPath: data.BUCKET}
    targets:
      - select: {kind: RayJob}
        fieldPaths: [spec.entrypoint]
        options: {delimiter: /, index: 2}
  - source: {kind: ConfigMap, name: attnsweep-settings, fieldPath: data.ARGUMENTS}
    targets:
      - select: {kind: RayJob}
        fieldPaths: [spec.entrypoint]
        options: {delimiter: " --out out ", index: 1}
  - source: {kind: RayCluster, fieldPath: spec}
    targets:
      - select: {kind: RayJob}
        fieldPaths: [spec.rayClusterSpec]
