pool_sources = files(
  'accounts.c',
  'branches.c',
  'budget.c',
  'collector.c',
  'lease.c',
  'logins.c',
  'meter.c',
  'pool.c',
  'registry.c',
  'sharing.c',
  'stats.c',
  'steps.c',
  'trust.c',
)
pool_deps = [net, session, cluster]
pool = declare_dependency(
  link_with: static_library('pool', pool_sources, dependencies: pool_deps),
  dependencies: pool_deps,
)
