/*
 * The check that urgent work preempts a running kernel of another context.
 *
 * The lower queue gets an isolated worker, because any higher queue in its context would deny that
 * context the short slice. The urgent queue uses this process's usual worker, which the earlier
 * checks have already started.
 */
#include "client/ctl/doctor/probe.h"
#include "client/status/query.h"

#define SLICE_TIMEOUT_NS (3 * SEC)
#define SLICE_POLL_NS (20 * MSEC)

/*
 * The pause before each urgent job. It is long enough for the GPU to return to the lower context,
 * and short enough that most of a default slice would still be left for the job to wait out.
 */
#define PAUSE_NS (500 * USEC)

enum {
    BLOCKS_PER_CU = 8, /* 2,048 threads, which is the most that any NVIDIA CU holds at once */
};

struct preemption_check {
    struct probe *shared, isolated;
    gpuarb_queue urgent, lower; /* on shared and isolated; an id is 0 until the queue is opened */
    struct preemption_evidence evidence;
};

static struct doctor_slice slice_of(const Gpuarb__Status *status, gpuarb_queue queue)
{
    struct doctor_slice state = { 0 };

    for (size_t i = 0; i < status->n_queues; i++) {
        const Gpuarb__QueueStatus *listed = status->queues[i];

        if (listed->granted && listed->granted->queue == queue.id) {
            state.slice_ns = listed->time_slice_ns;
            state.settable = listed->time_slice_settable;
            state.preemptible = listed->preemptible;
            reason_set(&state.reason, "%s", listed->time_slice_reason);
        }
    }
    return state;
}

/* Copies what the daemon reports of the device and both queues. Returns false after an error. */
static bool read_slices(struct preemption_check *check)
{
    struct probe *probe = check->shared;
    struct arena arena = { 0 };
    const Gpuarb__Status *status;
    int r;

    if (probe->error || check->isolated.error)
        return false;
    r = query_status(probe->socket, &arena, &status, &probe->why);
    if (r < 0) {
        probe->error = r;
    } else {
        for (size_t i = 0; i < status->n_devices; i++)
            if (status->devices[i]->index == probe->index)
                reason_set(&check->evidence.disabled, "%s", status->devices[i]->no_preemption);
        check->evidence.urgent = slice_of(status, check->urgent);
        check->evidence.lower = slice_of(status, check->lower);
    }
    arena_free(&arena);
    return r >= 0;
}

/*
 * Waits until the lower context has a short time slice. The empty jobs make both workers create
 * their streams before anything is timed. They also keep the device in use, without which gpuarbd
 * would not notice that an unmanaged process has ended.
 */
static bool await_short_slice(struct preemption_check *check)
{
    const int64_t deadline_ns = clock_now() + SLICE_TIMEOUT_NS;

    do {
        sleep_until(clock_now() + SLICE_POLL_NS);
        probe_run(check->shared, check->urgent, &probe_noop, 1);
        probe_run(&check->isolated, check->lower, &probe_noop, 1);
        if (!read_slices(check))
            return false;
    } while (!check->evidence.lower.preemptible && clock_now() < deadline_ns);
    return check->evidence.lower.preemptible;
}

/*
 * Each block lasts as long as the whole kernel, so an urgent job cannot get in between blocks.
 * While the kernel runs, neither worker gets a request that would wait for the kernel.
 */
static void time_urgent_jobs(struct preemption_check *check)
{
    gpuarb_job kernel = probe_start_long_kernel(
        &check->isolated, check->lower, BLOCKS_PER_CU * check->isolated.device.cus, LONG_KERNEL_NS);
    struct span kernel_span;

    for (size_t i = 0; i < PREEMPTION_TRIALS; i++) {
        sleep_until(clock_now() + PAUSE_NS);
        check->evidence.trials[i] = probe_run_urgent(check->shared, check->urgent, &probe_noop);
    }
    kernel_span = probe_span(probe_wait(&check->isolated, kernel));
    for (size_t i = 0; i < PREEMPTION_TRIALS; i++)
        check->evidence.trials[i].lower = kernel_span;
}

static void measure(struct preemption_check *check)
{
    if (!read_slices(check) || *check->evidence.disabled.text)
        return;
    check->urgent = probe_open_queue(check->shared, 0, NULL);
    if (!read_slices(check) || !*check->evidence.urgent.reason.text)
        return;

    probe_connect(&check->isolated, check->shared->socket, check->shared->index, GPUARB_ISOLATED);
    check->lower = probe_open_queue(&check->isolated, LOW_PRIORITY, NULL);
    if (check->isolated.error) {
        /* A quota may forbid a second worker, and that is no fault of the device. */
        check->evidence.no_second_worker = check->isolated.why;
        check->isolated.error = 0;
    } else if (await_short_slice(check)) {
        time_urgent_jobs(check);
        read_slices(check); /* gpuarbd may have changed a slice meanwhile */
    }
}

struct finding doctor_check_preemption(struct probe *probe)
{
    struct preemption_check check = { .shared = probe };

    measure(&check);
    gpuarb_disconnect(check.isolated.client);
    if (check.isolated.error && !probe->error) {
        probe->error = check.isolated.error;
        probe->why = check.isolated.why;
    }
    return evaluate_preemption(&check.evidence);
}
