foreach subject : ['keyring', 'ldap_names', 'scram', 'secret', 'verifier']
  test('auth_' + subject, executable('test_' + subject, 'test_' + subject + '.c', dependencies: [auth, cmocka],
                                     include_directories: include_directories('../../../src')))
endforeach
