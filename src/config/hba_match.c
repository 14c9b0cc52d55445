#include <string.h>

#include "config/hba.h"

const struct hba_method *hba_match(const struct config *config, const struct hba_login *login)
{
    (void)config;
    (void)login;
    return NULL;
}

bool ident_allows(const struct config *config, const char *map, const char *system_name, const char *user)
{
    (void)config;
    return map == NULL && strcmp(system_name, user) == 0;
}
