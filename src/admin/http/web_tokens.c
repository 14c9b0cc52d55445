#include "web_tokens.h"

#include "auth/crypto.h"
#include "util/clock.h"
#include "util/random.h"

#define IDLE_LIMIT SECONDS(60 * 60)
#define LIFETIME SECONDS(12 * 60 * 60)

enum {
    MAX_SESSIONS = 64,
    TOKEN_LENGTH = 64,
};

/* All zeroes is a free one. */
static struct web_session {
    char token[TOKEN_LENGTH + 1];
    char user[CONFIG_MAX_USER_NAME + 1];
    char host[ADDRESS_TEXT_SIZE];
    uint8_t secret_mac[SHA256_SIZE];
    uint64_t began_at;
    uint64_t used_at;
} sessions[MAX_SESSIONS];

static void sign_secret(const struct web_session *session, const struct config *config,
                        uint8_t mac[SHA256_SIZE])
{
    const char *secret = config_secret(config, session->user);
    crypto_hmac((const uint8_t *)session->token, bytes_of(secret ? secret : ""), mac);
}

const char *token_issue(const struct config *config, const char *user, const struct address *remote,
                        uint64_t now)
{
    struct web_session *session = sessions;
    for (size_t i = 1; i < MAX_SESSIONS; i++)
        session = sessions[i].used_at < session->used_at ? &sessions[i] : session;
    *session = (struct web_session){.began_at = now, .used_at = now};
    random_bytes(session->token, TOKEN_LENGTH);
    for (size_t i = 0; i < TOKEN_LENGTH; i++)
        session->token[i] = "0123456789abcdef"[session->token[i] & 0xf];
    snprintf(session->user, sizeof session->user, "%s", user);
    address_host(remote, session->host);
    sign_secret(session, config, session->secret_mac);
    return session->token;
}

static struct web_session *find(const char *token)
{
    if (strlen(token) != TOKEN_LENGTH)
        return NULL;
    for (size_t i = 0; i < MAX_SESSIONS; i++) {
        if (crypto_equal(sessions[i].token, token, TOKEN_LENGTH))
            return &sessions[i];
    }
    return NULL;
}

static bool has_ended(const struct web_session *session, const struct config *config, uint64_t now)
{
    uint8_t mac[SHA256_SIZE];
    sign_secret(session, config, mac);
    return clock_expired(now, session->used_at, IDLE_LIMIT) ||
           clock_expired(now, session->began_at, LIFETIME) ||
           !config_lists_console_user(config, session->user) ||
           !crypto_equal(mac, session->secret_mac, sizeof mac);
}

bool token_is_valid(const char *token, const struct config *config, const struct address *remote,
                    uint64_t now)
{
    char host[ADDRESS_TEXT_SIZE];
    struct web_session *session = find(token);
    if (session == NULL || strcmp(session->host, address_host(remote, host)) != 0)
        return false;
    if (has_ended(session, config, now)) {
        token_withdraw(token);
        return false;
    }
    session->used_at = now;
    return true;
}

void token_withdraw(const char *token)
{
    struct web_session *session = find(token);
    if (session != NULL)
        explicit_bzero(session, sizeof *session);
}
