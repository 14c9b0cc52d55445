auth_sources = files(
  'base64.c',
  'crypto.c',
  'keyring.c',
  'ldap_names.c',
  'saslprep.c',
  'scram_client.c',
  'scram_keys.c',
  'scram_server.c',
  'scram_text.c',
  'scram_transcript.c',
  'secret.c',
  'verifier.c',
)
if libldap.found()
  auth_sources += files('ldap.c', 'ldap_deadline.c')
endif
if libpam.found()
  auth_sources += files('pam.c')
endif
auth_deps = [util, libcrypto, libidn, libldap, libpam]
auth = declare_dependency(
  link_with: static_library('auth', auth_sources, dependencies: auth_deps),
  dependencies: auth_deps,
)
