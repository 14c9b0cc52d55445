# promtool test rules prometheus-alerts-test.yml
# Each test has a series that must set off its alert, and some that must not. Samples are a minute apart.
rule_files: [prometheus-alerts.yml]

tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="pgcarpool", instance="gone"}', values: 1 1 0x5}
      - {series: 'up{job="pgcarpool", instance="restarted"}', values: 1 1 1 1 0 1}
      - {series: 'up{job="node", instance="gone"}', values: 0x7}
    alert_rule_test:
      - eval_time: 4m
        alertname: PgcarpoolDown
        exp_alerts:
          - exp_labels: {severity: critical, job: pgcarpool, instance: gone}
            exp_annotations: {summary: gone does not answer.}

  - interval: 1m
    input_series:
      - {series: 'pgcarpool_saturation_ratio{database="full", user="app"}', values: 0.85x15}
      - {series: 'pgcarpool_saturation_ratio{database="busy", user="app"}', values: 0.75x15}
      - {series: 'pgcarpool_saturation_ratio{database="burst", user="app"}', values: 0x7 1 1 1 0x5}
    alert_rule_test:
      - {eval_time: 4m, alertname: PgcarpoolPoolSaturated}
      - eval_time: 10m
        alertname: PgcarpoolPoolSaturated
        exp_alerts:
          - exp_labels: {severity: warning, database: full, user: app}
            exp_annotations: {summary: full/app is 85% in use. See SHOW ADVICE.}

  - interval: 1m
    input_series:
      - {series: 'pgcarpool_longest_wait_seconds{database="slow", user="app"}', values: 2x10}
      - {series: 'pgcarpool_longest_wait_seconds{database="busy", user="app"}', values: 0.005x10}
      - {series: 'pgcarpool_longest_wait_seconds{database="burst", user="app"}', values: 0x4 3 0x5}
    alert_rule_test:
      - eval_time: 5m
        alertname: PgcarpoolClientsWaiting
        exp_alerts:
          - exp_labels: {severity: warning, database: slow, user: app}
            exp_annotations: {summary: Clients of slow/app wait for 2s. See SHOW HOLDERS.}

  - interval: 1m
    input_series:
      - {series: 'pgcarpool_queue_refusals_total{database="full", user="app"}', values: 0 0 4x10}
      - {series: 'pgcarpool_timeouts_total{database="full", user="app", setting="query_wait_timeout"}', values: 0x12}
      - {series: 'pgcarpool_queue_refusals_total{database="slow", user="app"}', values: 0x12}
      - {series: 'pgcarpool_timeouts_total{database="slow", user="app", setting="query_wait_timeout"}', values: 7 7 8x10}
      - {series: 'pgcarpool_timeouts_total{database="slow", user="app", setting="query_timeout"}', values: 0+1x12}
    alert_rule_test:
      - eval_time: 3m
        alertname: PgcarpoolRequestsRefused
        exp_alerts:
          - exp_labels: {severity: critical, database: full, user: app}
            exp_annotations: {summary: Requests to full/app fail for want of a server connection.}
          - exp_labels: {severity: critical, database: slow, user: app}
            exp_annotations: {summary: Requests to slow/app fail for want of a server connection.}
      - {eval_time: 10m, alertname: PgcarpoolRequestsRefused}

  - interval: 1m
    input_series:
      - {series: 'pgcarpool_leaking_clients{database="shop", user="app"}', values: 0 2 2 2 0}
      - {series: 'pgcarpool_leaking_clients{database="shop", user="tidy"}', values: 0x4}
    alert_rule_test:
      - eval_time: 3m
        alertname: PgcarpoolConnectionLeak
        exp_alerts:
          - exp_labels: {severity: warning, database: shop, user: app}
            exp_annotations: {summary: Idle clients hold 2 of the connections of shop/app. See SHOW LEAKS.}
      - {eval_time: 4m, alertname: PgcarpoolConnectionLeak}

  - interval: 1m
    input_series:
      - {series: 'pgcarpool_client_connections{instance="small"}', values: 95x10}
      - {series: 'pgcarpool_max_client_connections{instance="small"}', values: 100x10}
      - {series: 'pgcarpool_client_connections{instance="large"}', values: 95x10}
      - {series: 'pgcarpool_max_client_connections{instance="large"}', values: 1000x10}
    alert_rule_test:
      - eval_time: 6m
        alertname: PgcarpoolNearClientLimit
        exp_alerts:
          - exp_labels: {severity: warning, instance: small}
            exp_annotations: {summary: small is at 95% of max_client_conn.}

  - interval: 1m
    input_series:
      - {series: 'pgcarpool_server_login_failures_total{database="down", user="app"}', values: 0+4x10}
      - {series: 'pgcarpool_server_logins_total{database="down", user="app"}', values: 20x10}
      - {series: 'pgcarpool_server_login_failures_total{database="two_hosts", user="app"}', values: 0+4x10}
      - {series: 'pgcarpool_server_logins_total{database="two_hosts", user="app"}', values: 20+4x10}
    alert_rule_test:
      - eval_time: 6m
        alertname: PgcarpoolServerLoginsFail
        exp_alerts:
          - exp_labels: {severity: critical, database: down, user: app}
            exp_annotations: {summary: down/app cannot open server connections. The log says why.}

  # db1 fails, and db2 is promoted after four minutes. db3 is drained and stopped on purpose.
  - interval: 1m
    input_series:
      - {series: 'pgcarpool_host_up{database="shop", host="db1:5432"}', values: 1 0x9}
      - {series: 'pgcarpool_host_up{database="shop", host="db2:5432"}', values: 1x10}
      - {series: 'pgcarpool_host_up{database="shop", host="db3:5432"}', values: 0x10}
      - {series: 'pgcarpool_host_drained{database="shop", host="db1:5432"}', values: 0x10}
      - {series: 'pgcarpool_host_drained{database="shop", host="db3:5432"}', values: 1x10}
      - {series: 'pgcarpool_host_role{database="shop", host="db1:5432", role="primary"}', values: 1 0x9}
      - {series: 'pgcarpool_host_role{database="shop", host="db2:5432", role="primary"}', values: 0x4 1x5}
      - {series: 'pgcarpool_host_role{database="shop", host="db2:5432", role="replica"}', values: 1x4 0x5}
    alert_rule_test:
      - {eval_time: 1m, alertname: PgcarpoolHostDown}
      - eval_time: 3m
        alertname: PgcarpoolHostDown
        exp_alerts:
          - exp_labels: {severity: critical, database: shop, host: "db1:5432"}
            exp_annotations: {summary: "Host db1:5432 of shop is down. See SHOW HOSTS."}
      - eval_time: 3m
        alertname: PgcarpoolNoPrimary
        exp_alerts:
          - exp_labels: {severity: critical, database: shop}
            exp_annotations: {summary: shop has no primary. See SHOW HOSTS.}
      - {eval_time: 6m, alertname: PgcarpoolNoPrimary}

  - interval: 1m
    input_series:
      - {series: 'pgcarpool_host_lag_seconds{database="shop", host="db2:5432"}', values: 90x10}
      - {series: 'pgcarpool_host_lag_seconds{database="shop", host="db3:5432"}', values: 0x4 30 30 0x4}
    alert_rule_test:
      - eval_time: 6m
        alertname: PgcarpoolReplicaLagging
        exp_alerts:
          - exp_labels: {severity: warning, database: shop, host: "db2:5432"}
            exp_annotations: {summary: "Replica db2:5432 of shop is 1m 30s behind."}
