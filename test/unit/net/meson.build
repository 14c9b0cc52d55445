test('net_stream',
     executable('test_net_stream', 'test_stream.c', dependencies: [net, cmocka], c_args: '-Wno-unused-parameter'))
