config_deps = [util, libm, libpq, libuv, libyaml]
config = declare_dependency(
  link_with: static_library('config', 'auth_file.c', 'builder.c', 'effective.c', 'entry.c', 'hba_match.c', 'ini.c', 'keys.c', 'load.c',
                            'name_list.c', 'reference.c', 'report.c', 'snapshot.c', 'text.c', 'url.c', 'value.c',
                            'yaml_document.c', 'yaml_reader.c', dependencies: config_deps),
  dependencies: config_deps,
)

run_target('settings-page', command: [
  executable('write-reference', 'write_reference.c', dependencies: config, build_by_default: false),
  meson.project_source_root() / 'docs/settings.md',
])
