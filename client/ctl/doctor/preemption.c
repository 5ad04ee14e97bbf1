/*
 * The check that urgent work preempts a running kernel of another context.
 *
 * The lower queue gets an isolated worker, because any higher queue in its context would deny that
 * context the short slice. The urgent queue uses the tenant's shared worker, which the earlier
 * checks have already started.
 */
#include "client/ctl/doctor/probe.h"
#include "client/ctl/query.h"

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

/* One of the two contexts. */
struct probe_queue {
    struct probe *probe;
    gpuarb_queue queue; /* its id is 0 until it is open */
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

/* Copies what status says about the device and both queues. Returns false after any error. */
static bool read_slices(struct preemption_evidence *evidence, struct probe_queue urgent,
                        struct probe_queue lower)
{
    struct probe *probe = urgent.probe;
    struct arena arena = { 0 };
    const Gpuarb__Status *status;
    int r;

    if (probe->error || lower.probe->error)
        return false;
    r = query_status(probe->socket, &arena, &status, &probe->why);
    if (r < 0) {
        probe->error = r;
    } else {
        for (size_t i = 0; i < status->n_devices; i++)
            if (status->devices[i]->index == probe->index)
                reason_set(&evidence->disabled, "%s", status->devices[i]->no_preemption);
        evidence->urgent = slice_of(status, urgent.queue);
        evidence->lower = slice_of(status, lower.queue);
    }
    arena_free(&arena);
    return r >= 0;
}

/*
 * The empty jobs make both workers create their streams before anything is timed. They also keep
 * the device in use, without which gpuarbd would not notice that an unmanaged process has ended.
 */
static bool await_short_slice(struct preemption_evidence *evidence, struct probe_queue urgent,
                              struct probe_queue lower)
{
    const int64_t deadline_ns = clock_now() + SLICE_TIMEOUT_NS;

    do {
        sleep_until(clock_now() + SLICE_POLL_NS);
        probe_run(urgent.probe, urgent.queue, &probe_noop, 1);
        probe_run(lower.probe, lower.queue, &probe_noop, 1);
        if (!read_slices(evidence, urgent, lower))
            return false;
    } while (!evidence->lower.preemptible && clock_now() < deadline_ns);
    return evidence->lower.preemptible;
}

/*
 * Each block lasts as long as the whole kernel, so an urgent job cannot get in between blocks.
 * While the kernel runs, neither worker is asked for anything that would wait for it.
 */
static void time_urgent_jobs(struct preemption_evidence *evidence, struct probe_queue urgent,
                             struct probe_queue lower)
{
    gpuarb_job kernel = probe_start_long_kernel(
        lower.probe, lower.queue, BLOCKS_PER_CU * lower.probe->device.cus, LONG_KERNEL_NS);
    struct span kernel_span;

    for (size_t i = 0; i < PREEMPTION_TRIALS; i++) {
        sleep_until(clock_now() + PAUSE_NS);
        evidence->trials[i] = probe_run_urgent(urgent.probe, urgent.queue, &probe_noop);
    }
    kernel_span = probe_span(probe_wait(lower.probe, kernel));
    for (size_t i = 0; i < PREEMPTION_TRIALS; i++)
        evidence->trials[i].lower = kernel_span;
}

static void measure(struct preemption_evidence *evidence, struct probe_queue urgent,
                    struct probe_queue lower)
{
    const struct probe *shared = urgent.probe;

    if (!read_slices(evidence, urgent, lower) || *evidence->disabled.text)
        return;
    urgent.queue = probe_open_queue(urgent.probe, 0, NULL);
    if (!read_slices(evidence, urgent, lower) || !*evidence->urgent.reason.text)
        return;

    probe_connect(lower.probe, shared->socket, shared->index, GPUARB_ISOLATED);
    lower.queue = probe_open_queue(lower.probe, LOW_PRIORITY, NULL);
    if (lower.probe->error) {
        /* A quota may forbid a second worker, and that is no fault of the device. */
        evidence->no_second_worker = lower.probe->why;
        lower.probe->error = 0;
    } else if (await_short_slice(evidence, urgent, lower)) {
        time_urgent_jobs(evidence, urgent, lower);
        read_slices(evidence, urgent, lower); /* gpuarbd may have changed a slice meanwhile */
    }
}

struct finding doctor_check_preemption(struct probe *probe)
{
    struct preemption_evidence evidence = { 0 };
    struct probe isolated = { 0 };

    measure(&evidence, (struct probe_queue){ .probe = probe },
            (struct probe_queue){ .probe = &isolated });
    gpuarb_disconnect(isolated.client);
    if (isolated.error && !probe->error) {
        probe->error = isolated.error;
        probe->why = isolated.why;
    }
    return evaluate_preemption(&evidence);
}
