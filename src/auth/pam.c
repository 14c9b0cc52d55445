#include <pthread.h>
#include <security/pam_appl.h>
#include <stdlib.h>
#include <unistd.h>

#include "verifiers.h"

#define SERVICE "pgbouncer"
#define SERVICE_FILE "/etc/pam.d/" SERVICE

struct conversation {
    const char *password;
    unsigned delay_us;
};

static int converse(int count, const struct pam_message **messages, struct pam_response **responses,
                    void *context)
{
    const struct conversation *conversation = context;
    for (int i = 0; i < count; i++) {
        if (messages[i]->msg_style == PAM_PROMPT_ECHO_ON)
            return PAM_CONV_ERR;
    }
    /* Some modules leave no place for responses when they only have something to say. */
    if (responses == NULL)
        return PAM_SUCCESS;
    *responses = xcalloc((size_t)count, sizeof **responses);
    for (int i = 0; i < count; i++) {
        if (messages[i]->msg_style == PAM_PROMPT_ECHO_OFF)
            (*responses)[i].resp = xstrdup(conversation->password);
    }
    return PAM_SUCCESS;
}

static void note_delay(int status, unsigned delay_us, void *context)
{
    struct conversation *conversation = context;
    if (status != PAM_SUCCESS)
        conversation->delay_us = delay_us;
}

static bool step_passed(struct verification *verification, pam_handle_t *pam, int status, const char *step,
                        const char *remedy)
{
    return status == PAM_SUCCESS ||
           verification_fail(verification, "PAM %s: %s; %s", step, pam_strerror(pam, status), remedy);
}

static bool run_modules(struct verification *verification, struct conversation *conversation)
{
    /* Without this flag, an account that has no password would take any. */
    const int flags = PAM_SILENT | PAM_DISALLOW_NULL_AUTHTOK;
    pam_handle_t *pam = NULL;
    int status = pam_start(SERVICE, verification->user, &(struct pam_conv){converse, conversation}, &pam);
    if (status == PAM_SUCCESS)
        status = pam_set_item(pam, PAM_FAIL_DELAY, (const void *)note_delay);
    if (status == PAM_SUCCESS && verification->remote_host != NULL)
        status = pam_set_item(pam, PAM_RHOST, verification->remote_host);

    bool passed =
        step_passed(verification, pam, status, "could not start", "check " SERVICE_FILE) &&
        step_passed(verification, pam, status = pam_authenticate(pam, flags), "refused the password",
                    "if it is right, check the \"auth\" lines of " SERVICE_FILE
                    " and that the pooler's account may read what they need") &&
        step_passed(verification, pam, status = pam_acct_mgmt(pam, flags), "refused the account",
                    "check its expiry and the \"account\" lines of " SERVICE_FILE);
    if (pam != NULL)
        pam_end(pam, status);
    return passed;
}

bool verify_with_pam(struct verification *verification)
{
    /* Modules need not be thread-safe, and one that hashes into a static buffer could judge a login by
     * another's password. So they run one at a time, and only the pause after a failure overlaps. */
    static pthread_mutex_t modules = PTHREAD_MUTEX_INITIALIZER;
    struct conversation conversation = {.password = verification->password};
    pthread_mutex_lock(&modules);
    bool passed = verification->abandoned ? verification_fail(verification, ABANDONED_CAUSE)
                                          : run_modules(verification, &conversation);
    pthread_mutex_unlock(&modules);
    usleep(conversation.delay_us);
    return passed;
}
