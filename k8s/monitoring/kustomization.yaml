# For a cluster with the Prometheus operator, and a Grafana that loads dashboards from labelled ConfigMaps.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: attnsweep
resources:
  - podmonitor.yaml
configMapGenerator:
  - name: attnsweep-dashboard
    files: [attnsweep.json]
    options:
      disableNameSuffixHash: true
      labels: {grafana_dashboard: "1"}
