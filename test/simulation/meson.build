# The linker takes a member of a static library only for symbols that are still missing, so these files stand in
# for the workers, streams, log and random numbers.
simulation_sources = files(
  'backend.c',
  'client.c',
  'engine.c',
  'ledger.c',
  'net_stream.c',
  'net_tls.c',
  'net_worker.c',
  'requests.c',
  'schedule.c',
  'sockets.c',
  'test_simulation.c',
  'world.c',
)
simulation_link_args = []
foreach call : ['clock_gettime', 'ioctl']
  simulation_link_args += '-Wl,--wrap=' + call
endforeach
test('simulation',
     executable('test_simulation', simulation_sources, dependencies: [proxy, cmocka], link_args: simulation_link_args,
                c_args: ['-Wno-unused-parameter', '-DSOURCE_DIRECTORY="@0@"'.format(meson.current_source_dir()),
                         '-DCOUNTS_LINES=@0@'.format(get_option('b_coverage').to_int()),
                         '-DSCHEDULES=@0@'.format(get_option('b_sanitize') != 'none' or get_option('b_coverage') ? 200 : 2000)]),
     timeout: 120)
