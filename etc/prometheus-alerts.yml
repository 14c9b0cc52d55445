# Alert rules for Prometheus: name this file under rule_files. docs/monitoring.md explains the metrics.
# After a change: promtool test rules prometheus-alerts-test.yml
groups:
  - name: pgcarpool
    rules:
      # The one rule that depends on the name of the scrape job.
      - alert: PgcarpoolDown
        expr: up{job="pgcarpool"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer."

      - alert: PgcarpoolPoolSaturated
        expr: avg_over_time(pgcarpool_saturation_ratio[5m]) > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.database }}/{{ $labels.user }} is {{ $value | humanizePercentage }} in use. See SHOW ADVICE."

      # A queue that comes and goes within milliseconds is how a busy pool works.
      - alert: PgcarpoolClientsWaiting
        expr: avg_over_time(pgcarpool_longest_wait_seconds[2m]) > 0.1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Clients of {{ $labels.database }}/{{ $labels.user }} wait for {{ $value | humanizeDuration }}. See SHOW HOLDERS."

      - alert: PgcarpoolRequestsRefused
        expr: >
          increase(pgcarpool_queue_refusals_total[5m])
          + ignoring (setting) increase(pgcarpool_timeouts_total{setting="query_wait_timeout"}[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "Requests to {{ $labels.database }}/{{ $labels.user }} fail for want of a server connection."

      - alert: PgcarpoolConnectionLeak
        expr: pgcarpool_leaking_clients > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "Idle clients hold {{ $value }} of the connections of {{ $labels.database }}/{{ $labels.user }}. See SHOW LEAKS."

      - alert: PgcarpoolNearClientLimit
        expr: pgcarpool_client_connections / pgcarpool_max_client_connections > 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is at {{ $value | humanizePercentage }} of max_client_conn."

      # This also covers the servers of plain entries, which no monitor watches.
      - alert: PgcarpoolServerLoginsFail
        expr: increase(pgcarpool_server_login_failures_total[2m]) > 0 and increase(pgcarpool_server_logins_total[2m]) == 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.database }}/{{ $labels.user }} cannot open server connections. The log says why."

      - alert: PgcarpoolHostDown
        expr: pgcarpool_host_up == 0 unless pgcarpool_host_drained == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Host {{ $labels.host }} of {{ $labels.database }} is down. See SHOW HOSTS."

      - alert: PgcarpoolNoPrimary
        expr: sum without (host, role) (pgcarpool_host_role{role="primary"}) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.database }} has no primary. See SHOW HOSTS."

      # Past max_replica_lag, which is 10 seconds by default, a replica gets no reads.
      - alert: PgcarpoolReplicaLagging
        expr: pgcarpool_host_lag_seconds > 10
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Replica {{ $labels.host }} of {{ $labels.database }} is {{ $value | humanizeDuration }} behind."
