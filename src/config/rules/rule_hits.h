/* A rule's count of hits, which the snapshots that have the rule share. */
#pragma once

/* Starts a count, or with `earlier` goes on with that one. */
struct rule_hits *rule_hits_share(struct rule_hits *earlier);
/* NULL is allowed. */
void rule_hits_release(struct rule_hits *hits);
