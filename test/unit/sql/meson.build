sql_test_support = static_library('sql_test_support', 'describe.c', 'generate.c', dependencies: sql)
libpg_query = cc.find_library('pg_query', required: get_option('tests'))

foreach subject : ['verdict', 'scan', 'footprint', 'redact'] + (libpg_query.found() ? ['oracle'] : [])
  test('sql_' + subject, executable('test_' + subject, 'test_' + subject + '.c', link_with: sql_test_support,
                                    dependencies: [sql, cmocka] + (subject == 'oracle' ? [libpg_query] : []),
                                    include_directories: include_directories('../../../src')),
       timeout: 120)
endforeach

# test/e2e/test_verdicts.py runs this one.
executable('print_verdicts', 'print_verdicts.c', link_with: sql_test_support, dependencies: [sql, libpq, without_lto])
benchmark('sql', executable('measure', 'measure.c', dependencies: sql, build_by_default: false))
