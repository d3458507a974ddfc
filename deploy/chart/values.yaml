image:
  # Required. No image is published: build the Dockerfile, and push it to a registry of yours.
  repository: ""
  # The chart's appVersion by default.
  tag: ""
  # sha256:..., in place of the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Required. It begins the name of each of this cluster's workspaces, so choose it for good.
clusterName: ""
# With false, only `sources` are served. The pods then get no RBAC and no token, and need no clusterName.
serveOwnCluster: true
# Further clusters and kcp exports. Each names a Secret whose key `kubeconfig` holds one.
#   - { secretName: us-kubeconfig, alias: us-1 }
#   - { secretName: kcp-kubeconfig, kcpExport: computecontracts }
# With gateway.auth: kubernetes, each needs a gatewaySecretName too: the same context, with a user that may only review.
sources: []

# RBAC follows these six, and cachePoller. A change of the first two needs no restart: see docs/topics.md.
# Such as [deployments, certificates.cert-manager.io]. A custom kind needs its group.
kinds: []
declare: {}
# The built-in topics. By default events and contracts, or none if a topic is declared.
topics: []
allowWrites: false
workersMode: pod
# Watch these namespaces only, with a Role in each. They must exist.
namespaces: []

cachePoller:
  # Turns the poller on, for this cluster. Never beside inference-cache's own controller.
  snapshotUrl: ""
  tokenAudience: inferencecache.io/controller

nats:
  # Required, such as [nats://nats.nats:4222].
  servers: []
  bus: contractbus
  # By default the prefix that `contractbus permissions --serve` grants.
  inboxPrefix: ""
  # Used only when the bus creates the stream. Give 3 on a NATS cluster.
  streamReplicas: 1
  # The most that the stream may hold, such as 128Mi. Some accounts require a limit.
  streamMaxBytes: ""
  # The JetStream domain that holds the stream, as behind a leaf node.
  jsDomain: ""
  # For a server with handshake_first. It requires TLS too.
  tlsFirst: false
  login:
    secretName: ""
    # creds, nkey or token: the Secret has a key of that name. password: it has `user` and `password`.
    # For an auth callout, list creds or nkey together with token or password: [creds, token].
    method: creds
  tls:
    # Either Secret below requires TLS too.
    required: false
    # Its `ca.crt` is trusted.
    caSecretName: ""
    # Its `tls.crt` and `tls.key` are the client's.
    clientSecretName: ""

# Any other key of docs/settings.md, such as leaseTtl, workspaces or logLevel.
settings: {}

# One leads each source, and the others stand by.
replicas: 2
# Memory follows the number of objects: see docs/performance.md.
resources:
  requests: { cpu: 100m, memory: 256Mi }
  limits: { memory: 1Gi }

serviceAccount:
  create: true
  # The release's full name by default.
  name: ""
  annotations: {}
rbac:
  create: true
  # Lets the bus read the UID of kube-system, which tells clusters apart. With `namespaces`, it is the only
  # cluster-wide grant.
  clusterIdentity: true

# Made only for two replicas or more.
podDisruptionBudget:
  enabled: true

# These two need the Prometheus Operator. Give them the labels that your Prometheus selects.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
# The rules cover every bus that a Prometheus scrapes, so enable them in one release.
prometheusRule:
  enabled: false
  labels: {}
# A ConfigMap, for Grafana's dashboard sidecar.
dashboard:
  enabled: false
  labels: { grafana_dashboard: "1" }

networkPolicy:
  enabled: false
  # The peers that may reach /metrics and /readyz. With none, only the kubelet can.
  metricsFrom: []
  # The peers that may call the gateway, such as the ingress controller. Required with it.
  gatewayFrom: []
  # With none, egress is open. Rules must admit DNS, NATS, each API server, and any Mooncake master or cache snapshot.
  egress: []

# HTTP and kubectl for the bus: see docs/gateway.md. Its pods share the image, the rest of `nats`, the security context,
# the priority, the node selector and the tolerations with the bus's.
gateway:
  enabled: false
  # kubernetes, tokens or none.
  auth: kubernetes
  # Takes only tokens that were made for this audience. Recommended: any other token also opens the API server.
  tokenAudience: ""
  # For `auth: tokens`. Its key is `tokens.yaml`.
  tokensSecretName: ""
  # Its `tls.crt` and `tls.key` turn on HTTPS.
  tlsSecretName: ""
  # Gives every namespace's admins the gateway's read, work and write roles, so that they can bind them too. A record
  # can hold what they could not read otherwise, such as a joined node.
  aggregateToAdmin: false
  # A user of its own, with the grants of `contractbus permissions --operator`. The keys are those of `nats`.
  nats:
    inboxPrefix: ""
    login: { secretName: "", method: creds }
    tls: { clientSecretName: "" }
  # corsOrigins, maxStreams, logLevel or logFormat.
  settings: {}
  service: { type: ClusterIP, port: 8080, annotations: {} }
  # With gateway.tlsSecretName, the controller must speak HTTPS to the pods, which may need an annotation.
  ingress: { enabled: false, host: "", className: "", tlsSecretName: "", annotations: {} }
  replicas: 2
  resources:
    requests: { cpu: 100m, memory: 256Mi }
    limits: { memory: 1Gi }
  serviceAccount: { create: true, name: "", annotations: {} }
  podLabels: {}
  podAnnotations: {}
  affinity: {}
  topologySpreadConstraints: []
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []

podSecurityContext:
  runAsNonRoot: true
  # Set these two to null where the platform assigns them, as OpenShift does.
  runAsUser: 1000
  runAsGroup: 1000
  seccompProfile: { type: RuntimeDefault }
podLabels: {}
podAnnotations: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
# By default, replicas prefer different nodes.
affinity: {}
topologySpreadConstraints: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
fullnameOverride: ""
