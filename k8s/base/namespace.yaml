apiVersion: v1
kind: Namespace
metadata:
  name: attnsweep
  labels:
    pod-security.kubernetes.io/enforce: restricted
