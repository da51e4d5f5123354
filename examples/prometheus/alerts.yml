# Alerts for peers that Prometheus scrapes as the job "forage". See docs/monitoring.md.
groups:
  - name: forage
    rules:
      - alert: ForagePeerDown
        expr: up{job="forage"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The peer does not answer. Running tasks carry on, and no new one starts.
      - alert: ForageUnhealthy
        expr: forage_healthy == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The site cannot do its work. `forage doctor` says why.
      - alert: ForageCutOff
        expr: max without (site) (forage_site_online) == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: No other member is online.
      - alert: ForageSiteSilent
        expr: forage_gossip_age_seconds > 3600
        labels: {severity: info}
        annotations:
          summary: A member has not been heard for an hour.
      - alert: ForageDiskLow
        expr: forage_disk_free_bytes < 2 ^ 30
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Under 1G is free in the site's directory.
      - alert: ForageQueueStuck
        expr: forage_queue_tasks > 0 and increase(forage_task_wait_seconds_count[2h]) == 0 and sum without (role) (forage_open_attempts) == 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Tasks wait, and none has started for two hours. `forage why` says why.
      - alert: ForageFailingOthersTasks
        expr: |
          sum without (outcome) (increase(forage_attempts_total{role="lent", outcome="site_failed"}[30m]))
            > 5 + 0.2 * sum without (outcome) (increase(forage_attempts_total{role="lent"}[30m]))
        labels: {severity: warning}
        annotations:
          summary: The site fails over a fifth of the tasks that it takes, so others will avoid it.
      - alert: ForageMachineSetAside
        expr: forage_machine_failures >= 5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A machine keeps failing tasks, and is not used. `forage status` says why.
      - alert: ForageBatchCommandsFailing
        expr: increase(forage_batch_command_failures_total[15m]) > 3
        labels: {severity: warning}
        annotations:
          summary: Calls of the batch system fail. The peer's log has their errors.
      - alert: ForageTransfersFailing
        expr: increase(forage_transfer_failures_total[30m]) > 5 + increase(forage_transfers_total[30m])
        labels: {severity: warning}
        annotations:
          summary: Most transfers of files fail.
