#include "usage.h"

#include <stdlib.h>
#include <sys/param.h>

#include "judge.h"
#include "request.h"
#include "sql/redact.h"

enum {
    MAX_RUNS = 1 << 16, /* further statements in flight are counted without their time */
    MAX_SESSION_NAMES = 4096,
};

/* Calls of one statement in a row, which are still unanswered. */
struct run {
    struct account *account; /* NULL for a request without statements */
    uint32_t calls;
    bool ends_request;
};

/* In session mode, nothing else knows what a Bind names. */
struct named_account {
    UT_hash_handle hh;
    struct account *account;
    char name[];
};

/* Their pages stay untouched until they are needed. */
struct accounts statement_accounts[MAX_WORKERS];

static struct accounts *accounts_of(const struct client *client)
{
    return &statement_accounts[client->worker];
}

static void replace(struct account **slot, struct account *fresh)
{
    account_unref(*slot);
    *slot = fresh;
}

/* Finding a statement's account; each gives a new reference */

enum {
    NOT_JUDGED,
    NO_CATALOG, /* as in session mode; a catalog adds its serial */
};

static uint32_t catalog_of(const struct client *client)
{
    return NO_CATALOG + (client->mode == POOL_SESSION ? 0 : client_database(client)->trust.serial);
}

static void set_verdict(struct account *account, uint32_t catalog, uint32_t effects)
{
    bool is_unproven = sql_is_read(effects) && (effects & SQL_NEEDS_CATALOG) && catalog == NO_CATALOG;
    account->verdict = is_unproven ? "unproven" : sql_verdict_name(effects);
    account->catalog = catalog;
}

static uint64_t key_of(const struct client *client, uint64_t fingerprint)
{
    return fingerprint ^ client_database(client)->name_hash;
}

static struct account *account_of(const struct client *client, struct bytes text, uint64_t fingerprint)
{
    uint64_t key = key_of(client, fingerprint);
    struct account *account = accounts_find(accounts_of(client), key);
    if (account != NULL)
        return account;
    char redacted[SQL_REDACTED_SIZE];
    sql_redact(text, client->dialect, redacted);
    return account_new(key, client_database(client)->name, redacted);
}

static struct account *judged_account(struct client *client, struct bytes text, const struct sql_shape *shape)
{
    struct account *account = account_of(client, text, shape->fingerprint.low);
    uint32_t catalog = catalog_of(client);
    if (account->catalog != catalog)
        set_verdict(account, catalog, judge(client, text, shape).expected);
    return account;
}

/* One that is too long to be held goes by how it starts. */
static struct account *account_of_text(struct client *client, const struct message *message)
{
    struct bytes text = message_statement(client, message);
    if (message_complete(message)) {
        struct sql_shape shape = request_shape(client, text);
        return judged_account(client, text, &shape);
    }
    char start[SQL_REDACTED_SIZE];
    text = bytes_first(text, sizeof start);
    struct account *account =
        account_of(client, text, hash_bytes(start, sql_redact(text, client->dialect, start)));
    set_verdict(account, NOT_JUDGED, SQL_ANYTHING);
    return account;
}

static struct named_account *find_name(const struct usage *usage, struct bytes name)
{
    struct named_account *named;
    HASH_FIND(hh, usage->names, name.data, name.size, named);
    return named;
}

/* NULL if the statement is not known. */
static struct account *account_of_bind(struct client *client, struct reader *reader)
{
    reader_text(reader);
    struct bytes name = reader_text(reader);
    if (client->mode == POOL_SESSION ||
        (name.size == 0 && client->exchange->statements.unnamed_is_oversized)) {
        const struct named_account *named = find_name(&client->server->usage, name);
        return named ? account_ref(named->account) : NULL;
    }
    const struct statement *statement = client_statement(client, name.data);
    return statement ? judged_account(client, statement_text(statement), &statement->shape) : NULL;
}

/* Names */

static void forget_name(struct usage *usage, struct named_account *named)
{
    if (named == NULL)
        return;
    HASH_REMOVE(usage->names, named);
    account_unref(named->account);
    free(named);
}

static void remember_name(struct usage *usage, struct bytes name, struct account *account)
{
    struct named_account *named = find_name(usage, name);
    if (named == NULL) {
        if (HASH_COUNT(usage->names) == MAX_SESSION_NAMES)
            forget_name(usage, usage->names);
        named = xcalloc(1, sizeof *named + name.size);
        memcpy(named->name, name.data, name.size);
        HASH_ADD_KEYPTR(hh, usage->names, named->name, name.size, named);
    }
    replace(&named->account, account);
}

/* Statements in flight */

static struct run *runs_of(const struct usage *usage, size_t *count)
{
    *count = buffer_size(&usage->runs) / sizeof(struct run);
    return *count ? (struct run *)(void *)(usage->runs.data + usage->runs.start) : NULL;
}

/* Takes over the reference. */
static void add_call(struct client *client, struct account *account)
{
    struct usage *usage = &client->server->usage;
    size_t count;
    struct run *runs = runs_of(usage, &count);
    if (account == NULL)
        return;
    if (count > 0 && runs[count - 1].account == account && !runs[count - 1].ends_request)
        runs[count - 1].calls++;
    else if (count < MAX_RUNS)
        buffer_append(&usage->runs, &(struct run){account_ref(account), 1, false}, sizeof(struct run));
    else
        accounts_count(accounts_of(client), account, &(struct account_counts){.calls = 1});
    replace(&usage->last, account);
}

static void end_request(struct usage *usage)
{
    size_t count;
    struct run *runs = runs_of(usage, &count);
    if (count > 0 && !runs[count - 1].ends_request)
        runs[count - 1].ends_request = true;
    else if (count < MAX_RUNS)
        buffer_append(&usage->runs, &(struct run){.ends_request = true}, sizeof(struct run));
}

void usage_note_message(struct client *client, const struct message *message)
{
    struct usage *usage = &client->server->usage;
    struct reader reader = reader_over(message_body(message));
    bool names_matter = client->mode == POOL_SESSION || !message_complete(message);
    if (message->type == 'Q') {
        add_call(client, account_of_text(client, message));
    } else if (message->type == 'B') {
        add_call(client, account_of_bind(client, &reader));
    } else if (message->type == 'P' && names_matter) {
        struct bytes name = reader_text(&reader);
        if (name.size < SQL_NAME_SIZE)
            remember_name(usage, name, account_of_text(client, message));
    } else if (message->type == 'C' && names_matter && reader_byte(&reader) == 'S') {
        forget_name(usage, find_name(usage, reader_text(&reader)));
    }
    if (request_ends_with_ready(message->type))
        end_request(usage);
}

/* Counting */

/* Of the request that has just ended. */
static struct account_counts times_of(const struct exchange *exchange)
{
    uint64_t asked_at = exchange->query_started_at, sent_at = MAX(asked_at, exchange->linked_at);
    if (asked_at == 0)
        return (struct account_counts){0};
    return (struct account_counts){.time = clock_since(worker_now(), sent_at), .wait = sent_at - asked_at};
}

/* The server holds back its replies until a request ends, so the statements of one share its time evenly. */
static void count_runs(struct client *client, const struct run *runs, size_t count)
{
    uint64_t calls = 0;
    for (size_t i = 0; i < count; i++)
        calls += runs[i].calls;
    struct account_counts whole = times_of(client->exchange);
    for (const struct run *run = runs; calls > 0 && run < runs + count; run++) {
        if (run->account != NULL)
            accounts_count(accounts_of(client), run->account,
                           &(struct account_counts){.calls = run->calls,
                                                    .time = whole.time * run->calls / calls,
                                                    .max_time = whole.time / calls,
                                                    .wait = whole.wait * run->calls / calls});
    }
}

static void drop_runs(struct usage *usage, const struct run *runs, size_t count)
{
    for (size_t i = 0; i < count; i++)
        account_unref(runs[i].account);
    buffer_consume(&usage->runs, count * sizeof *runs);
}

void usage_note_ready(struct server *server)
{
    size_t all, count = 1;
    const struct run *runs = runs_of(&server->usage, &all);
    if (all == 0)
        return;
    /* A Sync during COPY, and a Query behind an error, get no ReadyForQuery of their own. */
    while (count < all && (!runs[count - 1].ends_request || server->replies.count == 0))
        count++;
    count_runs(server->client, runs, count);
    drop_runs(&server->usage, runs, count);
}

void usage_detach(struct server *server)
{
    struct usage *usage = &server->usage;
    size_t count;
    const struct run *runs = runs_of(usage, &count);
    if (count > 0 && server->client->state == CLIENT_CLOSED && server->client->exchange != NULL)
        count_runs(server->client, runs, count);
    if (count > 0)
        drop_runs(usage, runs, count);
    replace(&usage->last, NULL);
    while (usage->names != NULL)
        forget_name(usage, usage->names);
}

void usage_count_request(struct client *client)
{
    const struct request *request = &client->exchange->request;
    const struct statement *bound = request_bound_statement(client);
    const struct sql_shape *shape = bound ? &bound->shape : &request->shape;
    struct account_counts counts = {0};
    if (client->state == CLIENT_RIDING)
        counts = times_of(client->exchange);
    counts.calls = 1;
    counts.rides = client->state == CLIENT_RIDING;
    counts.max_time = counts.time;
    /* Every rider comes here, and finding its text means reading its messages again. */
    struct account *account = accounts_find(accounts_of(client), key_of(client, shape->fingerprint.low));
    if (account == NULL || account->catalog != catalog_of(client))
        replace(&account,
                judged_account(client, bound ? statement_text(bound) : request_text(client), shape));
    accounts_count(accounts_of(client), account, &counts);
    account_unref(account);
}
