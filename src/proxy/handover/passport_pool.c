/* What another process has to know of this one, and of a pool. */
#include "auth/keyring.h"
#include "auth/secret.h"
#include "cancel/cancel_key.h"
#include "fields.h"
#include "proxy/transfer.h"

/* The process */

void transfer_put_constants(struct buffer *out)
{
    put_u64(out, clusters_identity());
    put_u64(out, statement_shape_seed);
    buffer_append(out, cancel_stretching_key, sizeof cancel_stretching_key);
}

void transfer_adopt_constants(struct reader *in)
{
    clusters_assume_identity(reader_u64(in));
    statement_shape_seed = reader_u64(in);
    read_into(in, cancel_stretching_key, sizeof cancel_stretching_key);
}

/* Pools */

/* Of a stored SCRAM secret's keys, only the client key cannot be had again from the secret. */
static void put_client_key(struct buffer *out, const char *secret)
{
    struct scram_keys keys = {0};
    bool is_scram = secret_kind(secret) == SECRET_SCRAM;
    if (is_scram)
        secret_scram_keys(secret, "", 0, &keys);
    struct scram_salt salt = keys.salt;
    bool is_revealed = is_scram && keyring_find(secret, &salt, &keys);
    put_optional(out, is_revealed ? secret : NULL);
    if (is_revealed)
        buffer_append(out, keys.client_key, sizeof keys.client_key);
    scram_keys_wipe(&keys);
}

static void read_client_key(struct reader *in)
{
    const char *secret = read_optional(in);
    struct bytes client_key = reader_bytes(in, secret ? SCRAM_KEY_SIZE : 0);
    if (in->failed || secret_kind(secret) != SECRET_SCRAM)
        return;
    struct scram_keys keys;
    secret_scram_keys(secret, "", 0, &keys);
    memcpy(keys.client_key, client_key.data, client_key.size);
    keys.has_client_key = true;
    keyring_add(secret, &keys);
    scram_keys_wipe(&keys);
}

void transfer_put_pool_name(struct buffer *out, const struct pool *pool)
{
    put_cstring(out, pool->key.database->name);
    put_cstring(out, pool->key.user->name);
    put_optional(out, pool->partition);
    put_optional(out, pool->replica);
}

struct pool_name {
    const char *database;
    const char *user;
    const char *partition;
    const char *replica;
};

static struct pool_name read_pool_name(struct reader *in)
{
    struct pool_name name;
    name.database = reader_cstring(in);
    name.user = reader_cstring(in);
    name.partition = read_optional(in);
    name.replica = read_optional(in);
    return name;
}

struct bytes transfer_pool_name(struct bytes written)
{
    struct reader in = reader_over(written);
    read_pool_name(&in);
    return bytes_first(written, written.size - in.left.size);
}

struct pool *transfer_find_named_pool(struct reader *in)
{
    struct pool_name name = read_pool_name(in);
    struct pool *home = in->failed ? NULL : registry_hold_pool(name.database, name.user);
    if (home == NULL)
        return NULL;
    struct pool *pool = pool_branch_named(home, name.partition, name.replica);
    pool->holds++;
    home->holds--;
    return pool;
}

void transfer_put_pool(struct buffer *out, struct pool *pool)
{
    struct learnt_secret learnt = pool_secret(pool);
    transfer_put_pool_name(out, pool);
    put_optional(out, learnt.text);
    put_u64(out, learnt.at);
    put_byte(out, learnt.accepted_by_server);
    put_client_key(out, learnt.text);
    put_client_key(out, config_secret(registry.config, pool->key.user->name));
    free_secret(learnt.text);
}

struct pool *transfer_find_pool(struct reader *in)
{
    struct pool *pool = transfer_find_named_pool(in);
    struct learnt_secret learnt = {(char *)read_optional(in)};
    learnt.at = reader_u64(in);
    learnt.accepted_by_server = reader_byte(in);
    read_client_key(in);
    read_client_key(in);
    if (pool != NULL && !in->failed && learnt.text != NULL)
        pool_learn_secret(pool, &learnt);
    return pool;
}
