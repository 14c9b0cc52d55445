admin_sources = files(
  'commands.c',
  'console.c',
  'control.c',
  'periodic.c',
  'pidfile.c',
  'show_connections.c',
  'show_pools.c',
  'signals.c',
  'table.c',
)
admin_deps = [proxy]
admin = declare_dependency(
  link_with: static_library('admin', admin_sources, dependencies: admin_deps),
  dependencies: admin_deps,
)
