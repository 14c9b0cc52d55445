/* Threads of low priority for the public-key operations of handshakes, which take as long as a hundred
 * queries each. There is one for each worker, started when the first job comes. */
#pragma once

#include "net/worker.h"

struct tls_job {
    struct task task; /* runs on the submitting worker afterwards */
    void (*work)(struct tls_job *job);
    unsigned worker;
};

/* For a worker. Urgent jobs go before all others. */
void tls_job_submit(struct tls_job *job, bool urgent);
