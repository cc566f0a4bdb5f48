# One sweep on a cluster of its own. The capitals and the cluster are filled in from settings.yaml and raycluster.yaml.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: sweep
spec:
  entrypoint: attnsweep run --store s3://BUCKET/store --out out ARGUMENTS
  backoffLimit: 5  # each retry makes a new cluster, and goes on from the store
  preRunningDeadlineSeconds: 1800
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 60
  rayClusterSpec: {}
  submitterPodTemplate:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: submitter
          image: IMAGE
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {cpu: "1", memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
