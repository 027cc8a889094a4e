# docs/helm.md explains these values. No value holds a password: those come from Secrets.

# No image is published. Build one, then push it to your registry or load it into the cluster.
image:
  repository: localhost/replayforge
  tag: "" # the chart's appVersion
  pullPolicy: IfNotPresent
imagePullSecrets: [] # such as [{name: my-registry}]

fullnameOverride: ""

allowCode: false # lets members upload code, which runs with the workers' rights
allowedModules: [] # module prefixes that a spec may import
allowedImages: [] # images that a spec may name besides the one above; * is a wildcard
maxRuns: 8 # experiments at once
startSeconds: 600 # how long a worker's Pod may take to start
settings: {} # the controller's other REPLAYFORGE_* settings, such as {MAX_RESTARTS: 5}

token:
  existingSecret: "" # with the key `token`; otherwise one is generated
  metricsSecret: "" # with the key `token`, for a token that opens only /metrics

database:
  urlSecret: "" # with the key `url`, for PostgreSQL; otherwise SQLite on the data volume

# The controller's folder: SQLite and the workers' logs.
data:
  persistent: true # false needs database.urlSecret, and loses the logs with the Pod
  existingClaim: ""
  storageClass: ""
  size: 10Gi

# Checkpoints, policies and datasets: on a volume that every Pod shares, unless s3.url is set.
artifacts:
  # ReadWriteOnce keeps the controller and all workers on one node. To use more nodes, choose
  # ReadWriteMany or S3. With existingClaim, give that claim's mode.
  accessMode: ReadWriteOnce
  existingClaim: ""
  storageClass: ""
  size: 20Gi
  s3:
    url: "" # s3://bucket/prefix
    endpoint: "" # leave empty for Amazon S3
    region: ""
    existingSecret: "" # with the keys AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY

redis:
  urlSecret: "" # with the key `url`, for an outside Redis; the rest is for the bundled one
  existingSecret: "" # with the key `password`; otherwise one is generated
  image: docker.io/valkey/valkey:9.1.0
  memoryMiB: 2048 # the Pod's request and limit; maxmemory is three quarters of it
  cpu: 250m # the Pod's request
  annotations: # an autoscaler that moved the Pod would send every run back to its checkpoint
    cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
    karpenter.sh/do-not-disrupt: "true"
  nodeSelector: {}
  tolerations: []
  priorityClassName: ""

controller:
  resources:
    requests:
      cpu: 250m
      memory: 512Mi
  env: []
  volumes: []
  volumeMounts: []
  serviceAccountAnnotations: {}
  labels: {}
  annotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""

workers:
  env: []
  volumes: []
  volumeMounts: []
  serviceAccountAnnotations: {}
  # A profile may set any of the keys below, and its value then replaces the one here.
  image: "" # a full image name; empty for the top-level `image`
  hasGpus: false # true gives a learner with `gpus: auto` one GPU; the image then needs CUDA
  labels: {}
  annotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  runtimeClassName: ""

# Placements that a spec may pick by name.
profiles: {}
#  gpu:
#    hasGpus: true
#    image: localhost/replayforge:0.1.0-cuda # built with EXTRAS=cuda
#    nodeSelector: {nvidia.com/gpu.present: "true"}
#    tolerations: [{key: nvidia.com/gpu, operator: Exists}]
#    labels: {kueue.x-k8s.io/queue-name: research}

# The security context of every Pod. Set a key to null where the cluster assigns it.
podSecurityContext:
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001

service:
  type: ClusterIP
  port: 8000

ingress:
  enabled: false
  host: ""
  className: ""
  tlsSecret: ""
  annotations: {}

networkPolicy:
  enabled: true

# serviceMonitor and prometheusRule need the Prometheus Operator.
serviceMonitor:
  enabled: false
  interval: 15s
  labels: {}
prometheusRule:
  enabled: false
  labels: {}

# ConfigMaps for Grafana's dashboard sidecar.
dashboards:
  enabled: false
  labels:
    grafana_dashboard: "1"
