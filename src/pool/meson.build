pool_sources = files(
  'accounts.c',
  'advice.c',
  'branches.c',
  'budget.c',
  'collector.c',
  'lease.c',
  'logins.c',
  'meter.c',
  'pool.c',
  'registry.c',
  'sampling.c',
  'sharing.c',
  'sizer.c',
  'stats.c',
  'steps.c',
  'throttle.c',
  'trial.c',
  'trust.c',
)
pool_deps = [libm, net, session, cluster]
pool = declare_dependency(
  link_with: static_library('pool', pool_sources, dependencies: pool_deps),
  dependencies: pool_deps,
)
