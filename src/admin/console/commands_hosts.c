/* DRAIN and RESTORE. */
#include <stdlib.h>

#include "console.h"

struct selection {
    const char *label; /* NAME, NAME:PORT or [NAME]:PORT */
    bool drains;
    bool is_found;
};

static bool is_labelled(const char *name, int port, const char *label)
{
    char *with_port = xasprintf(strchr(name, ':') && !host_is_unix(name) ? "[%s]:%d" : "%s:%d", name, port);
    bool matches = strcmp(label, name) == 0 || strcmp(label, with_port) == 0;
    free(with_port);
    return matches;
}

static void apply_to_members(struct selection *selection, const struct config_database *entry)
{
    for (size_t i = 0; entry != NULL && i < entry->members.count; i++) {
        const struct cluster_member *member = &entry->members.items[i];
        if (is_labelled(member->name, member->port, selection->label)) {
            clusters_set_drained(member->name, member->port, selection->drains);
            selection->is_found = true;
        }
    }
}

/* A reload may have taken a drained host out of its cluster. */
static void restore_if_labelled(void *context, const char *name, int port)
{
    struct selection *selection = context;
    if (is_labelled(name, port, selection->label)) {
        clusters_set_drained(name, port, false);
        selection->is_found = true;
    }
}

static enum outcome run_drain_or_restore(struct session *session)
{
    const struct request *request = &session->request;
    const struct config *config = registry.config;
    struct selection selection = {request->value, strcmp(request->command->name, "DRAIN") == 0};
    if (selection.label[0] == '\0')
        return session_error(session, "a host is required");
    apply_to_members(&selection, config->fallback);
    for (const struct config_database *entry = NULL; (entry = config_next_database(config, entry)) != NULL;)
        apply_to_members(&selection, entry);
    if (!selection.drains)
        clusters_each_drained(restore_if_labelled, &selection);
    if (!selection.is_found)
        return session_error(session, "no such host in any cluster: %s", selection.label);
    log_write(LEVEL_LOG, "%s '%s' command issued", request->command->name, selection.label);
    return COMMAND_DONE;
}

const struct command host_commands[] = {
    {"DRAIN", "DRAIN <host>[:<port>]", TAKES_HOST, run_drain_or_restore},
    {"RESTORE", "RESTORE <host>[:<port>]", TAKES_HOST, run_drain_or_restore},
    {0},
};
