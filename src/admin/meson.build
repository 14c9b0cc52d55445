admin_sources = files(
  'check.c',
  'check_limits.c',
  'check_plan.c',
  'check_trial.c',
  'cache.c',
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
  'sampler.c',
  'service.c',
  'show.c',
  'show_connections.c',
  'show_holders.c',
  'show_pools.c',
  'show_process.c',
  'show_rules.c',
  'show_sizing.c',
  'show_statements.c',
  'show_stats.c',
  'signals.c',
  'table.c',
)
admin_deps = [libsystemd, takeover]
if libmicrohttpd.found()
  page_files = files('page/chart.js', 'page/elements.js', 'page/icon.svg', 'page/index.html', 'page/page.css',
                     'page/page.js', 'page/panels.js', 'page/pools.js')
  # Made when the build is set up, so that linters and editors find it before anything is compiled.
  configure_file(input: page_files, output: 'page_arrays.h',
                 command: [find_program('python3'), files('page/embed.py'), '@OUTPUT@', '@INPUT@'])
  admin_sources += files('figures.c', 'http.c', 'json.c', 'metrics.c', 'readiness.c', 'web.c', 'web_login.c',
                         'web_panels.c', 'web_tokens.c')
  admin_deps += libmicrohttpd
else
  admin_sources += files('web_absent.c')
endif
admin = declare_dependency(
  link_with: static_library('admin', admin_sources, dependencies: admin_deps),
  dependencies: admin_deps,
)
