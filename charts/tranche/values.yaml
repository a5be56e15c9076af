# The image of the operator, and of every group whose spec names none.
image:
  repository: tranche
  # The chart's appVersion if empty.
  tag: ""
  pullPolicy: IfNotPresent

# Names of Secrets in the release's namespace, as in a Pod: [{name: registry}]. For the operator's Pods only.
imagePullSecrets: []

# One replica leads, and the others wait to take over.
replicas: 2

logLevel: info

resources:
  requests: {cpu: 100m, memory: 256Mi}
  limits: {memory: 1Gi}

# Where the operator runs. Each group has its own in its spec.
nodeSelector: {}
tolerations: []
priorityClassName: ""
