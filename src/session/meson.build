session_sources = files(
  'copies.c',
  'greetings.c',
  'prepared_table.c',
  'readback.c',
  'script.c',
  'settings.c',
  'startup.c',
  'statement.c',
)
session_deps = [sql, wire]
session = declare_dependency(
  link_with: static_library('session', session_sources, dependencies: session_deps),
  dependencies: session_deps,
)
