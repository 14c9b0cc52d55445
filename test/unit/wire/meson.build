foreach subject, helpers : {'messages': [], 'replies': [], 'replies_model': ['backend.c']}
  test('wire_' + subject, executable('test_' + subject, 'test_' + subject + '.c', helpers,
                                     dependencies: [wire, cmocka], c_args: '-Wno-unused-parameter'))
endforeach
