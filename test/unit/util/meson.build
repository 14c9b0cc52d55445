foreach subject : ['containers', 'intern', 'log', 'utf8']
  test('util_' + subject, executable('test_' + subject, 'test_' + subject + '.c', dependencies: [util, cmocka],
                                     c_args: '-Wno-unused-parameter'))
endforeach
