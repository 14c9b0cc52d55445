/* Finding a topic. */
#include "show.h"

#include <strings.h>

static const struct topic *const topic_tables[] = {
    process_topics, pool_topics,      connection_topics, stats_topics, host_topics,
    holder_topics,  statement_topics, rule_topics,       cache_topics, sizing_topics};

const struct topic *topic_named(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(topic_tables); i++) {
        for (const struct topic *topic = topic_tables[i]; topic->name != NULL; topic++) {
            if (strcasecmp(name, topic->name) == 0)
                return topic;
        }
    }
    return NULL;
}

void topics_describe(struct buffer *usage)
{
    for (size_t i = 0; i < COUNT_OF(topic_tables); i++) {
        const char *separator = "\n\tSHOW ";
        for (const struct topic *topic = topic_tables[i]; topic->name != NULL; topic++) {
            if (topic->constant == NULL)
                buffer_printf(usage, "%s%s", separator, topic->name);
            separator = "|";
        }
    }
}
