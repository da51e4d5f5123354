# Each alert fires for the site "ill", and none for the site "well".
rule_files: [../../../../examples/prometheus/alerts.yml]
evaluation_interval: 5m
tests:
  - interval: 5m
    input_series:
      - {series: 'up{instance="well", job="forage"}', values: 1x60}
      - {series: 'up{instance="ill", job="forage"}', values: 0x60}
      - {series: 'forage_healthy{instance="well"}', values: 1x60}
      - {series: 'forage_healthy{instance="ill"}', values: 0x60}
      - {series: 'forage_site_online{instance="well", site="far"}', values: 1x60}
      - {series: 'forage_site_online{instance="ill", site="far"}', values: 0x60}
      - {series: 'forage_gossip_age_seconds{instance="well", site="far"}', values: 10x60}
      - {series: 'forage_gossip_age_seconds{instance="ill", site="far"}', values: 0+300x60}
      - {series: 'forage_disk_free_bytes{instance="well"}', values: 9000000000x60}
      - {series: 'forage_disk_free_bytes{instance="ill"}', values: 1000x60}
      - {series: 'forage_queue_tasks{instance="well"}', values: 5x60}
      - {series: 'forage_queue_tasks{instance="ill"}', values: 5x60}
      - {series: 'forage_task_wait_seconds_count{instance="well"}', values: 0+1x60}
      - {series: 'forage_task_wait_seconds_count{instance="ill"}', values: 7x60}
      - {series: 'forage_open_attempts{instance="well", role="own"}', values: 0x60}
      - {series: 'forage_open_attempts{instance="ill", role="own"}', values: 0x60}
      - {series: 'forage_attempts_total{instance="well", role="lent", outcome="site_failed"}', values: 0+2x60}
      - {series: 'forage_attempts_total{instance="ill", role="lent", outcome="site_failed"}', values: 0+9x60}
      - {series: 'forage_attempts_total{instance="well", role="lent", outcome="succeeded"}', values: 0+50x60}
      - {series: 'forage_attempts_total{instance="ill", role="lent", outcome="succeeded"}', values: 0+1x60}
      - {series: 'forage_batch_command_failures_total{instance="well", command="submit"}', values: 1x60}
      - {series: 'forage_batch_command_failures_total{instance="ill", command="submit"}', values: 0+5x60}
      - {series: 'forage_transfer_failures_total{instance="well"}', values: 0+2x60}
      - {series: 'forage_transfer_failures_total{instance="ill"}', values: 0+9x60}
      - {series: 'forage_transfers_total{instance="well"}', values: 0+9x60}
      - {series: 'forage_transfers_total{instance="ill"}', values: 0+1x60}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 4h
        exp_samples:
          - {labels: '{alertname="ForagePeerDown", instance="ill"}', value: 1}
          - {labels: '{alertname="ForageUnhealthy", instance="ill"}', value: 1}
          - {labels: '{alertname="ForageCutOff", instance="ill"}', value: 1}
          - {labels: '{alertname="ForageSiteSilent", instance="ill"}', value: 1}
          - {labels: '{alertname="ForageDiskLow", instance="ill"}', value: 1}
          - {labels: '{alertname="ForageQueueStuck", instance="ill"}', value: 1}
          - {labels: '{alertname="ForageFailingOthersTasks", instance="ill"}', value: 1}
          - {labels: '{alertname="ForageBatchCommandsFailing", instance="ill"}', value: 1}
          - {labels: '{alertname="ForageTransfersFailing", instance="ill"}', value: 1}
