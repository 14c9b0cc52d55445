/* SHOW HOLDERS and SHOW LEAKS. */

#include "proxy/holders.h"
#include "session/readback.h"
#include "show.h"

#define HOLDER_COLUMNS                                                                             \
    "database user application_name state held_ms:q idle_ms:q statement addr port:i client_pid:i " \
    "backend_pid:i pinned_by id:q"

static void note_holder(void *holders, const struct server *server)
{
    struct holder holder;
    if (server_holder(server, worker_now(), &holder))
        buffer_append(holders, &holder, sizeof holder);
}

static void note_leak(void *holders, const struct server *server)
{
    if (server_is_leaking(server, worker_now()))
        note_holder(holders, server);
}

static void write_holder(struct table *table, const struct holder *holder)
{
    char host[ADDRESS_TEXT_SIZE];
    struct buffer pins = {0};
    pins_describe(&pins, holder->pins);
    cell_text(table, holder->pool);
    cell_text(table, holder->user);
    cell_text(table, holder->application_name);
    cell_text(table, holder->state);
    cell_number(table, (long long)(holder->held_for / MILLISECONDS(1)));
    cell_number(table, (long long)(holder->idle_for / MILLISECONDS(1)));
    cell_text(table, holder->statement[0] ? holder->statement : NULL);
    cell_text(table, address_host(&holder->address, host));
    cell_number(table, holder->address.port);
    cell_number_if(table, holder->address.family == AF_UNIX, holder->address.pid);
    cell_number(table, holder->backend_pid);
    cell_text(table, holder->pins ? buffer_string(&pins) : NULL);
    cell_number(table, (long long)holder->client_id);
    buffer_free(&pins);
}

static void show_noted(struct table *table, void (*note)(void *holders, const struct server *server))
{
    struct buffer found = {0};
    survey_servers(note, &found);
    buffer_sort(&found, sizeof(struct holder), holders_compare);
    for (size_t i = 0; i < BUFFER_COUNT(&found, struct holder); i++)
        write_holder(table, BUFFER_ITEMS(&found, struct holder) + i);
    buffer_free(&found);
}

static void show_holders(struct table *table)
{
    show_noted(table, note_holder);
}

static void show_leaks(struct table *table)
{
    show_noted(table, note_leak);
}

const struct topic holder_topics[] = {
    {"HOLDERS", HOLDER_COLUMNS, show_holders},
    {"LEAKS", HOLDER_COLUMNS, show_leaks},
    {0},
};
