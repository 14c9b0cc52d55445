# pgcarpool beside PostgreSQL: many thousands of clients connect over TCP and share a few
# connections to the server's Unix socket.
#
#   pgcarpool etc/database-server.yaml
#   psql -h 127.0.0.1 -p 6432 -U app app
#
# Every setting is in docs/settings.md.

settings:
  # Every address. Without the client_tls settings, keep the port on a private network.
  listen_addr: "*"
  listen_port: 6432
  listen_backlog: 4096

  # A relative path starts at the working directory.
  auth_type: scram-sha-256
  auth_file: etc/userlist.txt
  admin_users: [admin]

  # Metrics, health checks and the web page, for this machine only.
  #http_listen: 127.0.0.1:9632

  # Each client takes a file descriptor: the process's limit must be higher than this.
  max_client_conn: 20000

  # A client holds a server connection only during a transaction.
  pool_mode: transaction
  default_pool_size: 40
  reserve_pool_size: 10
  idle_transaction_timeout: 300

  # Summed over the databases in use, keep this below PostgreSQL's max_connections.
  max_db_connections: 80

databases:
  # Any name leads to the database of that name.
  "*":
    host: /var/run/postgresql
    port: 5432

users:
  # Long reports get a small pool, so that they cannot crowd out the application.
  reports:
    pool_size: 5
