apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: attnsweep
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: attnsweep}
  podMetricsEndpoints:
    - port: metrics
      interval: 15s
      authorization:
        type: Bearer
        credentials: {name: attnsweep-token, key: auth_token}
