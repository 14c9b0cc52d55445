/* The commands of one Query or portal, from its sending to its last reply. */
#pragma once

#include "commands.h"

/* What the pooler put into a Query behind one command. */
struct insertion {
    uint32_t statements;
    uint32_t size;
};

struct commands {
    struct commands *next; /* among the exchange's bound portals */
    char *portal;
    char *text;
    size_t text_size;
    struct sql_verdict verdict;
    struct insertion *insertions; /* one for each command; NULL for a portal */
    uint32_t completed;           /* of the client's statements */
    uint32_t next_command;
    uint32_t hidden; /* inserted statements whose replies are still to come */
    bool follow_up;  /* a reset that stands alone has run */
};

#define each_command(command, verdict)                            \
    for (const struct sql_command *command = (verdict)->commands; \
         command != (verdict)->commands + (verdict)->command_count; command++)

static inline bool resets(const struct sql_command *command)
{
    return command->kind == SQL_RESET || command->kind == SQL_RESET_ALL || command->kind == SQL_DISCARD_ALL;
}

/* With anything behind it in its Query, it would be in a transaction block and behave differently. */
static inline bool stands_alone(const struct sql_command *command)
{
    return command->kind == SQL_DISCARD_ALL || (command->local && command->ordinal == 0 && command->last);
}

/* commands_reset.c */

/* Of the values that may have to be set again behind each reset. */
size_t reset_defaults_size(const struct client *client);
/* Has what the reset may change read back. */
void reset_note(struct client *client, const struct sql_command *command);
/* Sets the client's startup values again, by statements behind the reset's own message. */
void reset_restore_behind(struct client *client, const struct sql_command *command);
/* Likewise inside the Query's text, because the statement after a RESET must already see the values. One that
 * stands alone is followed up when it has run. */
void reset_put_query(struct client *client, struct commands *commands, struct buffer *out);
/* If that has moved the position in this error, passes it on corrected and returns true. */
bool reset_correct_position(struct server *server, const struct commands *commands, struct bytes body);
