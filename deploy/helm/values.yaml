# A cluster is founded with 1, 3 or 5. Raise it to grow; to shrink, see the manual.
voters: 3

image:
  repository: fencepost  # build it from deploy/Dockerfile
  tag: ""  # the chart's appVersion
  pullPolicy: IfNotPresent
  pullSecrets: []

tls:
  # The cert-manager issuer of every certificate. It must fill in ca.crt, as a CA issuer does.
  issuer: ""
  issuerKind: ClusterIssuer
  issuerGroup: cert-manager.io
  # Or else Secrets with tls.crt, tls.key and ca.crt. The client's is optional.
  voterSecret: ""
  adminSecret: ""
  clientSecret: ""
  trustDomain: cluster.local

# Rules of your own, as {match, role, tenant}. They come before the chart's, which give the voters
# and the admin their roles, and make any other service account a client of its namespace's tenant.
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
  # A job founds the cluster on install only. If your tool renders every sync as an install, turn
  # this off after the first, or the loss of every volume could become a new, empty cluster.
  enabled: true
  from: ""  # a backup's file in backup.claim
  grace: ""  # with `from`; empty for the longest lease in the backup
  gone: []  # with `from`: the backup's voters that cannot be reached, and will never run again

admin:
  enabled: true  # a pod in which to run an operator's commands

backup:
  schedule: ""  # in cron's form; empty for none
  claim: ""  # an existing PersistentVolumeClaim
  keep: 7

serviceMonitor:
  enabled: false
  labels: {}

resources:
  requests: {cpu: 500m, memory: 512Mi}
nodeSelector: {}
tolerations: []
clusterDomain: cluster.local
