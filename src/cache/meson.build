cache_sources = files(
  'account.c',
  'slots.c',
  'store.c',
  'terms.c',
)
cache_deps = [config, sql]
cache = declare_dependency(
  link_with: static_library('cache', cache_sources, dependencies: cache_deps),
  dependencies: cache_deps,
)
