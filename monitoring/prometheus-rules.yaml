# Alerts for `shardloop run` and `shardloop forward`. Each installation must be scraped as a job of its own.
# runbook_url is a path in the shardloop package. Put the address of your copy in front of it.
groups:
  - name: shardloop
    rules:
      # A job that has never answered is known only by its name.
      - alert: ShardloopDown
        expr: >-
          max by (job) (max_over_time(shardloop_resync_requests_total[6h]) or max_over_time(shardloop_cluster_up[6h]))
          unless max by (job) (shardloop_resync_requests_total or shardloop_cluster_up)
          or max by (job) (up{job=~".*shardloop.*"}) == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: No process of this installation answers.
          runbook_url: docs/runbook.md#no-process

      - alert: ShardloopClusterDown
        expr: max by (job, cluster) (shardloop_cluster_up) == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: The cluster {{ $labels.cluster }} of the fleet does not answer.
          runbook_url: docs/runbook.md#a-cluster-is-down

      # In a fleet, only for the clusters that are up.
      - alert: ShardloopNoForwarder
        expr: >-
          max by (job, cluster) (
            (controller_runtime_max_concurrent_reconciles{shard!=""} unless on (job) shardloop_cluster_up)
            or (controller_runtime_max_concurrent_reconciles and on (job, cluster) shardloop_cluster_up == 1)
          )
          unless max by (job, cluster) (shardloop_watch_state)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Workers are running, but nothing watches the cluster.
          runbook_url: docs/runbook.md#no-forwarding-replica

      - alert: ShardloopStalledShard
        expr: max by (job, shard) (shardloop_shard_stalled_seconds) > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Requests wait for the shard {{ $labels.shard }}, and no replica works on it.
          runbook_url: docs/runbook.md#stalled-shard

      - alert: ShardloopStalledWatch
        expr: max by (job, cluster, controller, resource) (shardloop_watch_state{state="stalled"}) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The watch of {{ $labels.resource }} for {{ $labels.controller }} has lost contact with the API server.
          runbook_url: docs/runbook.md#stalled-watch

      - alert: ShardloopWatchesGoSilent
        expr: max by (job, cluster) (increase(shardloop_watch_stalls_total[1h])) > 2.5
        labels: { severity: warning }
        annotations:
          summary: A watch has gone silent three times or more in an hour.
          runbook_url: docs/runbook.md#silent-connections

      - alert: ShardloopBacklog
        expr: >-
          max by (job, name) (workqueue_depth and on (job, instance) shardloop_dead_letters) > 100
          or max by (job) (shardloop_unsent_requests) > 100
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Over 100 requests have been waiting for 15 minutes.
          runbook_url: docs/runbook.md#backlog

      - alert: ShardloopDeadLetters
        expr: max by (job, shard) (shardloop_dead_letters) > 0
        labels: { severity: warning }
        annotations:
          summary: Shard {{ $labels.shard }} has requests that could not be handled.
          runbook_url: docs/runbook.md#dead-letters-of-run

      - alert: ShardloopFailingObjects
        expr: max by (job, cluster) (shardloop_failing_objects) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Some objects keep failing to reconcile.
          runbook_url: docs/runbook.md#failing-objects

      - alert: ShardloopDeletionBudget
        expr: max by (job, cluster) (shardloop_over_budget_objects) > 0
        labels: { severity: critical }
        annotations:
          summary: The deletion budget is spent. The waiting deletions go ahead as the hour passes.
          runbook_url: docs/runbook.md#deletion-budget

      - alert: ShardloopUnshardedObjects
        expr: max by (job, cluster) (shardloop_unsharded_objects) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Some objects match no shard, so nothing reconciles them.
          runbook_url: docs/runbook.md#unsharded-objects

      - alert: ShardloopResyncFailing
        expr: sum by (job, cluster) (increase(shardloop_resync_failed_lists_total[5m])) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Resync cannot list some objects.
          runbook_url: docs/runbook.md#failing-resync

      - alert: ShardloopAdmissionFailing
        expr: sum by (job, hook) (increase(shardloop_admission_reviews_total{outcome="failed"}[5m])) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: The admission hook {{ $labels.hook }} keeps throwing or running out of time.
          runbook_url: docs/runbook.md#failing-admission

      - alert: ShardloopAdmissionSlow
        expr: >-
          histogram_quantile(0.99, sum by (job, hook, le) (rate(shardloop_admission_review_seconds_bucket[5m]))) > 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: The admission hook {{ $labels.hook }} adds over a second to some requests.
          runbook_url: docs/runbook.md#failing-admission
