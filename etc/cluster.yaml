# pgcarpool in front of a primary and its replicas: writes follow the primary, reads spread over
# the replicas, and rules keep reports away from the application.
#
#   pgcarpool etc/cluster.yaml
#   psql -h 127.0.0.1 -p 6432 -U app app
#
# Every setting is in docs/settings.md, and rules are explained in docs/rules.md.

settings:
  listen_addr: 127.0.0.1
  listen_port: 6432

  # A relative path starts at the working directory.
  auth_type: scram-sha-256
  auth_file: etc/userlist.txt
  admin_users: [admin]

  # Metrics, health checks and the web page, for this machine only.
  #http_listen: 127.0.0.1:9632

  # In session mode, a client stays on the primary.
  pool_mode: transaction
  max_client_conn: 5000

  # Asks each host for its role and position. auth_file has its password, in plain text.
  monitor_user: monitor

  # What all instances together may open to one host, as a share of its max_connections.
  connection_budget: 80%

databases:
  app:
    # In any order: the monitor finds the primary. A host with weight 0 takes only the reads that
    # a rule sends to it.
    cluster:
      - 10.0.0.11:5432
      - 10.0.0.12:5432
      - 10.0.0.13:5432*0
    read_routing: replicas
    max_replica_lag: 5

# The first rule that matches applies.
rules:
  no-truncate:
    user: app
    pattern: '(?i)\btruncate\b'
    reject: the application may not truncate tables

  reports:
    user: reports
    route: 10.0.0.13
    read_consistency: eventual
    pool: reports
    pool_size: 4
    query_timeout: 10min

  # For statements that say /* pgcarpool: stale */
  stale:
    hint: stale
    read_consistency: eventual
