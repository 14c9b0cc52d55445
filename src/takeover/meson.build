takeover_sources = files(
  'conduit.c',
  'dialogue.c',
  'meeting.c',
  'predecessor.c',
  'state.c',
  'successor.c',
)
takeover_deps = [proxy]
takeover = declare_dependency(
  link_with: static_library('takeover', takeover_sources, dependencies: takeover_deps),
  dependencies: takeover_deps,
)
