#include "ledger.h"

#include <string.h>

struct ledger ledger;

unsigned ledger_add(struct entry entry)
{
    require(ledger.last_tag + 1 < MAX_REQUESTS, "the ledger is full");
    entry.commits_before = ledger.commits;
    ledger.entries[++ledger.last_tag] = entry;
    return ledger.last_tag;
}

void ledger_note_run(unsigned tag, bool read_only, const char *work_mem)
{
    struct entry *entry = &ledger.entries[tag];
    ledger.sightings[SAW_RERUN] += ++entry->runs == 2;
    entry->writable_runs += !read_only;
    entry->last_run_was_read_only = read_only;
    require(entry->writable_runs <= 1, "#%u runs a second time without being read-only", tag);
    require(!(entry->is_update && read_only), "the write #%u runs read-only, as if it rode", tag);
    require(strcmp(work_mem, entry->work_mem) == 0,
            "#%u runs with work_mem \"%s\", but its client has \"%s\"", tag, work_mem, entry->work_mem);
}

void ledger_note_commit(unsigned tag)
{
    struct entry *entry = &ledger.entries[tag];
    entry->commits++;
    ledger.commits++;
    ledger.latest_write[entry->client] = tag;
    ledger.sightings[SAW_HIDDEN_WRITE] += entry->runs > 1;
}

void ledger_note_lost_client(unsigned client)
{
    require(++ledger.lost_clients <= ledger.lost_backends,
            "client %u is disconnected, which makes %u for %u lost backends", client, ledger.lost_clients,
            ledger.lost_backends);
}

void ledger_check_row(unsigned tag, unsigned index, const struct row *row)
{
    const struct entry *entry = &ledger.entries[tag];
    require(row->tag == tag && row->index == index, "client %u awaits row %u of #%u, and gets row %u of #%u",
            entry->client, index, tag, row->index, row->tag);
    require(row->commits_seen >= entry->commits_before, "#%u misses a commit from before it was sent", tag);
    require(row->own_write_seen <= tag, "#%u sees its client's later write #%u", tag, row->own_write_seen);
    require(!row->read_only || entry->writable_runs == 0, "#%u ran writable, yet a copy's reply is used",
            tag);
}

void ledger_audit(void)
{
    for (unsigned tag = 1; tag <= ledger.last_tag; tag++) {
        const struct entry *entry = &ledger.entries[tag];
        if (entry_writes(entry) && entry->promise != PROMISED_NOTHING)
            require(entry->commits == (entry->promise == PROMISED_DONE),
                    "the write #%u committed %u times, which is not what its client was told", tag,
                    entry->commits);
    }
}
