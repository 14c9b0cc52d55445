net_sources = files(
  'address.c',
  'http_sockets.c',
  'inherited.c',
  'listener.c',
  'listener_bind.c',
  'lookup.c',
  'resolver.c',
  'resolver_sockets.c',
  'resolver_zones.c',
  'send_many.c',
  'socket.c',
  'stream.c',
  'tls_channel.c',
  'tls_loan.c',
  'tls_names.c',
  'tls_setup.c',
  'tls_stream.c',
  'tls_threads.c',
  'worker.c',
)
net_deps = [config, libuv, libcares, liburing, libssl, libcrypto, libsystemd]
net = declare_dependency(
  link_with: static_library('net', net_sources, dependencies: net_deps),
  dependencies: net_deps,
)
