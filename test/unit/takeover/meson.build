foreach subject : ['conduit', 'passport']
  test('takeover_' + subject,
       executable('test_takeover_' + subject, 'test_' + subject + '.c', dependencies: [takeover, cmocka],
                  include_directories: '../../../src/proxy', c_args: '-Wno-unused-parameter'))
endforeach
