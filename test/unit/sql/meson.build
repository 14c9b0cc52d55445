executable('print_verdicts', 'print_verdicts.c', 'describe.c', dependencies: [sql, libpq])
