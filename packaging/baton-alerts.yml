# Prometheus alert rules for Baton. Give each cluster a job of its own, whose name starts with
# "baton". Copy this file to change a threshold. monitoring.md, in Baton's manual, has the metrics.
groups:
  - name: baton-cluster
    rules:
      - alert: BatonNoLeader
        expr: max by (job) (baton_is_leader) == 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }} has no leader, and takes no writes. Run `baton status`."
      - alert: BatonNoSpareMember
        expr: max by (job) (baton_spare_voters == 0 and baton_voters > 2 and baton_is_leader == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }} loses its majority if one more member fails."
      - alert: BatonMemberDown
        expr: max by (job, member) (baton_member_up) == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Member {{ $labels.member }} of {{ $labels.job }} is down."
      - alert: BatonMemberCutOff
        expr: baton_member_up == 0 and on (job, member) baton_member_up == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot reach member {{ $labels.member }}, which runs."
      - alert: BatonScrapeFails
        expr: up{job=~"baton.*"} == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} serves no metrics, so its other alerts cannot fire."
      - alert: BatonMemberNotReady
        expr: baton_ready == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is not ready. Its /ready says why."
      - alert: BatonMemberForked
        expr: max by (job, member) (baton_member_role{role="forked"})
        labels: {severity: critical}
        annotations:
          summary: "Member {{ $labels.member }} of {{ $labels.job }} has a log that has forked."
      - alert: BatonFrequentElections
        expr: max by (job) (increase(baton_leader_changes_total[15m])) > 5
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} keeps changing its leader. Its `timeout` may be too short."
      - alert: BatonLinkFlaps
        expr: >-
          increase(baton_reconnects_total[15m]) > 5
          or increase(baton_failed_completions_total[15m]) > 5
        labels: {severity: warning}
        annotations:
          summary: "The link from {{ $labels.instance }} to member {{ $labels.member }} keeps failing."
      # It lacks an entry that had committed a minute ago, whatever the load is.
      - alert: BatonFollowerLags
        expr: >-
          (baton_member_lag_entries and baton_member_up == 1)
          > on (job, instance) group_left ()
          (baton_commit_index - baton_commit_index offset 1m and baton_is_leader == 1)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Member {{ $labels.member }} of {{ $labels.job }} is over a minute behind."

  - name: baton-storage
    rules:
      - alert: BatonDiskLow
        expr: baton_disk_free_bytes / baton_disk_size_bytes < 0.1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has under 10% of its disk free."
      - alert: BatonDiskWillFill
        expr: >-
          predict_linear(baton_disk_free_bytes[1h], 4 * 3600) < 0
          and baton_disk_free_bytes / baton_disk_size_bytes < 0.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "At this rate, the disk of {{ $labels.instance }} is full within four hours."
      - alert: BatonDiskFull
        expr: baton_disk_full == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The disk of {{ $labels.instance }} is full. Free space, or run `baton trim`."
      - alert: BatonLogDamaged
        expr: baton_log_damaged == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has damage that no peer has repaired. Run `baton verify`."
      - alert: BatonSlowSyncs
        expr: histogram_quantile(0.99, rate(baton_sync_latency_seconds_bucket[5m])) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over 1% of the syncs on {{ $labels.instance }} take more than half a second."
      - alert: BatonRingFills
        expr: baton_ring_used_bytes / baton_ring_size_bytes > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The disk of {{ $labels.instance }} does not keep up with its ring."
      - alert: BatonKeyStoreFills
        expr: max by (job) (baton_kv_live_bytes / baton_kv_limit_bytes and baton_is_leader == 1) > 0.8
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The keys of {{ $labels.job }} take over 80% of `kv_limit`."
      - alert: BatonMachineHoldsLog
        expr: max by (job, machine) (baton_machine_held_bytes{machine!~"baton[.].*"}) > 10e9
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.machine }} keeps over 10 GB of the log, for want of a snapshot."

  - name: baton-access
    rules:
      - alert: BatonCertificateExpiresSoon
        expr: baton_certificate_expiry_timestamp_seconds - time() < 14 * 86400
        labels: {severity: warning}
        annotations:
          summary: "The certificate of {{ $labels.instance }} has under 14 days left."
      - alert: BatonCertificateExpires
        expr: baton_certificate_expiry_timestamp_seconds - time() < 86400
        labels: {severity: critical}
        annotations:
          summary: "The certificate of {{ $labels.instance }} has under a day left. Replace it, and send SIGHUP."
      - alert: BatonFailedLogins
        expr: sum by (job) (increase(baton_login_failures_total[10m])) > 20
        labels: {severity: warning}
        annotations:
          summary: "Logins to {{ $labels.job }} keep failing. The members' logs say from where."
      - alert: BatonSecretNotAgreed
        expr: baton_secret_agreed == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has no secret yet, so it trusts addresses. Start every member."
      - alert: BatonRotationUnfinished
        expr: max by (job) (baton_secret_rotating) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} has not finished changing its secret. Check that every member runs."
