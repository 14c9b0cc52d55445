#include "effects.h"

#include <stdlib.h>

#include "caching/caching.h"
#include "judge.h"
#include "statements/sequences.h"

enum {
    /* Reading everything back costs the server about a millisecond, which a stream of ever new statements
     * could not afford. Past this rate they are still scrubbed, but what follows their client is decided
     * by a catalog that may be a second old, as it is for known statements. */
    THOROUGH_BURST = 500,
    THOROUGH_PER_SECOND = 20,
};

static _Thread_local uint64_t thorough_paid_until;

static bool can_afford_thoroughness(const struct client *client)
{
    uint64_t now = worker_now(), cost = SECONDS(1) / THOROUGH_PER_SECOND;
    if (thorough_paid_until < now)
        thorough_paid_until = now;
    struct trust *trust = &client_database(client)->trust;
    if (!trust_covers(trust, trust->verified_at, 0, now))
        return true;
    if (thorough_paid_until - now >= THOROUGH_BURST * cost)
        return false;
    thorough_paid_until += cost;
    return true;
}

/* set_config($n, ...) */
static uint32_t note_bound_name(struct exchange *exchange, struct bytes bind, unsigned number,
                                uint32_t effects)
{
    struct reader reader = reader_over(bind);
    reader_bytes(&reader, 2 * (size_t)reader_u16(&reader));
    struct bytes value = {0};
    if (number <= reader_u16(&reader)) {
        for (unsigned i = 0; i < number; i++)
            value = reader_value(&reader);
    }
    if (reader.failed || value.data == NULL || value.size == 0)
        return effects & SQL_SETS_CUSTOM ? SQL_SETS_ANY | SQL_SETS_PARSING : SQL_SETS_PARSING;

    char *name = xmemdup(value.data, value.size);
    bool custom = setting_is_custom(name);
    if (effects & SQL_SETS_CUSTOM)
        readback_ask_for(&exchange->readback, name, ASKED_AFTER_SET);
    uint32_t more = custom ? 0 : effects & SQL_SETS_CUSTOM ? SQL_SETS_ANY | SQL_SETS_PARSING : 0;
    if (!custom && sql_setting_affects_parsing(name))
        more |= SQL_SETS_PARSING;
    if (strcasecmp(name, "seed") == 0)
        more |= SQL_OPAQUE;
    free(name);
    return more;
}

static uint32_t note_details(struct client *client, struct bytes text, struct bytes bind)
{
    struct sql_verdict verdict;
    judge_thoroughly(client, text, &verdict);
    uint32_t effects = verdict.effects;
    for (uint32_t i = 0; i < verdict.setting_count && (effects & SETS_FOR_SESSION); i++)
        readback_ask_for(&client->exchange->readback, verdict.settings[i], ASKED_AFTER_SET);
    for (uint32_t i = 0; i < verdict.name_parameter_count; i++)
        effects |= note_bound_name(client->exchange, bind, verdict.name_parameters[i], verdict.effects);
    sql_verdict_free(&verdict);
    return effects;
}

/* A statement in flight may have changed how the server reads quotes, and we have not yet been told. */
static bool may_be_misread(const struct client *client, struct bytes text)
{
    if (!(client->exchange->expected & SQL_SETS_PARSING) || client->server->replies.count == 0)
        return false;
    for (size_t i = 0; i < text.size; i++) {
        if (text.data[i] == '\\' || (unsigned char)text.data[i] >= 0x80)
            return true;
    }
    return false;
}

static void assume_anything(struct client *client)
{
    client->exchange->effects |= SQL_ANYTHING;
    client->exchange->readback.guess_names = true;
}

void note_unknown(struct client *client)
{
    assume_anything(client);
    if (writes_are_tracked)
        writes_note_unknown(client);
}

bool note_statement(struct client *client, struct bytes text, const struct sql_shape *shape,
                    struct bytes bind)
{
    struct exchange *exchange = client->exchange;
    struct judgement judgement = judge(client, text, shape);
    uint32_t expected = judgement.expected;
    exchange->unanswered_text += text.size;
    if (client->mode == POOL_SESSION)
        return expected & SQL_HAS_COMMANDS;
    if (expected & SQL_TEXT_MATTERS)
        expected = note_details(client, text, bind);

    if (writes_are_tracked)
        writes_note_statement(client, text, shape, judgement.history, expected);
    if (may_be_misread(client, text))
        note_unknown(client);
    else if ((expected & SQL_CHANGES_CATALOG) || (!judgement.trusted && can_afford_thoroughness(client)))
        assume_anything(client);
    else if (!judgement.trusted)
        exchange->effects |= SQL_WRITES | SQL_OPAQUE;
    exchange->effects |= expected;
    exchange->expected |= expected;
    exchange->has_read |= sql_is_read(expected);
    exchange->batch.may_end |= (expected & SQL_CONTROLS_TRANSACTION) != 0;
    if ((expected & SQL_SETS_ANY) || (!judgement.trusted && (exchange->effects & SQL_SETS_ANY))) {
        readback_guess_from(&exchange->readback, text, true);
        readback_guess_from(&exchange->readback, bind, false);
    }
    /* Its table may be too new for the catalog to know of a serial column. */
    bool may_insert =
        !judgement.trusted && (expected & SQL_WRITES) && strcasestr(text.data, "insert") != NULL;
    sequences_note(client, judgement.history, may_insert ? expected | SQL_ADVANCES_SEQUENCE : expected);
    return expected & SQL_HAS_COMMANDS;
}
