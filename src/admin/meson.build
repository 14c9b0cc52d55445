admin_sources = files(
  'commands.c',
  'console.c',
  'console_suspend.c',
  'control.c',
  'daemon.c',
  'periodic.c',
  'pidfile.c',
  'service.c',
  'show_connections.c',
  'show_pools.c',
  'signals.c',
  'table.c',
)
admin_deps = [libsystemd, proxy]
admin = declare_dependency(
  link_with: static_library('admin', admin_sources, dependencies: admin_deps),
  dependencies: admin_deps,
)
