#include "cluster/cluster.h"

void clusters_start(const struct cluster_events *events)
{
    (void)events;
}

struct cluster *cluster_acquire(const struct config *config, const struct config_database *entry)
{
    (void)config, (void)entry;
    return NULL;
}

void cluster_release(struct cluster *cluster)
{
    (void)cluster;
}

void cluster_hurry(struct cluster *cluster)
{
    (void)cluster;
}

void cluster_verify(struct cluster *cluster, struct host *host)
{
    (void)cluster, (void)host;
}

static uint64_t own_identity;

uint64_t clusters_identity(void)
{
    return own_identity;
}

void clusters_assume_identity(uint64_t identity)
{
    own_identity = identity;
}
