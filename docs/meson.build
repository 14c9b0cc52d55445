install_subdir('.', install_dir: docdir / 'docs', exclude_files: 'meson.build')

lowdown = find_program('lowdown', required: get_option('man'))
if lowdown.found()
  foreach section, page : {
    '1': {'summary': 'connection pooler for PostgreSQL', 'sources': ['operations.md']},
    '5': {'summary': 'configuration files and settings', 'sources': ['configuration.md', 'settings.md']},
  }
    custom_target(input: page['sources'], output: 'pgcarpool.' + section, capture: true,
                  command: [find_program('../scripts/man-page'), lowdown, section, page['summary'],
                            meson.project_version(), get_option('prefix') / docdir / 'docs', '@INPUT@'],
                  install: true, install_dir: get_option('mandir') / 'man' + section)
  endforeach
endif
