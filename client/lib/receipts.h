/*
 * Tracks each of a client's jobs from when it gets its number until its receipt is collected. The
 * caller holds the client's lock.
 */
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
    struct list unclaimed; /* finished jobs that no thread is waiting for, oldest first */
    struct list news;      /* the watches that have been announced, oldest first */

    /* gpuarb_fd() is an epoll descriptor over the socket and this eventfd; -1 until asked for. */
    int poll_fd, event_fd;
    bool unread; /* the ring holds replies that the socket will not announce */
    bool signalled;
};

void receipts_init(struct receipts *receipts);
void receipts_free(struct receipts *receipts);

/* Numbers the next job and makes room for its receipt. */
int receipts_expect(struct receipts *receipts, gpuarb_job *number, struct reason *why);

/* Forgets a job that will get no receipt, because it was refused. */
void receipts_forget(struct receipts *receipts, gpuarb_job number);

/* Marks a job whose receipt will still come, but which nobody wants. */
void receipts_discard(struct receipts *receipts, gpuarb_job number);

int receipts_deliver(struct receipts *receipts, const Gpuarb__Receipt *message,
                     int64_t clock_offset_ns, struct reason *why);

/*
 * A thread claims the job that it waits for, so that a wait for GPUARB_ANY_JOB cannot take its
 * receipt. Both functions do nothing for GPUARB_ANY_JOB itself.
 */
void receipts_claim(struct receipts *receipts, gpuarb_job number);
void receipts_unclaim(struct receipts *receipts, gpuarb_job number);

/* Whether receipts_collect() can answer now, even if only with -ENOENT. */
bool receipts_settled(const struct receipts *receipts, gpuarb_job number);

/* The job must be settled. The receipt is NULL, or has passed api_struct_check(). */
int receipts_collect(struct receipts *receipts, gpuarb_job number, struct gpuarb_receipt *receipt,
                     struct reason *why);

/*
 * A watched job joins the news once: when it finishes, is forgotten or is announced. A job that is
 * settled already joins at once.
 */
int receipts_watch(struct receipts *receipts, gpuarb_job number, struct reason *why);
void receipts_announce(struct receipts *receipts, gpuarb_job number);
size_t receipts_take_news(struct receipts *receipts, gpuarb_job *jobs, size_t most);

/* Returns the descriptor for gpuarb_fd(), creating it on first use. */
int receipts_poll_fd(struct receipts *receipts, int socket, struct reason *why);
void receipts_close_poll_fd(struct receipts *receipts);

static inline bool receipts_are_polled(const struct receipts *receipts)
{
    return receipts->poll_fd >= 0;
}

/* Makes the eventfd readable exactly while there is something to collect. */
void receipts_signal(struct receipts *receipts);

/* Converts a mask to its public form. NULL gives an empty mask. */
struct gpuarb_cu_mask receipts_mask_from_message(const Gpuarb__CuMask *message);
