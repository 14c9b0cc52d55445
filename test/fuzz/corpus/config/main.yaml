# YAML
settings:
  listen_addr: [127.0.0.1, "::1"]
  auth_type: any
  server_lifetime: 1h
  logfile: ~
  monitor_user: m
databases:
  app: &base
    cluster:
      - 10.0.0.11:5432
      - 10.0.0.13:5432*0
    user: app
    connect_query: |
      SELECT 1
  other: {<<: [*base], pool_size: 2}
  "*": host=h user=u
rules:
  stale:
    application_name: [psql, a b]
    read_consistency: eventual
---
