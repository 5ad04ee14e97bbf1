/* A client's jobs, each from its number until its receipt is collected. The caller locks. */
#pragma once

#include <gpuarb.h>
#include <stdbool.h>

#include "base/list.h"
#include "base/map.h"
#include "base/reason.h"
#include "proto/gpuarb.pb-c.h"

struct receipts {
    struct map jobs;
    gpuarb_job last_job;
    struct list unclaimed; /* finished with no thread waiting, oldest first */

    /* gpuarb_fd() is an epoll descriptor over the socket and this eventfd; -1 until asked for. */
    int poll_fd, event_fd;
    bool unread; /* the ring holds replies that the socket will not announce */
    bool signalled;
};

void receipts_init(struct receipts *receipts);
void receipts_free(struct receipts *receipts);

/* Numbers the next job and makes room for its receipt. */
int receipts_expect(struct receipts *receipts, gpuarb_job *number, struct reason *why);

/* For a job that was refused. */
void receipts_forget(struct receipts *receipts, gpuarb_job number);

/* For a job whose receipt is to come, though nobody wants it. */
void receipts_discard(struct receipts *receipts, gpuarb_job number);

int receipts_deliver(struct receipts *receipts, const Gpuarb__Receipt *message,
                     int64_t clock_offset_ns, struct reason *why);

/* A claim keeps a job's receipt from GPUARB_ANY_JOB. Both pass over GPUARB_ANY_JOB itself. */
void receipts_claim(struct receipts *receipts, gpuarb_job number);
void receipts_unclaim(struct receipts *receipts, gpuarb_job number);

/* Whether receipts_collect() would have an answer, be it -ENOENT. */
bool receipts_settled(const struct receipts *receipts, gpuarb_job number);

/* For a settled job. The receipt is the caller's: NULL, or passed by struct_check(). */
int receipts_collect(struct receipts *receipts, gpuarb_job number, struct gpuarb_receipt *receipt,
                     struct reason *why);

/* Returns the descriptor, made on first use. */
int receipts_poll_fd(struct receipts *receipts, int socket, struct reason *why);
void receipts_close_poll_fd(struct receipts *receipts);

static inline bool receipts_are_polled(const struct receipts *receipts)
{
    return receipts->poll_fd >= 0;
}

/* Makes the eventfd readable exactly while there is something to collect. */
void receipts_signal(struct receipts *receipts);

/* The public form of a mask. NULL gives the empty one. */
struct gpuarb_cu_mask receipts_mask_from_message(const Gpuarb__CuMask *message);
