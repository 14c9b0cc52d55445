fuzz_targets = ['catalog', 'client', 'config', 'console', 'handover', 'hba', 'scram', 'server', 'sql', 'userlist']
fuzz_sources = files(
  '../simulation/net_stream.c',
  '../simulation/net_tls.c',
  '../simulation/net_worker.c',
  '../simulation/sockets.c',
  '../simulation/world.c',
  'catalog.c',
  'config.c',
  'confine.c',
  'fuzz.c',
  'handover.c',
  'hba.c',
  'loading.c',
  'process.c',
  'proxy.c',
  'puppet.c',
  'scram.c',
  'script.c',
  'sql.c',
  'stage.c',
  'statements.c',
  'userlist.c',
)
# The stand-ins come first, and so win over the real functions that the rest of the program brings in.
fuzz_link_args = ['-Wl,--allow-multiple-definition']
foreach call : ['access', 'clock_gettime', 'close', 'eventfd', 'ioctl', 'log_about', 'log_enabled', 'log_write', 'open64',
                'PKCS5_PBKDF2_HMAC', 'recvmsg', 'socketpair', 'uv_close', 'uv_poll_init', 'uv_poll_start', 'worker_loop']
  fuzz_link_args += '-Wl,--wrap=' + call
endforeach
fuzzed = declare_dependency(
  link_whole: static_library('fuzzed', fuzz_sources, dependencies: [admin, without_lto],
                             include_directories: include_directories('../../src/admin', '../../src/proxy'), c_args: '-Wno-unused-parameter'),
  dependencies: [admin, without_lto],
  link_args: fuzz_link_args,
)

if get_option('fuzzers')
  foreach target : fuzz_targets
    executable(target, 'entry.c', c_args: '-DTARGET=fuzz_' + target, link_args: '-fsanitize=fuzzer', dependencies: fuzzed)
  endforeach
else
  replay = executable('replay', 'replay.c', c_args: '-Wno-unused-parameter', dependencies: fuzzed)
  foreach target : fuzz_targets
    test('fuzz_' + target, replay, args: [target, meson.current_source_dir() / 'corpus' / target])
  endforeach
endif
