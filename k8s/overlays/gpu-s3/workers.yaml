- op: add
  path: /spec/headGroupSpec/template/spec/nodeSelector
  value: {eks.amazonaws.com/capacityType: ON_DEMAND}
- op: replace
  path: /spec/workerGroupSpecs/0/maxReplicas
  value: 8
- op: add
  path: /spec/workerGroupSpecs/0/template/spec/nodeSelector
  value: {eks.amazonaws.com/capacityType: SPOT}
- op: add
  path: /spec/workerGroupSpecs/0/template/spec/tolerations
  value:
    - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
# Fills a machine with one GPU, 8 CPUs and 32 GiB.
- op: replace
  path: /spec/workerGroupSpecs/0/template/spec/containers/0/resources
  value:
    requests: {cpu: "7", memory: 26Gi, nvidia.com/gpu: 1}
    limits: {cpu: "7", memory: 26Gi, nvidia.com/gpu: 1}
- op: replace
  path: /spec/workerGroupSpecs/0/template/spec/volumes/0/emptyDir/sizeLimit
  value: 8Gi
