foreach subject : ['cluster', 'demand', 'hba', 'ini', 'ldap', 'rules', 'saved', 'set', 'snapshot', 'url', 'yaml']
  test('config_' + subject,
       executable('test_config_' + subject, 'test_' + subject + '.c', 'fixture.c', dependencies: [config, cmocka],
                  c_args: ['-Wno-unused-parameter', '-DSOURCE_ROOT="@0@"'.format(meson.project_source_root())]))
endforeach
