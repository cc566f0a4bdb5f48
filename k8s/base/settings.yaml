# The only place that names the image, the bucket and the sweep's arguments.
apiVersion: v1
kind: ConfigMap
metadata:
  name: attnsweep-settings
data:
  IMAGE: attnsweep:0.2.0
  BUCKET: attnsweep
  ARGUMENTS: --space ca_reduction
