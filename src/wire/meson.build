wire_sources = files(
  'error.c',
  'replies.c',
  'writer.c',
)
wire_deps = [util]
wire = declare_dependency(
  link_with: static_library('wire', wire_sources, dependencies: wire_deps),
  dependencies: wire_deps,
)
