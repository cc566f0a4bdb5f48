# KubeRay lets the head's account add and remove worker pods, so workers have one of their own.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: attnsweep-head
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: attnsweep-worker
automountServiceAccountToken: false
