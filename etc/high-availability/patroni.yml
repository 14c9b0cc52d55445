# /etc/patroni/config.yml on db1, readable only by postgres. On db2 and db3, change the lines under
# "This machine". Choose your own passwords.

scope: shop
# This machine
name: db1

restapi:
  # This machine
  connect_address: 10.0.0.11:8008

  listen: 0.0.0.0:8008
  authentication: {username: patroni, password: change-me-patroni}

# Not "etcd3": with that, Patroni 3.0 goes by its cached copy of the leader's key. A primary that was
# cut off can then promote itself again when it is back, and its successor's writes are lost.
etcd:
  hosts: 10.0.0.11:2379,10.0.0.12:2379,10.0.0.13:2379

bootstrap:
  dcs:
    # A primary that is lost is replaced after about this many seconds.
    ttl: 20
    loop_wait: 2
    retry_timeout: 8
    # A commit waits for one replica, and only that one can be promoted. Without this, a failover
    # loses the last acknowledged writes.
    synchronous_mode: true
    postgresql:
      use_pg_rewind: true
      parameters:
        max_connections: 200
        # The connections of a pooler's machine that has vanished, and with them its share of
        # connection_budget, end after 10 s instead of two hours.
        tcp_keepalives_idle: 4
        tcp_keepalives_interval: 2
        tcp_keepalives_count: 3
        tcp_user_timeout: 10000
  initdb: [data-checksums, {encoding: UTF8}]

postgresql:
  # This machine
  connect_address: 10.0.0.11:5432

  listen: 0.0.0.0:5432
  bin_dir: /usr/lib/postgresql/15/bin
  data_dir: /var/lib/postgresql/shop
  pgpass: /var/lib/postgresql/shop.pgpass
  use_unix_socket: true
  parameters:
    unix_socket_directories: /run/postgresql
  pg_hba:
    - local all all peer
    - host all all 10.0.0.0/24 scram-sha-256
    - host replication replicator 10.0.0.0/24 scram-sha-256
    - host replication replicator 127.0.0.1/32 scram-sha-256
  authentication:
    superuser: {username: postgres, password: change-me-postgres}
    replication: {username: replicator, password: change-me-replicator}
