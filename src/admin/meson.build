admin_sources = files(
  'check/check.c',
  'check/check_limits.c',
  'check/check_plan.c',
  'check/check_run.c',
  'check/check_trial.c',
  'check/findings.c',
  'console/commands.c',
  'console/commands_cache.c',
  'console/commands_database.c',
  'console/commands_hosts.c',
  'console/commands_syntax.c',
  'console/console.c',
  'console/console_extended.c',
  'control/control.c',
  'control/control_config.c',
  'control/control_start.c',
  'control/control_takeover.c',
  'control/daemon.c',
  'control/periodic.c',
  'control/pidfile.c',
  'control/sampler.c',
  'control/service.c',
  'control/signals.c',
  'control/suspend.c',
  'show/show.c',
  'show/show_cache.c',
  'show/show_connections.c',
  'show/show_holders.c',
  'show/show_hosts.c',
  'show/show_pools.c',
  'show/show_process.c',
  'show/show_rules.c',
  'show/show_sizing.c',
  'show/show_statements.c',
  'show/show_stats.c',
  'show/table.c',
  'survey/console_stats.c',
  'survey/listing.c',
  'survey/roll_call.c',
  'survey/shown_state.c',
  'survey/survey.c',
)
admin_deps = [libsystemd, takeover]
if libmicrohttpd.found()
  page_files = files('http/page/chart.js', 'http/page/elements.js', 'http/page/icon.svg', 'http/page/index.html',
                     'http/page/page.css', 'http/page/page.js', 'http/page/panels.js', 'http/page/pools.js')
  # Made when the build is set up, so that linters and editors find it before anything is compiled.
  configure_file(input: page_files, output: 'page_arrays.h',
                 command: [find_program('python3'), files('http/page/embed.py'), '@OUTPUT@', '@INPUT@'])
  admin_sources += files('http/figures.c', 'http/http.c', 'http/json.c', 'http/metrics.c', 'http/readiness.c',
                         'http/web.c', 'http/web_login.c', 'http/web_panels.c', 'http/web_tokens.c')
  admin_deps += libmicrohttpd
else
  admin_sources += files('http/web_absent.c')
endif
admin = declare_dependency(
  link_with: static_library('admin', admin_sources, dependencies: admin_deps),
  dependencies: admin_deps,
)
