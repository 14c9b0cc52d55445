/* PAM, and each directory, has a queue and threads to itself, so that one that hangs delays no other.
 * A thread lasts only while there is work: starting one is cheap beside a check. */
#include "auth/verifier.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "util/buffer.h"
#include "util/thread.h"
#include "verifiers.h"

struct service {
    struct list link;
    char *name;
    struct list queue;
    unsigned queued;
    unsigned threads; /* the last to leave frees the service */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* guards every service */
static struct list services = {&services, &services};

bool verification_fail(struct verification *verification, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vsnprintf(verification->cause, sizeof verification->cause, format, args);
    va_end(args);
    return false;
}

static bool verify(struct verification *verification)
{
    if (verification->abandoned)
        return verification_fail(verification, ABANDONED_CAUSE);
    /* A directory takes a bind without a password for an anonymous one, and reports success. */
    if (verification->password[0] == '\0')
        return verification_fail(verification, "the password is empty");
#ifdef HAVE_LDAP
    if (verification->ldap != NULL)
        return verify_with_ldap(verification);
#endif
#ifdef HAVE_PAM
    if (verification->ldap == NULL)
        return verify_with_pam(verification);
#endif
    return verification_fail(verification, "this build has no %s support",
                             verification->ldap ? "LDAP" : "PAM");
}

static struct service *service_for(const struct ldap_options *ldap)
{
    char *name =
        ldap ? xasprintf("%d %s", ldap->port, ldap->servers ? ldap->servers : ldap->base_dn) : xstrdup("pam");
    list_each(link, &services) {
        struct service *service = CONTAINER_OF(link, struct service, link);
        if (strcmp(service->name, name) == 0) {
            free(name);
            return service;
        }
    }
    struct service *service = xcalloc(1, sizeof *service);
    service->name = name;
    list_init(&service->queue);
    list_append(&services, &service->link);
    return service;
}

static void service_free_if_unused(struct service *service)
{
    if (service->threads == 0) {
        list_remove(&service->link);
        free(service->name);
        free(service);
    }
}

/* After NULL, the thread no longer counts as the service's. */
static struct verification *take_next(struct service *service)
{
    pthread_mutex_lock(&lock);
    struct verification *next = list_first(&service->queue, struct verification, link);
    if (next != NULL) {
        list_remove(&next->link);
        service->queued--;
    } else {
        service->threads--;
        service_free_if_unused(service);
    }
    pthread_mutex_unlock(&lock);
    return next;
}

static void *serve(void *service)
{
    for (struct verification *next; (next = take_next(service)) != NULL;) {
        next->cause[0] = '\0';
        next->passed = verify(next);
        next->done(next);
    }
    buffer_release_spares();
    return NULL;
}

static void add_thread(struct service *service)
{
    if (thread_start("verifier", serve, service) == 0)
        service->threads++;
}

bool verifier_submit(struct verification *verification)
{
    pthread_mutex_lock(&lock);
    struct service *service = service_for(verification->ldap);
    if (service->threads < VERIFIER_MAX_THREADS)
        add_thread(service);
    bool accepted = service->threads > 0 && service->queued < VERIFIER_MAX_QUEUED;
    if (accepted) {
        list_append(&service->queue, &verification->link);
        service->queued++;
    }
    service_free_if_unused(service);
    pthread_mutex_unlock(&lock);
    return accepted;
}

bool verifier_is_busy(void)
{
    pthread_mutex_lock(&lock);
    bool is_busy = !list_empty(&services);
    pthread_mutex_unlock(&lock);
    return is_busy;
}
