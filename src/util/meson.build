util_deps = [threads, libxxhash, libcrypto]
util = declare_dependency(
  link_with: static_library('util', 'alloc.c', 'buffer.c', 'hash.c', 'log.c', 'random.c',
                            include_directories: headers, dependencies: util_deps),
  include_directories: headers,
  dependencies: util_deps,
)
