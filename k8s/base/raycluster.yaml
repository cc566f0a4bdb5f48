# A long-lived cluster for `ray job submit`, with no workers while it is idle. The RayJob gets a copy of this spec.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: attnsweep
spec:
  rayVersion: 2.61.0
  authOptions:
    mode: token
    secretName: attnsweep-token
  enableInTreeAutoscaling: true
  autoscalerOptions:
    version: v2
    idleTimeoutSeconds: 180
    resources:
      requests: {cpu: 100m, memory: 512Mi}
      limits: {cpu: 500m, memory: 512Mi}
    securityContext: &restricted
      allowPrivilegeEscalation: false
      capabilities: {drop: [ALL]}
  headGroupSpec:
    serviceType: ClusterIP
    rayStartParams:
      num-cpus: "0"
      num-gpus: "0"
      object-store-memory: "536870912"
    template:
      metadata:
        labels: {app.kubernetes.io/name: attnsweep}
        annotations:
          cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
      spec:
        serviceAccountName: attnsweep-head
        restartPolicy: Never
        securityContext: &user
          runAsNonRoot: true
          runAsUser: 1000
          runAsGroup: 1000
          fsGroup: 1000
          seccompProfile: {type: RuntimeDefault}
        containers:
          - name: ray
            image: IMAGE
            env:
              - name: ATTNSWEEP_NAMESPACE
                valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
              - name: ATTNSWEEP_TOKEN_SECRET
                value: attnsweep-token
            ports:
              - {name: gcs-server, containerPort: 6379}
              - {name: dashboard, containerPort: 8265}
              - {name: metrics, containerPort: 8080}
            resources:
              requests: {cpu: "1", memory: 4Gi}
              limits: {cpu: "2", memory: 6Gi}
            securityContext: *restricted
            volumeMounts:
              - {name: shared-mem, mountPath: /dev/shm}
              - {name: files, mountPath: /files, readOnly: true}
        volumes:
          - name: shared-mem
            emptyDir: {medium: Memory, sizeLimit: 1Gi}
          - name: files  # your own space and module
            configMap: {name: attnsweep-files, optional: true}
  workerGroupSpecs:
    - groupName: workers
      replicas: 0
      minReplicas: 0
      maxReplicas: 2
      rayStartParams:
        object-store-memory: "536870912"
      template:
        metadata:
          labels: {app.kubernetes.io/name: attnsweep}
        spec:
          serviceAccountName: attnsweep-worker
          restartPolicy: Never
          securityContext: *user
          containers:
            - name: ray
              image: IMAGE
              ports:
                - {name: metrics, containerPort: 8080}
              resources:
                requests: {cpu: "2", memory: 8Gi}
                limits: {cpu: "2", memory: 8Gi}
              securityContext: *restricted
              volumeMounts:
                - {name: shared-mem, mountPath: /dev/shm}
          volumes:
            - name: shared-mem  # Ray's objects, and batches on their way from the loaders
              emptyDir: {medium: Memory, sizeLimit: 2Gi}
