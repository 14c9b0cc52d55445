admin_sources = files(
  'commands.c',
  'commands_database.c',
  'commands_syntax.c',
  'console.c',
  'console_extended.c',
  'console_suspend.c',
  'control.c',
  'control_config.c',
  'control_start.c',
  'control_takeover.c',
  'daemon.c',
  'hosts.c',
  'periodic.c',
  'pidfile.c',
  'service.c',
  'show.c',
  'show_connections.c',
  'show_pools.c',
  'show_process.c',
  'show_stats.c',
  'signals.c',
  'table.c',
)
admin_deps = [libsystemd, takeover]
admin = declare_dependency(
  link_with: static_library('admin', admin_sources, dependencies: admin_deps),
  dependencies: admin_deps,
)
