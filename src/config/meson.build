config_deps = [sql, libm, libldap, libpcre2, libpq, libuv, libyaml]
config = declare_dependency(
  link_with: static_library('config', 'builder.c', 'checks.c', 'demand.c', 'effective.c', 'entry.c',
                            'hba_column.c', 'hba_match.c', 'hba_reader.c', 'http_listen.c',
                            'ident.c', 'ini.c', 'keys.c', 'ldap_reader.c', 'load.c', 'members.c',
                            'name_list.c', 'pattern.c', 'reference.c', 'report.c', 'rule_hits.c', 'rule_match.c',
                            'rule_reader.c', 'rule_text.c', 'snapshot.c', 'text.c', 'tokens.c', 'url.c', 'url_tls.c',
                            'user_list.c', 'value.c', 'yaml_document.c', 'yaml_reader.c', dependencies: config_deps),
  dependencies: config_deps,
)

run_target('settings-page', command: [
  executable('write-reference', 'write_reference.c', dependencies: config, build_by_default: false),
  meson.project_source_root() / 'docs/settings.md',
])
