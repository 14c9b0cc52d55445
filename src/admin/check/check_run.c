/* Running the trials side by side. */
#include <pthread.h>

#include "check_trial.h"
#include "net/resolver.h"

enum {
    MAX_SITES_AT_ONCE = 256,
    MAX_LOGINS_AT_ONCE = 8, /* few, or the check itself would use up a server's connections */
};

/* Names are looked up as the pools do it, which libpq would not. */

static struct resolver *resolver;
static unsigned lookups_due;

static void fail_site(struct site *site, enum trial_outcome outcome, const char *reason)
{
    site->first->outcome = outcome;
    snprintf(site->first->reason, sizeof site->first->reason, "%s", reason);
}

static void on_looked_up(void *context, const struct sockaddr_storage *address, const char *error)
{
    struct site *site = context;
    if (address != NULL)
        uv_ip_name((const struct sockaddr *)address, site->address, sizeof site->address);
    else
        fail_site(site, TRIAL_NO_ADDRESS, error);
    lookups_due--;
}

static void ignore_vanishing(const char *name, const struct address *address)
{
    (void)name, (void)address;
}

static void find_addresses(struct trials *trials)
{
    const char *error = NULL;
    resolver =
        resolver_create(uv_default_loop(), trials->config->settings.resolv_conf, ignore_vanishing, &error);
    for (struct site *site = trials->sites; site != NULL; site = site->hh.next) {
        struct endpoint endpoint;
        if (site->host[0] == '\0') {
            fail_site(site, TRIAL_UNREACHABLE, "the entry has no host, and unix_socket_dir is empty");
        } else if (endpoint_of_host(&endpoint, site->host, site->port) != HOST_NEEDS_LOOKUP) {
            snprintf(site->address, sizeof site->address, "%s", host_is_unix(site->host) ? "" : site->host);
        } else if (resolver == NULL) {
            fail_site(site, TRIAL_NO_ADDRESS, error);
        } else {
            lookups_due++;
            resolver_lookup(resolver, site->host, on_looked_up, site);
        }
    }
    while (lookups_due > 0)
        uv_run(uv_default_loop(), UV_RUN_ONCE);
}

struct round {
    struct trials *trials;
    const struct tls_loan *tls;
    bool is_for_sites;
    atomic_size_t next;
};

static void *run_some(void *context)
{
    struct round *round = context;
    for (size_t i; (i = round->next++) < round->trials->count;) {
        struct trial *trial = &round->trials->items[i], *first = trial->site->first;
        if (round->is_for_sites ? trial == first && trial->outcome == TRIAL_SKIPPED
                                : trial != first && first->outcome >= TRIAL_NEEDS_PASSWORD)
            trial_attempt(trial, &round->trials->config->settings, round->tls);
    }
    return NULL;
}

static void run_round(struct round *round, size_t at_once)
{
    pthread_t threads[MAX_SITES_AT_ONCE];
    size_t started = 0;
    while (started + 1 < at_once && started + 1 < round->trials->count &&
           pthread_create(&threads[started], NULL, run_some, round) == 0)
        started++;
    run_some(round);
    while (started > 0)
        pthread_join(threads[--started], NULL);
}

/* One login for each site goes first, so that a silent one costs one timeout however many entries have it. */
void trials_run(struct trials *trials)
{
    struct tls_loan tls = tls_loan_take();
    unsigned sites = HASH_COUNT(trials->sites);
    find_addresses(trials);
    run_round(&(struct round){trials, &tls, true}, sites < MAX_SITES_AT_ONCE ? sites : MAX_SITES_AT_ONCE);
    run_round(&(struct round){trials, &tls, false}, MAX_LOGINS_AT_ONCE);
    tls_loan_return(&tls);
}
