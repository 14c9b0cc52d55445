pool_sources = files(
  'accounts.c',
  'admission.c',
  'branches.c',
  'budget.c',
  'collector.c',
  'lease.c',
  'logins.c',
  'meter.c',
  'pool.c',
  'registry.c',
  'seat.c',
  'sharing.c',
  'stats.c',
  'steps.c',
  'trust.c',
  'sizing/advice.c',
  'sizing/sampling.c',
  'sizing/search.c',
  'sizing/sizer.c',
  'sizing/throttle.c',
  'sizing/trial.c',
)
pool_deps = [libm, net, session, cluster]
pool = declare_dependency(
  link_with: static_library('pool', pool_sources, dependencies: pool_deps),
  dependencies: pool_deps,
)
