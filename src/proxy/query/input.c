#include "input.h"

#include <stdio.h>

#include "config/rules.h"
#include "upkeep/shortage.h"
#include "util/reserve.h"

enum {
    /* PostgreSQL's limits, past which it would close the connection. */
    MAX_SMALL_MESSAGE = 10000 + 1,
    MAX_LARGE_MESSAGE = 0x3fffffff,
    /* Enough of a Bind for its names, and of a session's statement for any RESET. */
    LEADING_PART = 64 * 1024,
};

static size_t size_limit(char type)
{
    switch (type) {
    case 'Q':
    case 'P':
    case 'B':
    case 'F':
    case 'd':
        return MAX_LARGE_MESSAGE;
    case 'E':
    case 'D':
    case 'C':
    case 'X':
    case 'c':
    case 'f':
        return MAX_SMALL_MESSAGE;
    case 'S':
    case 'H':
        return HEADER_SIZE;
    default:
        return 0;
    }
}

/* A statement is copied to be kept, described, shared and sent. */
static bool has_room_to_handle(const struct message *message)
{
    return message->bytes.size < LARGE_ALLOCATION || !message_complete(message) ||
           memory_has_room(4 * message->size);
}

/* Fails the client and returns false unless the header is one that PostgreSQL would accept. */
static bool client_message_valid(struct client *client, const struct message *message)
{
    if (!has_room_to_handle(message)) {
        client_fail(client, &out_of_memory);
        return false;
    }
    char text[64];
    size_t limit = size_limit(message->type);
    if (limit == 0)
        snprintf(text, sizeof text, "unknown pkt: invalid frontend message type %d",
                 (unsigned char)message->type);
    else if (!message_valid(message, limit) || message->size > (size_t)configured()->max_packet_size)
        snprintf(text, sizeof text, "bad packet header: invalid message length %zu", message->size - 1);
    else if (message->type == 'Q' && configured()->disable_pqexec)
        snprintf(text, sizeof text, "PQexec disallowed");
    else
        return true;
    client_fail_with(client, SQLSTATE_PROTOCOL_VIOLATION, text);
    return false;
}

enum progress input_peek(struct client *client, struct message *message)
{
    if (!message_peek(client_unsent(client), message))
        return NEEDS_INPUT;
    if (!client_message_valid(client, message))
        return BLOCKED;
    if (message->type != 'X')
        return MOVED_ON;
    client->leaving = client->said_goodbye = true;
    return BLOCKED;
}

bool client_message_ready(const struct client *client, const struct message *message)
{
    if (message_complete(message) || message->type == 'd' || message->type == 'F')
        return true;
    bool is_statement = message->type == 'Q' || message->type == 'P';
    bool is_read_whole = client->mode != POOL_SESSION || config_has_rejections(registry.config);
    if (is_statement && is_read_whole && message->size <= MAX_STATEMENT_SIZE)
        return false;
    return message->bytes.size >= LEADING_PART;
}

void input_advance(struct client *client, size_t size)
{
    client->lane->stats.of[STAT_RECEIVED] += size;
    if (client->exchange != NULL) {
        client->exchange->request.has_shape = false;
        client->exchange->resuming = false;
    }
    if (client->server != NULL && client->exchange != NULL && input_is_retained(client))
        client->exchange->retained += (uint32_t)size;
    else
        stream_consume(&client->stream, size);
}

void client_discard(struct client *client, const struct message *message)
{
    client->discarding = (uint32_t)(message->size - message->bytes.size);
    input_advance(client, message->bytes.size);
}

bool client_finish_discarding(struct client *client)
{
    if (client->discarding > 0) {
        size_t size = bytes_first(client_unsent(client), client->discarding).size;
        client->discarding -= (uint32_t)size;
        input_advance(client, size);
    }
    return client->discarding == 0;
}
