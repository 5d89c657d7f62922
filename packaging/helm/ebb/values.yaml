# Where you pushed the image of packaging/Containerfile.
image: localhost/ebb
imagePullPolicy: IfNotPresent
imagePullSecrets: []

# ebb gets its rights in these, which must exist. A `discover` that names none looks in all of them.
namespaces: [dask]
# Whose clusters are there. Gateway's need the right to get Secrets.
operator: true
gateway: false

# As in ebb.yaml. A change applies by itself within about a minute. Helm merges maps, so write
# `clusters: null` to be rid of this pool.
policy:
  pools:
    clusters:
      probe: {type: dask, discover: {}}
      scaler: {type: kubernetes}
      max: 20
      max_per_cluster: 10
      allow: {cores: 8, memory: 64GiB}
      scale_down: {grace: 5m}
      shapes:
        default: {cores: 1, memory: 4GiB}
# Further files beside the policy, such as a pod template, by name.
files: {}

# A second pod, which takes over when the first is lost. Each keeps a ledger of its own.
standby: false
# For the Prometheus operator.
serviceMonitor: {enabled: false, labels: {}}
# The ledger. Without it ebb would still find its workers again, but not what they have cost.
persistence: {enabled: true, size: 1Gi, storageClass: "", existingClaim: ""}

resources:
  requests: {cpu: 100m, memory: 128Mi}
  limits: {memory: 512Mi}
program: ebb
env: []
volumes: []
volumeMounts: []
nodeSelector: {}
tolerations: []
