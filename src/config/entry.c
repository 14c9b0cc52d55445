/* An entry of the databases, the users, the peers or the rules. */
#include <stdlib.h>
#include <string.h>

#include "builder.h"
#include "members.h"
#include "name_list.h"
#include "rules/rule_reader.h"
#include "snapshot.h"

static void start_peer(struct entry *entry, struct builder *builder, struct place place, const char *name)
{
    char *end;
    long id = strtol(name, &end, 10);
    if (*end != '\0' || id < 1 || id > UINT16_MAX) {
        report_error(place, "a peer is named after its peer_id, a number from 1 to %d", UINT16_MAX);
        id = 0;
    }
    *entry = (struct entry){&peer_keys, snapshot_add_peer(builder->config, (int)id), place, false};
}

bool entry_start(struct entry *entry, struct builder *builder, enum section section, struct place place,
                 const char *name)
{
    if (section == SECTION_PEERS) {
        start_peer(entry, builder, place, name);
        return true;
    }
    if (section == SECTION_RULES) {
        *entry = (struct entry){&rule_keys, rule_add(builder->config, place, name), place, false};
        return entry->record != NULL;
    }
    if (section != SECTION_DATABASES && section != SECTION_USERS)
        return false;

    /* An entry with a bad name is still read, for its other errors. */
    bool is_database = section == SECTION_DATABASES;
    size_t longest = is_database ? CONFIG_MAX_DATABASE_NAME : CONFIG_MAX_USER_NAME;
    if (*name == '\0' || strlen(name) > longest)
        report_error(place, "a %s name must have 1 to %zu bytes", is_database ? "database" : "user", longest);
    else if (is_database && config_is_console(name))
        report_error(place, "database name \"%s\" is reserved for the console", name);

    if (is_database)
        *entry = (struct entry){&database_keys, snapshot_add_database(builder->config, name), place, false};
    else
        *entry = (struct entry){&user_keys, snapshot_add_user(builder->config, name), place, false};
    return true;
}

void entry_set(struct entry *entry, struct place place, const char *name, const char *value)
{
    const struct key *key = key_find(entry->keys, name);
    if (entry->after_secret && key == NULL) {
        /* What looks like a key may be the rest of a password that lacks its quotes. */
        report_error(place, "unknown %s after the password%s", entry->keys->noun,
                     key_nearest(entry->keys, place, name).hint);
        return;
    }
    entry->after_secret = key != NULL && key->type == TYPE_SECRET;
    if (key != NULL && *value == '\0')
        report_error(place, "%s has no value", key->name);
    else
        record_set(entry->keys, entry->record, place, name, value);
}

static void finish_cluster(struct config_database *database, struct place place)
{
    struct cluster_members *members = &database->members;
    *members = members_parse(database->cluster, database->port);
    free(database->cluster);
    database->cluster = members_format(members);
    for (const struct cluster_member *member = members->items; member < members->items + members->count;
         member++) {
        if (members_find(members, member->name, member->port) != member)
            report_error(place, "cluster has host \"%s\" with port %d twice", quotable(member->name),
                         member->port);
    }
    if (database->host != NULL)
        report_error(place, "an entry has either host or cluster, not both");
}

static void finish_database(struct config_database *database, struct place place)
{
    database->origin = (struct config_origin){xstrdup(place.file), place.line};
    if (database->cluster != NULL)
        finish_cluster(database, place);
    if (database->host != NULL)
        name_list_split_at_commas(&database->hosts, database->host);
    if (database->password != NULL && database->user == NULL) {
        report_warning(place, "password has no effect without user");
        free_secret(database->password);
        database->password = NULL;
        database->has.password = false;
    }
}

static void finish_peer(const struct config_peer *peer, struct place place)
{
    if (peer->host == NULL || strchr(peer->host, ',') != NULL)
        report_error(place, "a peer needs exactly one host");
}

void entry_finish(struct entry *entry)
{
    if (entry->keys == &database_keys)
        finish_database(entry->record, entry->place);
    else if (entry->keys == &peer_keys)
        finish_peer(entry->record, entry->place);
    else if (entry->keys == &rule_keys)
        rule_finish(entry->record, entry->place);
}
