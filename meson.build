project(
  'pgcarpool',
  'c',
  version: '0.1.0',
  license: 'ISC',
  meson_version: '>= 1.0',
  default_options: ['c_std=c11', 'buildtype=release', 'debug=true', 'b_lto=true', 'b_pie=true', 'warning_level=2'],
)

pgbouncer_version = '1.25.2'

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE',
  # Monitoring tools read the version of the interface from these.
  '-DPGBOUNCER_VERSION="@0@"'.format(pgbouncer_version),
  '-DPGCARPOOL_VERSION="@0@"'.format(meson.project_version()),
  '-DVERSION_TEXT="PgBouncer @0@ (pgcarpool @1@)"'.format(pgbouncer_version, meson.project_version()),
  cc.get_supported_arguments('-Wshadow', '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wvla', '-Wformat=2',
                             '-Wno-format-nonliteral', '-Wno-missing-field-initializers'),
  language: 'c',
)

# Fortifying needs the optimiser, and would hide calls from a sanitizer.
if get_option('optimization') not in ['0', 'plain'] and get_option('b_sanitize') == 'none'
  add_project_arguments('-U_FORTIFY_SOURCE', '-D_FORTIFY_SOURCE=2', language: 'c')
endif
add_project_arguments(cc.get_supported_arguments('-fstack-protector-strong', '-fstack-clash-protection'), language: 'c')
add_project_link_arguments('-Wl,-z,relro,-z,now,-z,noexecstack', language: 'c')

headers = include_directories('include')
threads = dependency('threads')
libuv = dependency('libuv')
libpq = dependency('libpq')
libcrypto = dependency('libcrypto', version: '>= 3.0')
libssl = dependency('libssl', version: '>= 3.0')
libyaml = dependency('yaml-0.1')
libjansson = dependency('jansson')
libcares = dependency('libcares')
libxxhash = dependency('libxxhash')
libpcre2 = dependency('libpcre2-8')
libidn = dependency('libidn')
libmicrohttpd = dependency('libmicrohttpd', version: '>= 0.9.71', required: get_option('http'))
liburing = dependency('liburing', required: get_option('io_uring'))
libpam = cc.find_library('pam', has_headers: 'security/pam_appl.h', required: get_option('pam'))
libldap = dependency('ldap', required: get_option('ldap'))
libsystemd = dependency('libsystemd', required: get_option('systemd'))
foreach name, feature : {'HTTP': libmicrohttpd, 'LIBURING': liburing, 'PAM': libpam, 'LDAP': libldap, 'SYSTEMD': libsystemd}
  if feature.found()
    add_project_arguments('-DHAVE_' + name, language: 'c')
  endif
endforeach
libm = cc.find_library('m')
cc.has_header('uthash.h', required: true)

cmocka = dependency('cmocka', required: get_option('tests'))
# Optimising each of the tests' programs as a whole would take several times as long as the rest of the build.
without_lto = declare_dependency()
if cmocka.found() and get_option('b_lto') and cc.get_id() == 'gcc'
  add_project_arguments('-ffat-lto-objects', language: 'c')
  without_lto = declare_dependency(compile_args: '-fno-lto', link_args: '-fno-lto')
  cmocka = declare_dependency(dependencies: [cmocka, without_lto])
endif

# One static library per module. A module depends only on modules before it.
foreach module : ['util', 'wire', 'sql', 'session', 'config', 'net', 'auth', 'cluster', 'pool', 'cache', 'proxy', 'takeover', 'admin', 'app']
  subdir('src' / module)
endforeach

executable('pgcarpool', app_sources, dependencies: admin, install: true)

docdir = get_option('datadir') / 'doc/pgcarpool'
install_data('CHANGELOG.md', 'LICENSE', 'README.md', install_dir: docdir)
subdir('docs')
subdir('etc')

if cmocka.found()
  foreach module : ['util', 'wire', 'sql', 'session', 'config', 'net', 'auth', 'cluster', 'pool', 'cache', 'takeover']
    subdir('test/unit' / module)
  endforeach
  subdir('test/simulation')
endif
if cmocka.found() or get_option('fuzzers')
  subdir('test/fuzz')
endif
