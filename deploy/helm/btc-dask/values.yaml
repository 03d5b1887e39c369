# The photos and the index, such as s3://shop/photos and s3://shop/index. Both are required.
source: ""
index: ""
# More flags of `btc-dask index`, such as [--product-column, sku].
args: []

schedule: "0 3 * * *"
timeZone: Etc/UTC
suspend: false

# 0: one pod does the whole job. N: N more pods form a Dask cluster for the length of each run.
workers: 0
# Those pods admit only each other, by mutual TLS from a random key that the chart makes. To supply the key instead,
# name a Secret with BTC_DASK_CLUSTER_KEY, of 32 characters or more.
clusterKeySecret: ""
# The address of a Dask scheduler that already exists. `workers` is then how many of its workers to wait for.
scheduler: ""

image:
  repository: btc-dask
  tag: "" # The chart's appVersion.
  digest: "" # Such as sha256:...
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Of each pod. The limits decide how many worker processes it runs, and their memory: at least 1Gi.
resources:
  limits:
    cpu: 2
    memory: 3Gi

# A run ends after this long, its retries included. Finished shards are kept for the next.
activeDeadlineSeconds: 21600
# A run that could not start this soon after its time is skipped.
startingDeadlineSeconds: 3600
# Each retry resumes. An eviction does not count as one.
retries: 3

# A Secret whose keys become environment variables, such as AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.
credentialsSecret: ""
# As in a container, such as [{name: AWS_ENDPOINT_URL, value: "http://minio:9000"}].
env: []
serviceAccount:
  # An account that exists. Without one, the chart makes its own with these annotations.
  name: ""
  annotations: {}

networkPolicy:
  # Lets only the pods of the release's own cluster connect to its pods.
  enabled: true

podSecurityContext: # Any user will do; set the ids to null where the platform assigns them.
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile:
    type: RuntimeDefault

priorityClassName: ""
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
volumes: []
volumeMounts: []
