#include "client/lab/report/blame.h"

#include <stdlib.h>
#include <string.h>

/* A shorter wait for a lower queue cannot be told apart from a wake-up. */
#define SHORTEST_BLOCKING_NS (100 * USEC)

/* One job's time on the device, less what its queue's earlier jobs cover. */
struct stay {
    int64_t start_ns, end_ns;
    double density;   /* the fraction of that time that it spent in kernels */
    double before_ns; /* the kernel time of all earlier stays */
    const struct cu_set *cus;
};

struct queue_use {
    struct stay *stays;
    size_t count;
    uint32_t device;
    int urgency; /* higher for a queue that the arbiter serves first */
};

/*
 * The time from a queue's first stay to its last. These are sorted by start and searched as a
 * binary tree, so that a job's blame does not visit the queues that came and went at other times.
 */
struct lifetime {
    int64_t start_ns, end_ns;
    int64_t latest_end_ns; /* in the range of the array that has this element as its middle */
    size_t queue;
};

static int by_start(const void *left, const void *right)
{
    const struct stay *a = left, *b = right;

    return (a->start_ns > b->start_ns) - (a->start_ns < b->start_ns);
}

static double use_within(const struct stay *stay, int64_t until_ns)
{
    return stay->density * (double)(CLAMP(until_ns, stay->start_ns, stay->end_ns) - stay->start_ns);
}

static void list_stays(struct queue_use *use, const struct report_run *run, size_t queue)
{
    for (size_t i = 0; i < run->trace.queues[queue].job_count; i++) {
        const struct trace_series *series = run->jobs[queue][i].series;
        const struct trace_receipt *receipt = &series->receipt;
        const struct own_time own = own_time_of(&run->trace, series);
        int64_t span_ns = receipt->end_ns - receipt->start_ns;
        int64_t busy_ns =
            own.kernels_ns || own.transfers_ns ? own.kernels_ns : span_ns - own.idle_ns;

        if (receipt->outcome && receipt->start_ns != TRACE_UNKNOWN && span_ns > 0)
            use->stays[use->count++] =
                (struct stay){ receipt->start_ns, receipt->end_ns,
                               MIN((double)busy_ns / (double)span_ns, 1), .cus = receipt->cus };
    }
    qsort(use->stays, use->count, sizeof(*use->stays), by_start);
    for (struct stay *stay = use->stays + 1; stay < use->stays + use->count; stay++) {
        stay->start_ns = MAX(stay->start_ns, stay[-1].end_ns);
        stay->end_ns = MAX(stay->end_ns, stay->start_ns);
        stay->before_ns = stay[-1].before_ns + use_within(stay - 1, NEVER);
    }
}

static int urgency_of(const struct report_run *run, size_t index, bool over_budget)
{
    const struct trace_queue *queue = &run->trace.queues[index];
    bool has_deadlines = queue->job_count && run->jobs[index][0].deadline_ns;
    bool reserved = queue->contract.budget_ns && !over_budget;

    return 2 * (reserved ? PRIORITY_MAX + 1 : queue->contract.priority) + has_deadlines;
}

static int by_birth(const void *left, const void *right)
{
    const struct lifetime *a = left, *b = right;

    return a->start_ns != b->start_ns ? COMPARE(a->start_ns, b->start_ns)
                                      : COMPARE(a->queue, b->queue);
}

/* NOLINTNEXTLINE(misc-no-recursion): the depth is logarithmic. */
static int64_t find_latest_ends(struct lifetime *first, size_t count)
{
    struct lifetime *middle = first + count / 2;
    int64_t before_ns, after_ns;

    if (count == 0)
        return 0;
    before_ns = find_latest_ends(first, count / 2);
    after_ns = find_latest_ends(middle + 1, (count - 1) / 2);
    middle->latest_end_ns = MAX(middle->end_ns, MAX(before_ns, after_ns));
    return middle->latest_end_ns;
}

int blame_init(struct blame *blame, const struct report_run *run, struct reason *why)
{
    const struct trace *trace = &run->trace;

    *blame = (struct blame){
        .run = run,
        .uses = calloc(trace->queue_count, sizeof(*blame->uses)),
        .lifetimes = calloc(trace->queue_count, sizeof(*blame->lifetimes)),
        .delays = calloc(trace->queue_count + 1, sizeof(*blame->delays)),
    };
    if (!blame->uses || !blame->lifetimes || !blame->delays)
        return fail_no_memory(why);
    for (size_t i = 0; i < trace->queue_count; i++) {
        struct queue_use *use = &blame->uses[i];

        use->stays = calloc(trace->queues[i].job_count + 1, sizeof(*use->stays));
        if (!use->stays)
            return fail_no_memory(why);
        use->device = report_device_index(trace, i);
        use->urgency = urgency_of(run, i, false);
        list_stays(use, run, i);
        if (use->count)
            blame->lifetimes[blame->lifetime_count++] =
                (struct lifetime){ use->stays[0].start_ns, use->stays[use->count - 1].end_ns,
                                   .queue = i };
    }
    qsort(blame->lifetimes, blame->lifetime_count, sizeof(*blame->lifetimes), by_birth);
    find_latest_ends(blame->lifetimes, blame->lifetime_count);
    return 0;
}

void blame_free(struct blame *blame)
{
    for (size_t i = 0; blame->uses && i < blame->run->trace.queue_count; i++)
        free(blame->uses[i].stays);
    free(blame->uses);
    free(blame->lifetimes);
    free(blame->delays);
}

/* Returns the first stay that ends after the instant, or else the last. The queue must have one. */
static const struct stay *stay_at(const struct queue_use *use, int64_t ns)
{
    size_t low = 0;

    for (size_t high = use->count - 1; low < high;) {
        size_t middle = (low + high) / 2;

        if (use->stays[middle].end_ns <= ns)
            low = middle + 1;
        else
            high = middle;
    }
    return &use->stays[low];
}

static double use_until(const struct queue_use *use, int64_t ns)
{
    const struct stay *stay = stay_at(use, ns);

    return stay->before_ns + use_within(stay, ns);
}

struct inquiry {
    const struct trace_job *job;
    int64_t start_ns, end_ns; /* a job that never started has its end as its start */
    int64_t lost_ns;
    int urgency;
    struct delay *delays;
    size_t count;

    /* The most urgent of the lower queues that had a job in progress at the release. */
    const struct trace_queue *lower;
    int lower_urgency;
    int64_t lower_ends_ns;
};

/* Adds the queue to the list if it is not there yet. */
static struct delay *delay_by(struct inquiry *inquiry, const char *queue)
{
    for (size_t i = 0; i < inquiry->count; i++)
        if (strcmp(inquiry->delays[i].queue, queue) == 0)
            return &inquiry->delays[i];
    inquiry->delays[inquiry->count] = (struct delay){ queue, 0 };
    return &inquiry->delays[inquiry->count++];
}

/* Lists the queue's use during the job's life, unless the queue had to give way to the job. */
static void consider_queue(struct inquiry *inquiry, const struct blame *blame, size_t index)
{
    const struct trace_job *job = inquiry->job;
    const struct trace_queue *queues = blame->run->trace.queues, *queue = &queues[index];
    bool overlaps = queues[job->series->queue].contract.overlap;
    const struct cu_set *cus = job->series->receipt.cus;
    const struct queue_use *use = &blame->uses[index];
    const struct stay *first = stay_at(use, job->release_ns);
    int64_t until_ns = index == job->series->queue ? inquiry->start_ns : inquiry->end_ns;

    if (first->start_ns >= until_ns || first->end_ns <= job->release_ns ||
        (cus && first->cus && !cu_set_intersects(cus, first->cus)))
        return;
    if (!blame->run->ranked || overlaps || use->urgency >= inquiry->urgency) {
        inquiry->delays[inquiry->count++] =
            (struct delay){ queue->name,
                            (int64_t)(use_until(use, until_ns) - use_until(use, job->release_ns)) };
    } else if (first->start_ns <= job->release_ns &&
               (!inquiry->lower || use->urgency > inquiry->lower_urgency)) {
        inquiry->lower = queue;
        inquiry->lower_urgency = use->urgency;
        inquiry->lower_ends_ns = first->end_ns;
    }
}

/* NOLINTNEXTLINE(misc-no-recursion): the depth is logarithmic. */
static void consider_queues(struct inquiry *inquiry, const struct blame *blame,
                            const struct lifetime *first, size_t count)
{
    const struct lifetime *middle = first + count / 2;

    if (count == 0 || middle->latest_end_ns <= inquiry->job->release_ns)
        return;
    consider_queues(inquiry, blame, first, count / 2);
    if (middle->start_ns >= MAX(inquiry->start_ns, inquiry->end_ns))
        return;
    if (blame->uses[middle->queue].device == blame->uses[inquiry->job->series->queue].device)
        consider_queue(inquiry, blame, middle->queue);
    consider_queues(inquiry, blame, middle + 1, (count - 1) / 2);
}

/* Scales the listed uses down to the lost time. Returns how much of it other queues took. */
static int64_t share_out(struct inquiry *inquiry, const char *own_name)
{
    double used_ns = 1, scale;
    int64_t others_ns = 0;

    for (size_t i = 0; i < inquiry->count; i++)
        used_ns += (double)inquiry->delays[i].ns;
    scale = MIN((double)(inquiry->lost_ns + 1) / used_ns, 1);
    for (struct delay *delay = inquiry->delays; delay < inquiry->delays + inquiry->count; delay++) {
        delay->ns = (int64_t)((double)delay->ns * scale);
        inquiry->lost_ns -= delay->ns;
        others_ns += delay->queue == own_name ? 0 : delay->ns;
    }
    return others_ns;
}

/*
 * The receipt may show a longer hold than the other queues' use explains. If it names one of them,
 * that is only the last, so all of them share the rest. Otherwise the rest goes to the named queue.
 */
static void blame_holder(struct inquiry *inquiry, const char *own_name, int64_t others_ns)
{
    const struct trace_receipt *receipt = &inquiry->job->series->receipt;
    int64_t rest_ns = CLAMP(receipt->held_ns - others_ns, 0, MAX(inquiry->lost_ns, 0));
    struct delay *holder = delay_by(inquiry, receipt->held_by);

    if (holder->ns == 0 || holder->queue == own_name) {
        holder->ns += rest_ns;
        return;
    }
    for (struct delay *delay = inquiry->delays; delay < inquiry->delays + inquiry->count; delay++)
        if (delay->queue != own_name)
            delay->ns += (int64_t)((double)rest_ns * (double)delay->ns / (double)others_ns);
}

static int longest_first(const void *left, const void *right)
{
    const struct delay *a = left, *b = right;

    return (a->ns < b->ns) - (a->ns > b->ns);
}

size_t blame_job(struct blame *blame, const struct trace_job *job)
{
    const struct trace *trace = &blame->run->trace;
    const struct trace_receipt *receipt = &job->series->receipt;
    const struct own_time own = own_time_of(trace, job->series);
    size_t queue = job->series->queue;
    struct inquiry inquiry = { job, .end_ns = report_job_end(job), .delays = blame->delays };
    int64_t others_ns;

    inquiry.urgency = urgency_of(blame->run, queue, report_is_over_budget(blame->run, job));
    inquiry.start_ns = receipt->start_ns == TRACE_UNKNOWN ? inquiry.end_ns : receipt->start_ns;
    inquiry.lost_ns = inquiry.start_ns - job->release_ns;
    if (own.kernels_ns || own.transfers_ns)
        inquiry.lost_ns += MAX(
            inquiry.end_ns - inquiry.start_ns - own.kernels_ns - own.transfers_ns - own.idle_ns, 0);
    inquiry.lost_ns = MAX(inquiry.lost_ns, receipt->held_ns);

    consider_queues(&inquiry, blame, blame->lifetimes, blame->lifetime_count);
    others_ns = share_out(&inquiry, trace->queues[queue].name);
    if (receipt->held_by)
        blame_holder(&inquiry, trace->queues[queue].name, others_ns);
    else if (inquiry.lower && inquiry.lost_ns >= SHORTEST_BLOCKING_NS)
        delay_by(&inquiry, inquiry.lower->name)->ns =
            MIN(inquiry.lower_ends_ns - job->release_ns, inquiry.lost_ns);

    qsort(inquiry.delays, inquiry.count, sizeof(*inquiry.delays), longest_first);
    while (inquiry.count && inquiry.delays[inquiry.count - 1].ns == 0)
        inquiry.count--;
    return inquiry.count;
}
