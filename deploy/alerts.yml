# Prometheus rules for a scrape job named "fencepost". It may cover several clusters:
# fencepost_voter_info says which one each voter is in. Voters that lack it count as one cluster,
# and clusters of one name are told apart by the label `namespace`, if they have it.
groups:
  - name: fencepost
    rules:
      - alert: FencepostVoterDown
        expr: up{job="fencepost"} == 0
        for: 1m
        labels: {severity: warning}
        annotations: {summary: "A voter is down. Start or replace it."}
      - alert: FencepostVoterMissing
        # A pod that is Pending has no address, so it is not even a target that is down.
        expr: >-
          max by (namespace, fencepost_cluster) (
            fencepost_members * on (job, instance) group_left (fencepost_cluster) fencepost_voter_info
          )
          > count by (namespace, fencepost_cluster) (
            last_over_time(fencepost_voter_info[1d]) and on (job, instance) up
          )
          or group by (namespace, fencepost_cluster) (last_over_time(fencepost_voter_info[1d]))
            unless on (namespace) up{job="fencepost"}
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "A member is not being scraped. See whether its pod is Pending."}
      - alert: FencepostVoterNotVoting
        expr: fencepost_is_empty == 1 or fencepost_is_voting == 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "A voter is empty or still joining. `status` says what it waits for."}
      - alert: FencepostNoLeader
        # Each cluster that has a voter, up or down, unless one of them leads or a leader's cluster
        # is unknown. The last line covers voters that have not been heard from for a day.
        expr: >-
          group by (namespace, fencepost_cluster) (
            fencepost_voter_info
            or (last_over_time(fencepost_voter_info[1d]) and on (job, instance) up == 0)
          )
          unless on (namespace, fencepost_cluster)
            (fencepost_voter_info and on (job, instance) fencepost_is_leader == 1)
          unless on (namespace) (fencepost_is_leader == 1 unless on (job, instance) fencepost_voter_info)
          or on () absent(fencepost_is_leader == 1)
        for: 15s
        labels: {severity: critical}
        annotations: {summary: "The cluster cannot commit. Start a majority of its voters."}
      - alert: FencepostFrequentElections
        expr: changes(fencepost_term[15m]) > 5
        labels: {severity: warning}
        annotations: {summary: "Leaders keep changing. Look at the network, CPU and disks."}
      - record: voter:fencepost_applied_index:with_cluster
        expr: >-
          fencepost_applied_index
            * on (job, instance) group_left (fencepost_cluster) fencepost_voter_info
          or on (job, instance) fencepost_applied_index
      - alert: FencepostVoterLagging
        expr: >-
          max by (namespace, fencepost_cluster) (voter:fencepost_applied_index:with_cluster)
            - on (namespace, fencepost_cluster) group_right ()
            voter:fencepost_applied_index:with_cluster
          > 50000
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "A voter is far behind the others."}
      - alert: FencepostHistoryFilling
        expr: rate(fencepost_transitions_total[5m]) > fencepost_sustained_rate
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Writes outrun the reclaim of history. Resize it."}
      - alert: FencepostHistorySlowsTenants
        expr: fencepost_tenants_slowed > 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "History is near its limit. Raise that, or enlarge the disks."}
      - alert: FencepostHistoryFull
        expr: fencepost_history_room == 0 and fencepost_active_epoch > 0
        for: 30s
        labels: {severity: critical}
        annotations: {summary: "Transitions are refused. Make room with `history resize`."}
      - alert: FencepostEpochFull
        # The room left is whole free slots. Unlike entries >= capacity, this holds after a resize.
        expr: >-
          fencepost_history_room > 0 and fencepost_epoch_entries > 0
          and fencepost_history_room % fencepost_epoch_capacity == 0
        for: 30s
        labels: {severity: critical}
        annotations: {summary: "Transitions are refused. Open a free slot with `history advance`."}
      - alert: FencepostDiskLow
        expr: fencepost_disk_free_bytes < 2 * fencepost_disk_bytes + 1e9
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "There may soon be no room for a backup or a snapshot."}
      - alert: FencepostNoRoomForSnapshot
        expr: fencepost_disk_free_bytes < fencepost_snapshot_needs_bytes
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "A voter that falls behind cannot catch up. Enlarge this disk."}
      - alert: FencepostDiskNearlyFull
        expr: fencepost_disk_is_short == 1
        labels: {severity: critical}
        annotations: {summary: "Nothing may grow. Delete records, or enlarge this disk."}
      - alert: FencepostSlowDisk
        expr: histogram_quantile(0.99, rate(fencepost_log_sync_seconds_bucket[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Syncing the log is slow, and every write waits for it."}
      - alert: FencepostCertificateExpiring
        # The voter works that time out from the share of life that is left.
        expr: time() > fencepost_certificate_warning_seconds
        labels: {severity: warning}
        annotations: {summary: "A voter's certificate or its CA should have been renewed by now."}
      - alert: FencepostBackupOld
        expr: time() - (fencepost_last_backup_seconds > 0) > 26 * 3600 and fencepost_is_leader == 1
        labels: {severity: warning}
        annotations: {summary: "The last good backup is over a day old. See why backups fail."}
      - alert: FencepostNeverBackedUp
        expr: fencepost_last_backup_seconds == 0
        for: 26h
        labels: {severity: warning}
        annotations: {summary: "This cluster has no backup. Schedule `fencepost backup`."}
      - alert: FencepostFactQuota
        expr: fencepost_fact_quota_ratio > 0.8
        labels: {severity: warning}
        annotations: {summary: "A tenant's facts are near their quota."}
      - alert: FencepostKeyQuota
        expr: fencepost_key_quota_ratio > 0.8
        labels: {severity: warning}
        annotations: {summary: "A tenant's keys are near their quota."}
      - alert: FencepostRecordQuota
        expr: fencepost_record_quota_ratio > 0.8
        labels: {severity: warning}
        annotations: {summary: "A tenant's records are near their quota."}
      - alert: FencepostQueueLate
        expr: fencepost_queue_late_seconds > 60
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Jobs are not being taken. Add takers, and see `fencepost queues`."}
      - alert: FencepostObligationsNeverDrain
        expr: min_over_time(fencepost_blocking_obligations[30m]) > 0
        labels: {severity: info}
        annotations:
          summary: >-
            Every sample for half an hour had some obligation open, which is normal under steady
            load. `obligation list --older-than 30m` shows any that are stuck.
