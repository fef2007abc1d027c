# docs/deploying.md shows an installation from the start.

images: # Build them from docker/Dockerfile, and push them to your own registry.
  serve: nownext-serve
  train: nownext-train
  tag: "" # Default: the chart's appVersion.
  pullPolicy: IfNotPresent
  pullSecrets: [] # Names of Secrets.

# A Secret that you make. It needs NOWNEXT_API_KEY, NOWNEXT_ADMIN_KEY and NOWNEXT_STORE, which is the URL of your Redis.
# It can also have NOWNEXT_PUBLIC_KEY, NOWNEXT_USER_SECRET, AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.
secret: nownext

# nownext's --namespace, not Kubernetes'. For several storefronts in one Redis and one bucket, install the chart once for
# each, with its own name here. Its bundles are then in the folder @NAME of modelsDir.
namespace: ""

modelsDir: s3://nownext/models # Or a folder from volumeMounts.
models: # The first is the control. A bundle is a name in modelsDir, or a whole URL or path.
  # A changed bundle replaces a retrained one. With the same bundle, new pods take the retrained one.
  - {name: main, bundle: first, weight: 1}

journal: # Every event and list. All pods share it, so it is a URL, or a folder on a ReadWriteMany volume.
  enabled: true
  url: "" # Default: the folder .journal in modelsDir. The servers must be allowed to write and delete there.
  keepLists: 30d

# For the servers and for retraining.
env: {} # Such as AWS_ENDPOINT_URL, NOWNEXT_ALLOW_ORIGIN or NOWNEXT_EXPIRE_IDLE.
envFrom: []
volumes: []
volumeMounts: []
serviceAccount:
  annotations: {} # For a cloud's own way to give pods a role.

serve:
  replicas: 2 # Not used while autoscaling is on.
  workers: 1 # Request one core for each.
  drainSeconds: 10 # Longer than your load balancer takes to forget a pod.
  downloadMb: 2000
  resources: # A worker needs memory for both versions of a model during a swap. A CPU limit would add latency.
    requests: {cpu: "1", memory: 1Gi}
    limits: {memory: 2Gi}
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}

service:
  type: ClusterIP
  port: 8000
  annotations: {}

autoscaling:
  enabled: true
  minReplicas: 2
  maxReplicas: 10
  cpuPercent: 60

disruptionBudget:
  enabled: true
  maxUnavailable: 1

retrain:
  enabled: true
  schedule: "0 3 * * *"
  timeZone: Etc/UTC
  deadlineSeconds: 21600
  args: [] # Such as [--items, "s3://nownext/items.csv"].
  resources:
    requests: {cpu: "2", memory: 4Gi}
    limits: {memory: 8Gi}
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}

prometheus: # A ServiceMonitor and the alerts. They need the Prometheus Operator.
  enabled: false
  labels: {} # Those that your Prometheus selects by.
