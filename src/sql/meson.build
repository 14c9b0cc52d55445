sql_sources = files(
  'begin.c',
  'body.c',
  'builtin.c',
  'catalog.c',
  'catalog_builder.c',
  'catalog_query.c',
  'dialect.c',
  'footprint.c',
  'graph.c',
  'hint.c',
  'lexer.c',
  'map.c',
  'query.c',
  'redact.c',
  'scan.c',
  'setting.c',
  'span.c',
  'split.c',
  'statement.c',
  'tree.c',
  'verdict.c',
)
sql_deps = [util]
sql = declare_dependency(
  link_with: static_library('sql', sql_sources, include_directories: headers, dependencies: sql_deps),
  include_directories: headers,
  dependencies: sql_deps,
)
