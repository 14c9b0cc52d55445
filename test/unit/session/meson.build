foreach subject : ['greetings', 'readback', 'script', 'settings', 'startup', 'statements']
  test('session_' + subject, executable('test_' + subject, 'test_' + subject + '.c', 'sets.c',
                                        dependencies: [session, cmocka], c_args: '-Wno-unused-parameter'))
endforeach
