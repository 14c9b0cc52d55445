util_deps = [threads, libxxhash, libcrypto, libjansson, libsystemd]
util = declare_dependency(
  link_with: static_library('util', 'alloc.c', 'buffer.c', 'hash.c', 'intern.c', 'log.c', 'log_json.c', 'log_line.c',
                            'log_outlet.c', 'random.c', 'reserve.c', 'roster.c', 'thread.c', 'utf8.c',
                            include_directories: headers, dependencies: util_deps),
  include_directories: headers,
  dependencies: util_deps,
)
