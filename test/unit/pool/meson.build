foreach subject : ['accounts', 'advice', 'meter', 'sharing', 'sizer', 'stats', 'trust']
  test('pool_' + subject,
       executable('test_pool_' + subject, 'test_' + subject + '.c', dependencies: [pool, cmocka],
                  c_args: '-Wno-unused-parameter'))
endforeach
