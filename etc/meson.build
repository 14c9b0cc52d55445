# Nothing goes in /etc, where it would overwrite someone's configuration.
examples = docdir / 'examples'
install_data('cluster.yaml', 'database-server.yaml', 'grafana-dashboard.json', 'pg_hba.conf', 'pg_ident.conf',
             'pgcarpool.ini', 'prometheus-alerts.yml', 'userlist.txt', 'web-server.ini', install_dir: examples)
install_subdir('high-availability', install_dir: examples)

install_data('pgcarpool.bash', rename: 'pgcarpool',
             install_dir: get_option('datadir') / 'bash-completion/completions')

# The unit waits for a notification that only such a build sends.
if libsystemd.found()
  units = 'lib/systemd/system'
  configure_file(input: 'pgcarpool.service', output: 'pgcarpool.service', capture: true, install_dir: units,
                 command: ['sed', 's|/usr/local/bin|@0@|g'.format(get_option('prefix') / get_option('bindir')),
                           '@INPUT@'])
  install_data('pgcarpool.socket', install_dir: units)
  install_data('pgcarpool.sysusers', rename: 'pgcarpool.conf', install_dir: 'lib/sysusers.d')
endif
