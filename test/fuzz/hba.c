/* The HBA file, its @lists, LDAP options and the ident file. */
#include "loading.h"

void fuzz_hba(struct bytes input)
{
    files_put("main.ini",
              BYTES("[pgbouncer]\nauth_type = hba\nauth_hba_file = hba\nauth_ident_file = ident\n"));
    config_release(load_both_ways("main.ini", "hba", input));
    files_remove_all();
}
