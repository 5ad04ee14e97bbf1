#include "client/lab/replay/live_run.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/child.h"
#include "base/spin.h"
#include "client/ctl/command.h"
#include "client/lab/replay/replayer.h"
#include "client/lab/trace/progress.h"

#define START_DELAY_NS (10 * MSEC) /* lets every child wake up before the first release */
#define CHECK_EVERY_NS (100 * MSEC)
#define NO_QUEUE_AT_FAULT SIZE_MAX

/*
 * The children wait for each other after each of four phases: set-up, warm-up, giving the runs
 * their terms, and play. The last wait is needed because closing a queue or a context would disturb
 * the children that still play.
 */
#define PHASES 4

/* The state that the parent and all its children share. */
struct phase_barrier {
    atomic_uint arrivals; /* never reset: phase n is over once n times all the children have come */
    /* Queues open in trace order, so that admission refuses the same queue in every run. */
    atomic_uint opened_queues;
    _Atomic int64_t start_ns; /* time 0 of the trace; the first child to begin playing sets it */
    struct reason failures[]; /* why each child failed, if it did */
};

struct live_children {
    const struct live_run *live;
    struct phase_barrier *barrier;
    size_t count;
    size_t *process_of; /* by queue */
    pid_t *pids;        /* by process */
    struct live_groups *groups;
};

enum {
    /* With policy off each process gets a worker. This stays within a tenant's default quota. */
    SHARED_PROCESSES_MAX = 48,
};

/* Union-find: a group of queues is identified by its lowest queue index. */
static size_t group_of(size_t *groups, size_t queue)
{
    while (groups[queue] != queue)
        queue = groups[queue] = groups[groups[queue]];
    return queue;
}

static void join(size_t *groups, size_t one, size_t other)
{
    size_t a = group_of(groups, one), b = group_of(groups, other);

    groups[MAX(a, b)] = MIN(a, b);
}

static void form_groups(size_t *groups, const struct replay_plan *plan)
{
    const struct trace *trace = &plan->trace;

    for (size_t i = 0; i < trace->queue_count; i++) {
        groups[i] = plan->contexts[i] ? 0 : i;
        while (plan->contexts[groups[i]] != plan->contexts[i])
            groups[i]++;
    }
    for (const struct trace_series *series = trace->series;
         series < trace->series + trace->series_count; series++)
        for (size_t i = 0; i < series->after_count; i++)
            join(groups, series->queue, trace_find_series(trace, series->after[i])->queue);
}

/*
 * Each queue gets its own process where possible. Queues share a process if their jobs depend on
 * each other, because one process must release those jobs in order. They also share one if they
 * share an isolated worker, which belongs to one connection.
 */
static void assign_processes(struct live_children *children)
{
    const struct replay_plan *plan = children->live->plan;
    size_t *process_of = children->process_of, sharing[SHARED_PROCESSES_MAX] = { 0 }, shared = 0;

    /* This leaves each entry at its own queue, or at an earlier queue of the same group. */
    form_groups(process_of, plan);
    for (size_t i = 0; i < plan->trace.queue_count; i++) {
        if (process_of[i] != i) {
            process_of[i] = process_of[process_of[i]];
        } else if (plan->contexts[i]) {
            process_of[i] = children->count++;
        } else {
            if (shared < SHARED_PROCESSES_MAX)
                sharing[shared] = children->count++;
            process_of[i] = sharing[shared++ % SHARED_PROCESSES_MAX];
        }
    }
}

static size_t first_queue_of(const struct live_children *children, size_t process)
{
    size_t queue = 0;

    while (children->process_of[queue] != process)
        queue++;
    return queue;
}

/* These functions run in a child. */

static void finish_phase(const struct live_children *children)
{
    atomic_uint *arrivals = &children->barrier->arrivals;
    unsigned seen = atomic_fetch_add(arrivals, 1) + 1;
    uint64_t all = round_up(seen, children->count);

    if (seen == all)
        futex_wake(arrivals);
    for (; seen < all; seen = atomic_load(arrivals))
        futex_wait(arrivals, seen, NEVER);
}

static int open_queues(struct replayer *replayer, const struct live_children *children,
                       size_t index, struct reason *why)
{
    atomic_uint *opened = &children->barrier->opened_queues;

    for (size_t queue = 0; queue < replayer->plan->trace.queue_count; queue++) {
        int r;

        if (children->process_of[queue] != index)
            continue;
        r = replayer->queue_count ? 0 : replayer_start_worker(replayer, queue, why);
        for (unsigned seen; (seen = atomic_load(opened)) != queue;)
            futex_wait(opened, seen, NEVER);
        if (r == 0)
            r = replayer_open_queue(replayer, queue, why);
        if (r < 0)
            return r;
        atomic_fetch_add(opened, 1);
        futex_wake(opened);
    }
    return 0;
}

static int run_phases(struct replayer *replayer, const struct live_children *children, size_t index,
                      struct reason *why)
{
    int64_t delay_ns = START_DELAY_NS + 50 * USEC * (int64_t)children->count, unset = 0;
    int r = replayer_prepare(replayer, why);

    if (r < 0)
        return r;
    finish_phase(children);
    r = replayer_warm_up(replayer, why);
    if (r < 0)
        return r;
    finish_phase(children);
    replayer->current_queue = NO_QUEUE_AT_FAULT;
    r = index == 0 ? live_groups_apply_terms(children->groups, replayer->socket, why) : 0;
    if (r < 0)
        return r;
    replayer->current_queue = replayer->queues[0].queue;
    finish_phase(children);
    atomic_compare_exchange_strong(&children->barrier->start_ns, &unset, clock_now() + delay_ns);
    r = replayer_play(replayer, children->barrier->start_ns, why);
    if (r == 0)
        finish_phase(children);
    return r;
}

static _Noreturn void child_main(const struct live_children *children, size_t index)
{
    struct reason why = { "" };
    struct replayer replayer = { 0 };
    size_t first = first_queue_of(children, index);
    int r = live_groups_enter(children->groups, first, &why);

    if (r == 0)
        r = replayer_connect(&replayer, children->live, children->live->plan->contexts[first],
                             &why);
    replayer.groups = children->groups;
    if (r == 0)
        r = open_queues(&replayer, children, index, &why);
    if (r == 0)
        r = run_phases(&replayer, children, index, &why);
    if (r < 0 && replayer.client && replayer.current_queue != NO_QUEUE_AT_FAULT)
        plan_blame_queue(&why, &replayer.plan->trace.queues[replayer.current_queue]);
    if (r < 0)
        children->barrier->failures[index] = why;
    replayer_close(&replayer);
    _exit(r < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
}

/* These functions run in the parent. */

static bool all_have_played(const struct live_children *children)
{
    return children->barrier->arrivals == PHASES * children->count;
}

/* Fails if a child has ended before the end of the last phase. */
static int check_children(const struct live_children *children, struct reason *why)
{
    for (size_t i = 0; i < children->count; i++) {
        int status;

        if (!child_has_ended(&children->pids[i], &status) || all_have_played(children))
            continue;
        *why = children->barrier->failures[i];
        if (!why->text[0])
            reason_set(why, "queue \"%s\": its process ended early (%s)",
                       children->live->plan->trace.queues[first_queue_of(children, i)].name,
                       WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "no reason given");
        return -ECHILD;
    }
    return 0;
}

static int watch_children(const struct live_children *children, struct reason *why)
{
    const struct live_run *live = children->live;
    struct phase_barrier *barrier = children->barrier;
    int r = 0;

    progress_begin(live->run->policy);
    for (unsigned seen = 0; r == 0 && !all_have_played(children); seen = barrier->arrivals) {
        if (barrier->start_ns)
            run_show_progress(live->plan, live->run, clock_now() - barrier->start_ns);
        futex_wait(&barrier->arrivals, seen, clock_now() + CHECK_EVERY_NS);
        r = check_children(children, why);
    }
    progress_end();
    return r;
}

static int run_children(struct live_children *children, struct reason *why)
{
    int r;

    assign_processes(children);
    r = live_groups_form(children->groups, children->live->plan, children->process_of, why);
    for (size_t i = 0; r == 0 && i < children->count; i++) {
        r = child_fork(&children->pids[i], SIGKILL, why);
        if (r == 0 && children->pids[i] == 0)
            child_main(children, i);
    }
    if (r == 0)
        r = watch_children(children, why);
    for (size_t i = 0; i < children->count; i++)
        child_stop(&children->pids[i], r < 0 ? SIGKILL : 0);
    return r;
}

int live_run_play(const struct live_run *live, struct reason *why)
{
    size_t max_children = live->plan->trace.queue_count;
    size_t bytes = sizeof(struct phase_barrier) + max_children * sizeof(struct reason);
    void *shared = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    struct live_groups groups = { 0 };
    struct live_children children = { live, .barrier = shared, .groups = &groups };
    size_t *process_of;
    int r;

    if (shared == MAP_FAILED)
        return fail_no_memory(why);
    children.pids = calloc(max_children, sizeof(*children.pids));
    children.process_of = process_of = calloc(max_children, sizeof(*process_of));
    r = children.pids && process_of ? run_children(&children, why) : fail_no_memory(why);
    free(groups.group_of);
    free(process_of);
    free(children.pids);
    munmap(shared, bytes);
    return r;
}

/*
 * The daemon identifies tenants by their users, and a replay runs as one user. A weight or cap in a
 * handwritten trace is an error, because its author asked for it. In a generated trace, such as a
 * recording, it only gets a warning.
 */
int live_run_check_tenants(const struct trace *trace, struct reason *why)
{
    bool several = false, has_class = false, has_two_runs = false;

    for (size_t i = 0; i < trace->tenant_count; i++) {
        const struct trace_tenant *tenant = &trace->tenants[i];

        if (!tenant->weight && !tenant->cap && !tenant->min && !tenant->has_own_priorities &&
            !*tenant->user)
            continue;
        reason_set(why,
                   "tenant \"%s\": a live replay runs as one tenant, so it cannot honour a "
                   "tenant's weight, cap or other terms; use --simulate, or give them to queues",
                   tenant->name);
        if (!trace->header.origin)
            return -ENOTSUP;
        notice("%s", why->text);
    }
    for (size_t i = 0; i < trace->queue_count; i++) {
        several |= trace->queues[i].tenant != trace->queues[0].tenant;
        has_class |= trace->queues[i].class_min != 0;
        has_two_runs |= trace->queues[i].run && trace->queues[i].class_run;
    }
    if (has_class)
        notice(
            "a live replay cannot honour a class's minimum; use --simulate, or give queues a min");
    if (several)
        notice("a live replay runs as one tenant: each tenant of the trace gets its own worker, "
               "but not its own share");
    if (has_two_runs)
        notice(
            "a live replay cannot honour the class_run of a queue that has a run; use --simulate");
    return 0;
}
