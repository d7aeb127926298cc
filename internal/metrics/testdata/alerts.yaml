# For `promtool test rules`: each rule fires for db1, and none for db2.
rule_files: [../../../deploy/prometheus-alerts.yaml]
evaluation_interval: 5m
tests:
  - interval: 5m
    input_series:
      - {series: 'up{job="maintd"}', values: 1 0x2400}
      - {series: 'maintd_backup_overdue{server="db1"}', values: 1x2400}
      - {series: 'maintd_backup_overdue{server="db2"}', values: 1 1 0x2400}
      - {series: 'maintd_job_enabled{server="db1"}', values: 1x2400}
      - {series: 'maintd_job_enabled{server="db2"}', values: 0x2400}
      - {series: 'maintd_job_last_outcome{server="db1", outcome="failed"}', values: 1x2400}
      - {series: 'maintd_job_last_outcome{server="db2", outcome="failed"}', values: 1x2400}
      - {series: 'maintd_job_last_success_timestamp_seconds{server="db1"}', values: 0x2400}
      - {series: 'maintd_job_last_success_timestamp_seconds{server="db2"}', values: 0x2400}
      - {series: 'maintd_job_held{server="db1"}', values: 1x2400}
      - {series: 'maintd_job_held{server="db2"}', values: 0x2400}
      - {series: 'maintd_queue_poisoned_messages{queue="db1/backup"}', values: 2x2400}
      - {series: 'maintd_queue_poisoned_messages{queue="db2/backup"}', values: 0x2400}
      - {series: 'maintd_queue_enabled{queue="db1/backup"}', values: 0x2400}
      - {series: 'maintd_queue_enabled{queue="db2/backup"}', values: 1x2400}
    promql_expr_test:
      - expr: count by (alertname, server, queue) (ALERTS{alertstate="firing"})
        eval_time: 0m
        exp_samples:
          - {labels: '{alertname="MaintdJobFailed", server="db1"}', value: 1}
          - {labels: '{alertname="MaintdPoisonMessage", queue="db1/backup"}', value: 1}
      - expr: count by (alertname, server, queue) (ALERTS{alertstate="firing"})
        eval_time: 8d1h
        exp_samples:
          - {labels: '{alertname="MaintdDown"}', value: 1}
          - {labels: '{alertname="MaintdBackupOverdue", server="db1"}', value: 1}
          - {labels: '{alertname="MaintdJobFailed", server="db1"}', value: 1}
          - {labels: '{alertname="MaintdJobNotSucceeding", server="db1"}', value: 1}
          - {labels: '{alertname="MaintdJobHeld", server="db1"}', value: 1}
          - {labels: '{alertname="MaintdPoisonMessage", queue="db1/backup"}', value: 1}
          - {labels: '{alertname="MaintdQueueDisabled", queue="db1/backup"}', value: 1}
