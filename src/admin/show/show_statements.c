/* SHOW STATEMENTS: the workers' accounts, added up. */
#include <stdlib.h>
#include <sys/param.h>

#include "show.h"

enum {
    MAX_ROWS = 1000
};

struct row {
    UT_hash_handle hh;
    struct account *sum;
    uint64_t most_calls; /* on one worker, whose verdict it has */
};

static void add_account(void *context, const struct account *account)
{
    struct row **rows = context, *row;
    HASH_FIND(hh, *rows, &account->key, sizeof account->key, row);
    if (row == NULL) {
        row = xcalloc(1, sizeof *row);
        row->sum = account_new(account->key, account->database, account->text);
        HASH_ADD_KEYPTR(hh, *rows, &row->sum->key, sizeof row->sum->key, row);
    }
    if (account->counts.calls >= row->most_calls)
        row->sum->verdict = account->verdict;
    row->most_calls = MAX(row->most_calls, account->counts.calls);
    account_counts_add(&row->sum->counts, &account->counts);
}

static int by_time(const struct row *left, const struct row *right)
{
    const struct account_counts *a = &left->sum->counts, *b = &right->sum->counts;
    return a->time != b->time ? (a->time < b->time ? 1 : -1) : (a->calls < b->calls) - (a->calls > b->calls);
}

static void write_account(struct table *table, const struct account *account)
{
    const struct account_counts *counts = &account->counts;
    cell_text(table, account->database);
    cell_text(table, account->text);
    cell_text(table, account->verdict);
    cell_number(table, (long long)counts->calls);
    cell_number(table, (long long)counts->rides);
    cell_number(table, (long long)counts->time);
    cell_number(table, (long long)(counts->time / counts->calls));
    cell_number(table, (long long)counts->max_time);
    cell_number(table, (long long)counts->wait);
}

static void show_statements(struct table *table)
{
    struct row *rows = NULL;
    survey_accounts(add_account, &rows);
    HASH_SORT(rows, by_time);
    size_t count = 0;
    for (struct row *row; (row = rows) != NULL; free(row)) {
        HASH_REMOVE(rows, row);
        if (count++ < MAX_ROWS)
            write_account(table, row->sum);
        account_unref(row->sum);
    }
}

const struct topic statement_topics[] = {
    {"STATEMENTS", "database statement verdict calls:q rides:q time_us:q avg_us:q max_us:q wait_us:q",
     show_statements},
    {0},
};
