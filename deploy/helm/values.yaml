# A cluster is founded with 1, 3 or 5. Change it to grow or to shrink.
voters: 3
# Each voter needs a node of its own, unless this is set. Then one node's loss may take the quorum.
shareNodes: false
# A voter that is told to stop goes on for up to this long while the quorum needs it.
holdStopSeconds: 3600

image:
  repository: fencepost  # build it from deploy/Dockerfile
  tag: ""  # the chart's appVersion
  pullPolicy: IfNotPresent
  pullSecrets: []

tls:
  # The cert-manager issuer of every certificate.
  issuer: ""
  issuerKind: ClusterIssuer
  issuerGroup: cert-manager.io
  # Or else Secrets with tls.crt and tls.key. The client's is optional.
  voterSecret: ""
  adminSecret: ""
  clientSecret: ""
  # A ConfigMap with the CAs to trust, such as trust-manager makes. Without it, each Secret's ca.crt.
  trustBundle: ""
  trustBundleKey: ca.crt
  trustDomain: cluster.local

# Namespaces, beside the release's own, whose service accounts are clients. Each is its own tenant.
namespaces: []
# Rules of your own, as {match, role, tenant}. They come before the chart's.
identities: []
# Names and patterns that every voter refuses, so that they stay revoked after a restore.
revoked: []

# The founding profile, fixed for good: epoch_capacity, epochs, reclaim_batch, retention,
# maintenance, tenant_share and history_bytes. Afterwards, use `fencepost history resize`.
history: {}
electionTimeout: ""  # such as 2s, for voters that are far apart; empty for 500ms
withoutFeatures: []

storage:
  size: 10Gi
  className: ""  # the cluster's default

found:
  enabled: true  # a job founds the cluster, once. If false, it only records a founding of yours
  again: ""  # to found it once more, after every volume is lost: a word that this has never been
  from: ""  # a backup's file in backup.claim
  grace: ""  # with `from`; empty for the longest lease in the backup
  gone: []  # with `from`: the backup's voters that cannot be reached, and will never run again

admin:
  enabled: true  # a pod in which to run an operator's commands
  resources:  # also of the steward and the jobs
    requests: {cpu: 10m, memory: 128Mi}
    limits: {memory: 512Mi}

backup:
  schedule: ""  # in cron's form; empty for none
  claim: ""  # an existing PersistentVolumeClaim
  keep: 7
  deadlineSeconds: 3600

networkPolicy:
  enabled: true  # clients come only from the namespaces above, and peers are only voters
  clientsFrom: []  # more sources, as in a NetworkPolicy's `from`
  metricsFrom: []  # empty for anywhere

serviceMonitor:
  enabled: false
  labels: {}

resources:  # of each voter
  requests: {cpu: 500m, memory: 512Mi}
  limits: {memory: 2Gi}

# These are for every pod.
priorityClassName: ""
podLabels: {}
podAnnotations: {}
env: []
nodeSelector: {}
tolerations: []
clusterDomain: cluster.local
