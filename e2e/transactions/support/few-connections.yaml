apiVersion: tranche.dev/v1alpha1
kind: ShardGroup
metadata: { name: few-connections }
spec:
  maxACU: 4
  parameters: { max_connections: 100 }
