# Example alert rules for maintd. They expect the scrape job to be named maintd.
groups:
  - name: maintd
    rules:
      - alert: MaintdDown
        expr: up{job="maintd"} == 0 or absent(up{job="maintd"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: maintd does not answer, so backups may not be running

      - alert: MaintdBackupOverdue
        expr: maintd_backup_overdue == 1
        for: 15m # a daemon that has just started is still making up for missed runs
        labels: {severity: critical}
        annotations:
          summary: A backup or check of {{ $labels.database }} on {{ $labels.server }} is past max_age

      - alert: MaintdJobFailed
        expr: maintd_job_last_outcome{outcome="failed"} and ignoring (outcome) maintd_job_enabled == 1
        labels: {severity: critical}
        annotations:
          summary: The last run of {{ $labels.job_name }} on {{ $labels.server }} failed

      # Eight days suit jobs that run weekly or more often. Leave monthly ones out by job_name.
      - alert: MaintdJobNotSucceeding
        expr: |
          time() - maintd_job_last_success_timestamp_seconds > 8 * 86400
          and maintd_job_enabled == 1
          and maintd_job_enabled offset 8d == 1
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job_name }} on {{ $labels.server }} has not succeeded for eight days"

      - alert: MaintdJobHeld
        expr: maintd_job_held == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job_name }} on {{ $labels.server }} is held back; maintd status says why"

      - alert: MaintdPoisonMessage
        expr: maintd_queue_poisoned_messages > 0
        labels: {severity: warning}
        annotations:
          summary: Work is quarantined in {{ $labels.queue }}; maintd conversations lists it

      - alert: MaintdQueueDisabled
        expr: maintd_queue_enabled == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The queue {{ $labels.queue }} is disabled; maintd queue enable starts it
