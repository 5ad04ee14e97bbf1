#include "tests/simulator/rig.h"

#include <stdlib.h>

#define HEADER "{'type':'header','format':'gpuarb-trace','version':1}\n"

struct busy_span {
    size_t queue, job;
    int64_t from_ns, until_ns;
};

static struct {
    char *text;
    struct replay_plan plan;
    struct run run;
    struct cu_set *cus; /* the CUs that each queue has used */
    int64_t *billed_ns; /* the time billed to each queue */
    struct busy_span *spans;
    size_t span_count, span_room;
    bool used_short_slice;
} last;

static void *allocate(size_t count, size_t size)
{
    void *memory = calloc(count + 1, size);

    if (!memory)
        fail_msg("out of memory");
    return memory;
}

int forget_play(void **state)
{
    (void)state;
    run_destroy(&last.run);
    free(last.cus);
    free(last.billed_ns);
    free(last.spans);
    free(last.text);
    plan_free(&last.plan);
    memset(&last, 0, sizeof(last));
    return 0;
}

static void load(const char *lines)
{
    const struct trace *trace = &last.plan.trace;
    struct reason why;
    FILE *file;

    forget_play(NULL);
    assert_true(asprintf(&last.text, HEADER "%s", lines) > 0);
    for (char *quote = last.text; (quote = strchr(quote, '\''));)
        *quote = '"';
    file = fmemopen(last.text, strlen(last.text), "r");
    assert_non_null(file);
    if (trace_read(&last.plan.trace, file, "trace", &why) < 0 ||
        plan_list_jobs(&last.plan, &why) < 0)
        fail_msg("%s", why.text);
    fclose(file);
    last.plan.max_waiting = UINT64_MAX;
    last.cus = allocate(trace->queue_count, sizeof(*last.cus));
    last.billed_ns = allocate(trace->queue_count, sizeof(*last.billed_ns));
    assert_int_equal(run_create(&last.run, &last.plan, &why), 0);
}

void print_trace(void)
{
    fputs(last.text, stderr);
}

static const struct sim_job *job_on(const struct sim_stream *stream)
{
    const struct paced_stream *paced =
        &container_of(stream, struct sim_paced_stream, on_gpu)->paced;

    return container_of(paced->pending[stream->finished % PACER_DEPTH].job, struct sim_job, paced);
}

static void add_span(struct busy_span span)
{
    struct busy_span *latest = last.span_count ? &last.spans[last.span_count - 1] : NULL;

    if (latest && latest->queue == span.queue && latest->job == span.job &&
        latest->until_ns == span.from_ns) {
        latest->until_ns = span.until_ns;
        return;
    }
    if (last.span_count == last.span_room) {
        last.span_room = 2 * last.span_room + 64;
        last.spans = reallocarray(last.spans, last.span_room, sizeof(span));
    }
    if (!last.spans)
        fail_msg("out of memory");
    last.spans[last.span_count++] = span;
}

static void record(struct simulation *sim)
{
    list_for_each (stream, &sim->runner.gpu.streams, struct sim_stream, in_gpu) {
        const struct sim_job *job;
        size_t queue;

        if (stream == &stream->context->markers)
            continue;
        job = job_on(stream);
        queue = (size_t)(container_of(job->streams, struct simulated_queue, streams) - sim->queues);
        cu_set_join(&last.cus[queue], &stream->cus);
        if (stream->running)
            add_span((struct busy_span){ queue, (size_t)(job->result - last.run.queues[queue].jobs),
                                         sim->now - SIMULATION_START_NS,
                                         sim->next_ns - SIMULATION_START_NS });
    }
}

/*
 * The device may be idle while a job waits only because of a cap, an imminent periodic release, or
 * the time that a launch or a hold takes.
 */
static void check_idleness(struct simulation *sim)
{
    if (!list_empty(&sim->runner.launcher.busy) || sim->runner.wake_ns != NEVER ||
        !list_empty(&sim->runner.unheard_holds))
        return;
    list_for_each (job, &sim->runner.launcher.granted, struct paced_job, in_granted)
        if (job->grant.gap.ends_ns != NEVER)
            return;
    for (const struct simulated_queue *queue = sim->queues;
         queue < sim->queues + sim->trace->queue_count; queue++)
        if (queue->waiting > 0 && arbiter_stop(&queue->scheduled, sim->now) != STOP_CAPPED)
            fail_play("the device is idle at %jd ns, while %s waits",
                      (intmax_t)(sim->now - SIMULATION_START_NS), queue->traced->name);
}

/* Two busy contexts with short time slices would spend most of their time on being restored. */
static void check_short_slices(struct simulation *sim)
{
    const struct gpu_context *working = NULL;

    list_for_each (stream, &sim->runner.gpu.streams, struct sim_stream, in_gpu) {
        if (!slice_is_short(stream->context->slice_ns))
            continue;
        if (working && working != stream->context)
            fail_play("two contexts with short slices have work at %jd ns",
                      (intmax_t)(sim->now - SIMULATION_START_NS));
        working = stream->context;
    }
    last.used_short_slice |= working != NULL;
}

/* A gated program cannot be moved off a partition, so it takes turns with the owner. */
static void check_partitions(struct simulation *sim)
{
    for (size_t owner = 0; owner < sim->trace->queue_count; owner++) {
        const struct arbiter_queue *queue = &sim->queues[owner].scheduled;

        for (size_t i = 0; queue->contract.exclusive && i < sim->trace->queue_count; i++)
            if (i != owner && !sim->queues[i].scheduled.own_context &&
                cu_set_intersects(&last.cus[i], &queue->cus))
                fail_play("%s is on the CUs of %s", sim->trace->queues[i].name, queue->name);
    }
}

static void check_receipts(const struct simulation *sim)
{
    for (const struct simulated_queue *queue = sim->queues;
         queue < sim->queues + sim->trace->queue_count; queue++) {
        assert_int_equal(queue->result->ended, queue->traced->job_count);
        for (size_t job = 0; job < queue->traced->job_count; job++)
            assert_in_range(queue->result->jobs[job].outcome, GPUARB_OK, GPUARB_FAILED);
    }
}

int try_play(struct sim_config config, const char *trace, struct reason *why)
{
    struct simulation *sim;
    int r;

    load(trace);
    r = simulation_new(&sim, &config, &last.plan, 0, &last.run, why);
    if (r < 0)
        return r;
    while ((r = simulation_step(sim, why)) > 0) {
        record(sim);
        check_idleness(sim);
        check_short_slices(sim);
    }
    if (r == 0)
        check_receipts(sim);
    if (policy_enforces_ranks(config.policy))
        check_partitions(sim);
    for (size_t i = 0; i < sim->trace->queue_count; i++)
        last.billed_ns[i] = sim->queues[i].scheduled.used_ns;
    simulation_free(sim);
    return r;
}

void play_on(const struct machine *machine, const struct policy *policy, const char *trace)
{
    struct sim_config config = sim_config_default(machine);
    struct reason why;

    config.policy = policy;
    if (try_play(config, trace, &why) < 0)
        fail_play("%s", why.text);
}

void play_without_preemption(const char *trace)
{
    struct sim_config config = sim_config_default(&hopper_machine);
    struct reason why;

    config.preemption = false;
    if (try_play(config, trace, &why) < 0)
        fail_play("%s", why.text);
}

const struct replay_plan *played_plan(void)
{
    return &last.plan;
}

bool used_a_short_slice(void)
{
    return last.used_short_slice;
}

static size_t index_of(const char *queue)
{
    for (size_t i = 0; i < last.plan.trace.queue_count; i++)
        if (strcmp(last.plan.trace.queues[i].name, queue) == 0)
            return i;
    fail_msg("no queue %s", queue);
}

const struct job_result *result_of(const char *queue, size_t job)
{
    return &last.run.queues[index_of(queue)].jobs[job];
}

int64_t latency_of(const char *queue, size_t job)
{
    return result_of(queue, job)->end_ns - result_of(queue, job)->release_ns;
}

uint64_t count_outcomes(const char *queue, enum gpuarb_outcome outcome)
{
    size_t index = index_of(queue);
    uint64_t count = 0;

    for (size_t job = 0; job < last.plan.trace.queues[index].job_count; job++)
        count += last.run.queues[index].jobs[job].outcome == outcome;
    return count;
}

int64_t time_of(const char *queue, int64_t from_ns, int64_t until_ns)
{
    size_t index = index_of(queue);
    int64_t total = 0;

    for (const struct busy_span *span = last.spans; span < last.spans + last.span_count; span++)
        if (span->queue == index)
            total += MAX(MIN(span->until_ns, until_ns) - MAX(span->from_ns, from_ns), 0);
    return total;
}

int64_t billed_to(const char *queue)
{
    return last.billed_ns[index_of(queue)];
}

struct cu_set cus_of(const char *queue)
{
    return last.cus[index_of(queue)];
}

static char cell(size_t queue, int64_t instant)
{
    for (const struct busy_span *span = last.spans; span < last.spans + last.span_count; span++)
        if (span->queue == queue && span->from_ns <= instant && instant < span->until_ns)
            return (char)('0' + span->job % 10);
    return '.';
}

void assert_timeline(const char *expected)
{
    int64_t end_ns = 0;
    char text[4096];
    FILE *out = fmemopen(text, sizeof(text), "w");

    assert_non_null(out);
    for (size_t i = 0; i < last.span_count; i++)
        end_ns = MAX(end_ns, last.spans[i].until_ns);
    for (size_t queue = 0; queue < last.plan.trace.queue_count; queue++) {
        fprintf(out, "%-8s", last.plan.trace.queues[queue].name);
        for (int64_t instant = MSEC / 2; instant < end_ns; instant += MSEC)
            fputc(cell(queue, instant), out);
        fputc('\n', out);
    }
    fclose(out);
    if (strcmp(text, expected) != 0)
        fail_msg("the timeline is\n%snot\n%s", text, expected);
}
