auth_deps = [util, libcrypto, libidn]
auth = declare_dependency(
  link_with: static_library('auth', 'crypto.c', 'keyring.c', 'saslprep.c', 'scram.c', 'scram_keys.c', 'scram_text.c',
                            'secret.c', dependencies: auth_deps),
  dependencies: auth_deps,
)
