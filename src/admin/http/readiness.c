#include "readiness.h"

#include <stdlib.h>

#include "control/suspend.h"
#include "net/worker.h"
#include "pool/registry.h"

#define INTERVAL MILLISECONDS(200)

struct closed_database {
    struct closed_database *next;
    char *name;
    const char *obstacle;
};

struct readiness {
    const struct config *config;
    const char *obstacle;
    struct closed_database *closed;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct readiness published; /* under the lock */

static const char *process_obstacle(void)
{
    return registry.shutdown != SHUTDOWN_NONE                  ? "shutting down"
           : suspend_is_on()                                   ? "suspended"
           : registry.paused_at != 0                           ? "paused"
           : registry.clients >= configured()->max_client_conn ? "max_client_conn is reached"
                                                               : NULL;
}

/* Failing logins to a plain entry's server do not count: only clients would make the pooler try again, and
 * they would be kept away. */
static const char *database_obstacle(const struct database *database)
{
    const struct cluster *cluster = database->cluster;
    if (database->paused_at != 0)
        return "the database is paused";
    if (database->disabled)
        return "the database is disabled";
    if (cluster == NULL || !cluster->follows_roles)
        return NULL;
    return cluster->primary == NULL || cluster->primary->is_drained ? "the cluster has no primary" : NULL;
}

/* One closed database among several must not take every instance out of its load balancer. */
static struct readiness assess(void)
{
    struct readiness now = {config_retain(registry.config), process_obstacle()};
    bool some_are_open = false;
    pthread_mutex_lock(&registry.lock);
    for (const struct database *each = registry.databases; each != NULL; each = each->hh.next) {
        const char *obstacle = each->entry ? database_obstacle(each) : NULL;
        some_are_open |= each->entry != NULL && obstacle == NULL;
        if (obstacle != NULL) {
            struct closed_database *closed = xmalloc(sizeof *closed);
            *closed = (struct closed_database){now.closed, xstrdup(each->name), obstacle};
            now.closed = closed;
        }
    }
    pthread_mutex_unlock(&registry.lock);
    if (now.obstacle == NULL && now.closed != NULL && !some_are_open && now.config->fallback == NULL)
        now.obstacle = now.closed->next ? "no database can be used" : now.closed->obstacle;
    return now;
}

void readiness_publish(void)
{
    struct readiness now = assess();
    pthread_mutex_lock(&lock);
    struct readiness before = published;
    published = now;
    pthread_mutex_unlock(&lock);
    config_release(before.config);
    for (struct closed_database *closed; (closed = before.closed) != NULL; free(closed)) {
        before.closed = closed->next;
        free(closed->name);
    }
}

static void on_alarm(struct alarm *alarm)
{
    readiness_publish();
    alarm_set(alarm, worker_now() + INTERVAL);
}

void readiness_start(void)
{
    static struct alarm alarm;
    alarm_init(&alarm, on_alarm);
    on_alarm(&alarm);
}

const char *readiness_obstacle(void)
{
    readiness_publish();
    return published_obstacle(NULL);
}

static const char *obstacle_for(const char *name)
{
    for (const struct closed_database *closed = published.closed; closed != NULL; closed = closed->next) {
        if (strcmp(closed->name, name) == 0)
            return closed->obstacle;
    }
    bool exists = published.config->fallback != NULL || config_database(published.config, name) != NULL;
    return exists ? published.obstacle : "no such database";
}

const char *published_obstacle(const char *database)
{
    pthread_mutex_lock(&lock);
    const char *obstacle = database ? obstacle_for(database) : published.obstacle;
    pthread_mutex_unlock(&lock);
    return obstacle;
}

const struct config *published_config(void)
{
    pthread_mutex_lock(&lock);
    const struct config *config = config_retain(published.config);
    pthread_mutex_unlock(&lock);
    return config;
}
