cluster_sources = files(
  'allotment.c',
  'cluster.c',
  'drains.c',
  'election.c',
  'freshness.c',
  'judgement.c',
  'libpq.c',
  'line.c',
  'probe.c',
  'publication.c',
  'questions.c',
  'schedule.c',
  'share.c',
  'tending.c',
  'watch.c',
)
cluster_deps = [auth, net, libpq]
cluster = declare_dependency(
  link_with: static_library('cluster', cluster_sources, dependencies: cluster_deps),
  dependencies: cluster_deps,
)
