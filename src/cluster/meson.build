cluster_sources = files(
  'cluster.c',
)
cluster_deps = [auth, net, libpq]
cluster = declare_dependency(
  link_with: static_library('cluster', cluster_sources, dependencies: cluster_deps),
  dependencies: cluster_deps,
)
