#include "client/lib/receipts.h"

#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "client/common/protocol_client.h"
#include "client/lib/api.h"

/* This is apart from the job's slot, because another thread may collect the receipt first. */
struct job_watch {
    struct list link; /* in news */
    gpuarb_job job;
};

struct receipt_slot {
    struct list link; /* in unclaimed */
    unsigned claims;
    bool finished, unwanted;
    struct job_watch *watch;       /* or NULL */
    struct gpuarb_receipt receipt; /* owns its steps */
};

void receipts_init(struct receipts *receipts)
{
    *receipts = (struct receipts){ .poll_fd = -1, .event_fd = -1 };
    list_init(&receipts->unclaimed);
    list_init(&receipts->news);
}

static void announce(struct receipts *receipts, struct receipt_slot *job)
{
    if (job->watch)
        list_append(&receipts->news, &job->watch->link);
    job->watch = NULL;
}

static void job_free(struct receipts *receipts, struct receipt_slot *job)
{
    announce(receipts, job);
    list_remove(&job->link);
    free(job->receipt.steps);
    free(job);
}

void receipts_free(struct receipts *receipts)
{
    size_t cursor = 0;

    for (struct receipt_slot *job; (job = map_next(&receipts->jobs, &cursor));)
        job_free(receipts, job);
    map_clear(&receipts->jobs);
    list_for_each_safe (watch, &receipts->news, struct job_watch, link)
        free(watch);
    receipts_close_poll_fd(receipts);
}

int receipts_expect(struct receipts *receipts, gpuarb_job *number, struct reason *why)
{
    struct receipt_slot *job = malloc(sizeof(*job));

    if (!job || map_put(&receipts->jobs, receipts->last_job + 1, job) < 0) {
        free(job);
        return fail_no_memory(why);
    }
    *job = (struct receipt_slot){ .receipt.job = ++receipts->last_job };
    list_init(&job->link);
    *number = job->receipt.job;
    return 0;
}

void receipts_forget(struct receipts *receipts, gpuarb_job number)
{
    struct receipt_slot *job = map_remove(&receipts->jobs, number);

    if (job)
        job_free(receipts, job);
}

void receipts_discard(struct receipts *receipts, gpuarb_job number)
{
    struct receipt_slot *job = map_get(&receipts->jobs, number);

    if (job && !job->finished)
        job->unwanted = true;
    else
        receipts_forget(receipts, number);
}

struct gpuarb_cu_mask receipts_mask_from_message(const Gpuarb__CuMask *message)
{
    struct gpuarb_cu_mask mask = { 0 };

    for (size_t i = 0; message && i < MIN(message->n_words, GPUARB_MASK_WORDS); i++)
        mask.words[i] = message->words[i];
    return mask;
}

static int64_t our_time(int64_t instant, int64_t clock_offset_ns)
{
    return instant && instant != INT64_MAX ? instant - clock_offset_ns : instant;
}

static int read_steps(struct gpuarb_receipt *receipt, const Gpuarb__Receipt *message,
                      int64_t clock_offset_ns, struct reason *why)
{
    size_t count = message->n_step_ns / 2;

    if (count == 0)
        return 0;
    receipt->steps = calloc(count, sizeof(*receipt->steps));
    if (!receipt->steps)
        return fail_no_memory(why);
    for (size_t i = 0; i < count; i++) {
        receipt->steps[i].start_ns = our_time(message->step_ns[2 * i], clock_offset_ns);
        receipt->steps[i].end_ns = our_time(message->step_ns[2 * i + 1], clock_offset_ns);
    }
    receipt->step_count = (uint32_t)count;
    return 0;
}

static int read_receipt(struct gpuarb_receipt *receipt, const Gpuarb__Receipt *message,
                        int64_t clock_offset_ns, struct reason *why)
{
    receipt->flags = message->suspect ? GPUARB_SUSPECT : 0;
    receipt->queue.id = message->queue;
    receipt->outcome = message->outcome;
    receipt->release_ns = our_time(message->release_ns, clock_offset_ns);
    receipt->grant_ns = our_time(message->grant_ns, clock_offset_ns);
    receipt->start_ns = our_time(message->start_ns, clock_offset_ns);
    receipt->end_ns = our_time(message->end_ns, clock_offset_ns);
    receipt->deadline_ns = our_time(message->deadline_ns, clock_offset_ns);
    receipt->held_ns = message->held_ns;
    api_copy_text(receipt->held_by, sizeof(receipt->held_by), message->held_by);
    api_copy_text(receipt->label, sizeof(receipt->label), message->label);
    receipt->cu_mask = receipts_mask_from_message(message->cu_mask);
    if (message->error) {
        receipt->error = protocol_errno(message->error->code);
        api_copy_text(receipt->reason, sizeof(receipt->reason), message->error->reason);
    }
    return read_steps(receipt, message, clock_offset_ns, why);
}

int receipts_deliver(struct receipts *receipts, const Gpuarb__Receipt *message,
                     int64_t clock_offset_ns, struct reason *why)
{
    struct receipt_slot *job = map_get(&receipts->jobs, message->job);
    int r;

    if (!job || job->finished)
        return fail(why, -EPROTO, "gpuarbd sent a receipt for job %ju, which is not pending",
                    (uintmax_t)message->job);
    if (job->unwanted) {
        receipts_forget(receipts, message->job);
        return 0;
    }
    r = read_receipt(&job->receipt, message, clock_offset_ns, why);
    if (r < 0)
        return r;
    job->finished = true;
    announce(receipts, job);
    if (!job->claims)
        list_append(&receipts->unclaimed, &job->link);
    return 0;
}

static struct receipt_slot *find(const struct receipts *receipts, gpuarb_job number)
{
    return number == GPUARB_ANY_JOB ? NULL : map_get(&receipts->jobs, number);
}

void receipts_claim(struct receipts *receipts, gpuarb_job number)
{
    struct receipt_slot *job = find(receipts, number);

    if (job)
        job->claims++;
}

void receipts_unclaim(struct receipts *receipts, gpuarb_job number)
{
    struct receipt_slot *job = find(receipts, number);

    if (job && job->claims && --job->claims == 0 && job->finished)
        list_append(&receipts->unclaimed, &job->link);
}

bool receipts_settled(const struct receipts *receipts, gpuarb_job number)
{
    const struct receipt_slot *job = find(receipts, number);

    if (number == GPUARB_ANY_JOB)
        return !list_empty(&receipts->unclaimed);
    return !job || job->finished;
}

static void export_receipt(struct gpuarb_receipt *theirs, const struct gpuarb_receipt *kept)
{
    struct gpuarb_receipt ours = *kept;
    bool takes_steps = theirs->size > offsetof(struct gpuarb_receipt, step_count);

    ours.steps = takes_steps ? theirs->steps : NULL;
    ours.max_steps = takes_steps ? theirs->max_steps : 0;
    ours.step_count = ours.steps ? MIN(kept->step_count, ours.max_steps) : 0;
    if (ours.step_count)
        memcpy(ours.steps, kept->steps, ours.step_count * sizeof(*ours.steps));
    api_struct_export(theirs, &ours, sizeof(ours));
}

int receipts_collect(struct receipts *receipts, gpuarb_job number, struct gpuarb_receipt *receipt,
                     struct reason *why)
{
    struct receipt_slot *job = number == GPUARB_ANY_JOB
                                   ? list_first(&receipts->unclaimed, struct receipt_slot, link)
                                   : find(receipts, number);

    if (!job)
        return fail(why, -ENOENT, "job %ju was %s", (uintmax_t)number,
                    number > receipts->last_job ? "never submitted" : "already collected");
    if (receipt)
        export_receipt(receipt, &job->receipt);
    receipts_forget(receipts, job->receipt.job);
    return 0;
}

int receipts_watch(struct receipts *receipts, gpuarb_job number, struct reason *why)
{
    struct receipt_slot *job = find(receipts, number);
    struct job_watch *watch;

    if (number == GPUARB_ANY_JOB || number > receipts->last_job)
        return fail(why, -ENOENT, "job %ju was never submitted", (uintmax_t)number);
    if (job && job->watch)
        return 0;
    watch = malloc(sizeof(*watch));
    if (!watch)
        return fail_no_memory(why);
    watch->job = number;
    if (job && !job->finished)
        job->watch = watch;
    else
        list_append(&receipts->news, &watch->link);
    return 0;
}

void receipts_announce(struct receipts *receipts, gpuarb_job number)
{
    struct receipt_slot *job = find(receipts, number);

    if (job)
        announce(receipts, job);
}

size_t receipts_take_news(struct receipts *receipts, gpuarb_job *jobs, size_t most)
{
    struct job_watch *watch;
    size_t count = 0;

    while (count < most && (watch = list_pop(&receipts->news, struct job_watch, link))) {
        jobs[count++] = watch->job;
        free(watch);
    }
    return count;
}

static int poll_input(int poll_fd, int fd)
{
    return epoll_ctl(poll_fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){ .events = EPOLLIN });
}

int receipts_poll_fd(struct receipts *receipts, int socket, struct reason *why)
{
    int r;

    if (receipts_are_polled(receipts))
        return receipts->poll_fd;
    receipts->poll_fd = epoll_create1(EPOLL_CLOEXEC);
    if (receipts->poll_fd >= 0)
        receipts->event_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (receipts->event_fd >= 0 && poll_input(receipts->poll_fd, receipts->event_fd) == 0 &&
        poll_input(receipts->poll_fd, socket) == 0)
        return receipts->poll_fd;
    r = fail_errno(why, "cannot make a descriptor to poll");
    receipts_close_poll_fd(receipts);
    return r;
}

void receipts_close_poll_fd(struct receipts *receipts)
{
    if (receipts->poll_fd >= 0)
        close(receipts->poll_fd);
    if (receipts->event_fd >= 0)
        close(receipts->event_fd);
    receipts->poll_fd = receipts->event_fd = -1;
}

void receipts_signal(struct receipts *receipts)
{
    bool ready = receipts->unread || !list_empty(&receipts->unclaimed);
    eventfd_t count;

    if (!receipts_are_polled(receipts) || ready == receipts->signalled)
        return;
    if (ready)
        eventfd_write(receipts->event_fd, 1);
    else
        eventfd_read(receipts->event_fd, &count);
    receipts->signalled = ready;
}
