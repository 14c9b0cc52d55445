foreach subject : ['election', 'freshness', 'share']
  test('cluster_' + subject,
       executable('test_cluster_' + subject, 'test_' + subject + '.c', dependencies: [cluster, cmocka],
                  include_directories: '../../../src/cluster', c_args: '-Wno-unused-parameter'))
endforeach
