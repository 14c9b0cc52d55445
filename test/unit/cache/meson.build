foreach subject : ['store', 'terms']
  test('cache_' + subject,
       executable('test_cache_' + subject, 'test_' + subject + '.c', dependencies: [cache, cmocka],
                  c_args: '-Wno-unused-parameter'))
endforeach
