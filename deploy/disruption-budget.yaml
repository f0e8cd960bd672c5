# Part of the replicated form, kustomization.yaml.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: sint
  namespace: sint
spec:
  maxUnavailable: 1
  # While the database is away no replica is ready, and that should not block a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app: sint}
