/* The page's sessions. For the HTTP thread. */
#pragma once

#include "config/config.h"
#include "net/address.h"

/* Valid until the next call. Past a limit, it ends the session that has been unused longest. */
const char *token_issue(const struct config *config, const char *user, const struct address *remote,
                        uint64_t now);
/* A token works from the address that it was issued to, while its user is one of the console's and keeps
 * the same secret in auth_file. */
bool token_is_valid(const char *token, const struct config *config, const struct address *remote,
                    uint64_t now);
void token_withdraw(const char *token);
