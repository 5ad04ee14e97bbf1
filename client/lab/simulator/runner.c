#include "client/lab/simulator/runner.h"

#include <stdlib.h>

#include "base/hash.h"

static struct sim_job *job_of(const struct paced_job *paced)
{
    return container_of(paced, struct sim_job, paced);
}

static struct sim_runner *runner_of(const struct paced_job *paced)
{
    return container_of(paced->launcher, struct sim_runner, launcher);
}

static struct sim_stream *on_gpu(struct paced_stream *stream)
{
    return &container_of(stream, struct sim_paced_stream, paced)->on_gpu;
}

static int64_t read_clock(const struct launcher *launcher)
{
    return *container_of(launcher, struct sim_runner, launcher)->now;
}

static bool is_gated(const struct paced_job *paced)
{
    return job_of(paced)->scheduled.queue->own_context;
}

/* A worker measures and paces every launch. The gate does so only under some grants. */
static bool is_paced(const struct paced_job *paced, const struct grant *grant)
{
    return !is_gated(paced) || pacer_gate_paces(grant);
}

/* All contexts share one table of costs, so the key includes the context. */
static struct work_key key_of(const struct sim_job *job, const struct trace_step *steps,
                              size_t count)
{
    uint64_t seed = hash_mix(0, job->streams->context->id);

    return (struct work_key){ .shape = hash_bytes(seed, steps, count * sizeof(*steps)) };
}

static enum step_division division_of(const struct paced_job *paced, const struct trace_step *step)
{
    /* The gate cannot slice a kernel. It divides a transfer only if the hardware cannot preempt. */
    if (is_gated(paced))
        return is_transfer(step) && pacer_gate_paces(&paced->grant) && !paced->grant.preemptible
                   ? DIVIDE_BY_COST
                   : DIVIDE_NEVER;
    if (step->kind != TRACE_KERNEL)
        return DIVIDE_BY_SIZE;
    return step->sliceable ? DIVIDE_BY_COST : DIVIDE_NEVER;
}

static struct step_traits work_out_traits(const struct paced_job *paced, size_t index)
{
    const struct machine *machine = runner_of(paced)->gpu.machine;
    const struct trace_step *step = &job_of(paced)->series->steps[index];
    struct step_traits traits = {
        .key = paced->step_count == 1 ? paced->graph_key : key_of(job_of(paced), step, 1),
        .division = division_of(paced, step),
        .size = (uint64_t)machine_extent(machine, step).count,
        .unit = (uint64_t)machine->copy_piece_bytes,
        .repeats = step->count - 1,
    };

    if (is_transfer(step)) {
        traits.use = step->kind == TRACE_UPLOAD ? STREAM_UPLOAD : STREAM_DOWNLOAD;
        traits.unit = TRANSFER_PIECE_BYTES;
    } else if (step->kind == TRACE_KERNEL) {
        traits.unit = (uint64_t)paced->cu_count * BLOCKS_PER_CU;
    }
    return traits;
}

/* A step is described again at every poll, until it can be launched. */
static struct step_traits describe_step(const struct paced_job *paced, size_t index)
{
    struct sim_job *job = job_of(paced);

    if (job->described_step != index)
        job->traits = work_out_traits(paced, index);
    job->described_step = index;
    return job->traits;
}

static const struct trace_step *next_step(const struct paced_job *paced)
{
    return &job_of(paced)->series->steps[paced->next_step];
}

static struct step_extent extent_of(const struct piece *piece)
{
    return (struct step_extent){ (int64_t)piece->offset, (int64_t)piece->size };
}

/* The ideal machine knows every cost. A gate that is not pacing knows none. */
static int64_t assumed_cost(const struct paced_job *paced, const struct piece *piece)
{
    const struct machine *machine = runner_of(paced)->gpu.machine;

    if (!machine->ideal)
        return UNMEASURED;
    return MAX(machine_duration(machine, next_step(paced), extent_of(piece), paced->cu_count), 1);
}

static struct sim_paced_stream *lend_stream(struct sim_runner *runner, struct sim_context *context,
                                            enum stream_use use)
{
    struct sim_paced_stream *stream =
        list_pop(&runner->spare_streams, struct sim_paced_stream, paced.in_launcher);

    if (!stream)
        stream = calloc(1, sizeof(*stream));
    runner->lacks_memory |= !stream;
    if (!stream)
        return NULL;
    list_append(&runner->launcher.idle, &stream->paced.in_launcher);
    stream->paced.pass = 0;
    stream->on_gpu.context = &context->on_gpu;
    stream->on_gpu.transfer = use != STREAM_COMPUTE;
    stream->on_gpu.launches = stream->launches;
    stream->on_gpu.depth = ARRAY_SIZE(stream->launches);
    return stream;
}

void sim_runner_take_streams_back(struct sim_runner *runner, struct sim_streams *streams)
{
    for (enum stream_use use = 0; use < STREAM_USES; use++) {
        if (streams->by_use[use])
            list_move_to_end(&runner->spare_streams, &streams->by_use[use]->paced.in_launcher);
        streams->by_use[use] = NULL;
    }
}

static int find_stream(struct paced_job *paced, enum stream_use use, struct paced_stream **stream)
{
    struct sim_streams *streams = job_of(paced)->streams;

    if (!streams->by_use[use])
        streams->by_use[use] = lend_stream(runner_of(paced), streams->context, use);
    if (!streams->by_use[use])
        return -ENOMEM;
    *stream = &streams->by_use[use]->paced;
    return 0;
}

/* Returns true if the instant is in the future, and then asks to be woken at that instant. */
static inline bool wake_at(struct sim_runner *runner, int64_t instant)
{
    if (instant > *runner->now)
        runner->wake_ns = MIN(runner->wake_ns, instant);
    return instant > *runner->now;
}

static bool has_cus_of(const struct sim_stream *stream, const struct paced_job *paced)
{
    return stream->cu_count == paced->cu_count &&
           (paced->cu_count == runner_of(paced)->gpu.machine->cus.count ||
            cu_set_equal(&stream->cus, &paced->grant.cus));
}

/* An idle stream takes on the job's level and CUs. A busy stream must have them already. */
static bool take_turn(struct paced_job *paced, struct paced_stream *paced_stream)
{
    struct sim_runner *runner = runner_of(paced);
    struct sim_job *job = job_of(paced);
    struct sim_stream *stream = on_gpu(paced_stream);

    if (paced_stream->pacer.count == 0) {
        /* A gated program's recorded kernel times and gaps already cover the whole job. */
        stream->gap_ns = is_gated(paced) ? 0 : runner->gpu.machine->gap_ns;
        stream->level = paced->grant.level;
        stream->cus = paced->grant.cus;
        stream->cu_count = paced->cu_count;
    } else if (runner->gpu.machine->ideal || stream->level != paced->grant.level ||
               !has_cus_of(stream, paced)) {
        return false;
    }
    return !wake_at(runner, MAX(job->heard_ns, job->streams->context->busy_until_ns));
}

static bool pacer_admits_now(struct paced_job *paced, const struct pacer *pacer,
                             const struct grant *grant, int64_t cost_ns)
{
    struct sim_runner *runner = runner_of(paced);
    int64_t drains_ns = pacer->first_began_ns + pacer->total_ns;

    if (pacer_admits(pacer, grant, cost_ns, !paced->started, *runner->now))
        return true;

    /* A real runner polls. This one wakes at the instants when the pacer's answer can change. */
    if (pacer->count && grant->allowance_ns > cost_ns)
        wake_at(runner, drains_ns - (grant->allowance_ns - cost_ns));
    if (pacer->count == 1)
        wake_at(runner, drains_ns - LAUNCH_LEAD_NS);
    if (pacer->count && grant->outranked_in_worker)
        wake_at(runner, drains_ns - SHORT_LEAD_NS);
    return false;
}

static bool gate_admits(struct paced_job *paced, const struct pacer *pacer, int64_t cost_ns)
{
    struct grant grant = paced->grant;

    if (!pacer_gate_paces(&grant))
        return pacer->count < PACER_DEPTH;
    runner_of(paced)->has_news = true; /* this allowance changes as time passes */
    grant.allowance_ns =
        pacer_gate_allowance(&grant, cost_ns + GATE_LEAST_LEAD_NS, *runner_of(paced)->now);
    return pacer_admits_now(paced, pacer, &grant, cost_ns);
}

static bool admits(struct paced_job *paced, struct paced_stream *stream, const struct piece *piece)
{
    const struct sim_gpu *gpu = &runner_of(paced)->gpu;

    if (gpu->machine->ideal && gpu_is_taken(gpu, next_step(paced), &paced->grant.cus))
        return false;
    return is_gated(paced) ? gate_admits(paced, &stream->pacer, piece->cost_ns)
                           : pacer_admits_now(paced, &stream->pacer, &paced->grant, piece->cost_ns);
}

/* A gated program with gaps is bound by its launches, and makes them at its recorded rate. */
static int64_t host_time(const struct paced_job *paced)
{
    const struct trace_step *step = next_step(paced);
    int64_t launch_ns = runner_of(paced)->gpu.machine->launch_cpu_ns;

    if (!is_gated(paced) || !step->gap_ns || step->kind != TRACE_KERNEL)
        return launch_ns;
    return MAX(launch_ns, step->amount + step->gap_ns);
}

static int submit(struct paced_job *paced, struct paced_stream *stream, const struct piece *piece,
                  const struct pending_piece *pending)
{
    struct sim_runner *runner = runner_of(paced);
    struct sim_job *job = job_of(paced);
    struct sim_launch launch = {
        .step = next_step(paced),
        .graph_steps = piece->is_graph ? paced->step_count : 0,
        .extent = extent_of(piece),
        .timed_ends = pending->times_start + pending->times_end,
    };

    gpu_submit(&runner->gpu, on_gpu(stream), &launch, *runner->now);
    job->streams->context->busy_until_ns = time_after(*runner->now, host_time(paced));
    if (!paced->started)
        arbiter_started(&job->scheduled);

    /* Without arbitration, the queues stand for separate programs, which take turns to launch. */
    if (runner->launcher.ignores_rank && !paced->out_of_order)
        list_move_to_end(&runner->launcher.granted, &paced->in_granted);
    return 0;
}

/* The launch of the stream's oldest pending piece; NULL if the GPU has finished no such piece. */
static inline const struct sim_launch *oldest_if_finished(struct paced_stream *paced)
{
    struct sim_stream *stream = on_gpu(paced);
    uint64_t oldest = stream->submitted - paced->pacer.count;

    return oldest == stream->finished ? NULL : sim_stream_launch(stream, oldest);
}

static bool poll_stream(struct paced_stream *stream, struct span *span)
{
    struct sim_runner *runner = runner_of(paced_stream_job(stream));
    const struct sim_launch *launch = oldest_if_finished(stream);

    if (!launch || launch->end_ns + runner->gpu.machine->notice_ns > *runner->now)
        return false;
    runner->has_news = true;
    *span = (struct span){ launch->start_ns, launch->end_ns };
    return true;
}

static void report_usage(struct paced_job *paced)
{
    arbiter_used(&job_of(paced)->scheduled, &paced->usage);
}

static void end_job(struct paced_job *paced)
{
    struct arbiter_job *job = &job_of(paced)->scheduled;
    enum outcome outcome = paced->span.end_ns > job->deadline_ns ? OUTCOME_LATE : OUTCOME_OK;

    list_remove(&job_of(paced)->in_unheard);

    /* The job lives until the arbiter's ACTION_END, and a recall before that ends it again. */
    report_usage(paced);
    paced->usage = (struct usage){ 0 };
    if (!paced->stopped && !job->outcome)
        arbiter_completed(job, paced->span.start_ns, paced->span.end_ns);
    arbiter_finish(job, paced->stopped ? paced->stopped : outcome);
}

static const struct launcher_ops sim_ops = {
    .now = read_clock,
    .describe_step = describe_step,
    .assumed_cost = assumed_cost,
    .find_stream = find_stream,
    .take_turn = take_turn,
    .admits = admits,
    .submit = submit,
    .poll = poll_stream,
    .report = report_usage,
    .ended = end_job,
};

void sim_runner_init(struct sim_runner *runner, const struct machine *machine,
                     const struct policy *policy, const int64_t *now)
{
    gpu_init(&runner->gpu, machine);
    launcher_init(&runner->launcher, &sim_ops);
    runner->launcher.ignores_rank = policy->enforcement == ENFORCE_NOTHING;
    runner->now = now;
    runner->polls_all_streams = policy->reports_use || !runner->launcher.ignores_rank;
    list_init(&runner->preloading);
    list_init(&runner->spare_streams);
    list_init(&runner->unheard_holds);
}

void sim_runner_clear(struct sim_runner *runner)
{
    list_splice(&runner->spare_streams, &runner->launcher.busy);
    list_splice(&runner->spare_streams, &runner->launcher.idle);
    list_for_each_safe (stream, &runner->spare_streams, struct sim_paced_stream, paced.in_launcher)
        free(stream);
}

void sim_streams_init(struct sim_streams *streams, struct sim_context *context)
{
    streams->context = context;
    list_init(&streams->chain.jobs);
}

/* A queue's jobs usually come from one series, and so have the same key. */
static struct work_key graph_key_of(const struct sim_job *job)
{
    struct sim_streams *streams = job->streams;

    if (streams->last_series != job->series)
        streams->last_key = key_of(job, job->series->steps, job->series->step_count);
    streams->last_series = job->series;
    return streams->last_key;
}

void sim_runner_add(struct sim_runner *runner, struct sim_job *job)
{
    const struct arbiter_queue *queue = job->scheduled.queue;
    const struct trace_series *series = job->series;

    runner->release_heard_ns = job->heard_ns;
    list_init(&job->in_unheard);
    list_init(&job->own_chain.jobs);
    job->paced = (struct paced_job){
        .id = job->scheduled.id,
        .chain = queue->contract.out_of_order ? &job->own_chain : &job->streams->chain,
        .step_count = series->step_count,
        .out_of_order = queue->contract.out_of_order,
        .start_by_ns = queue->contract.skip_late ? job->scheduled.deadline_ns : NEVER,
        .timing = queue->own_context ? TIMING_NONE : TIMING_JOB,
        .allows_graph = !queue->own_context && !runner->gpu.machine->ideal,
        .graph_key = graph_key_of(job),
    };
    for (size_t i = 0; i < series->step_count; i++)
        job->paced.transfer_count += is_transfer(&series->steps[i]);
    launcher_add(&runner->launcher, &job->paced);
}

static void apply_grant(struct sim_job *job, const struct grant *grant)
{
    struct paced_job *paced = &job->paced;

    list_remove(&job->in_unheard);
    paced->unmeasured = runner_of(paced)->gpu.machine->ideal || !is_paced(paced, grant);
    job->described_step = SIZE_MAX;
    runner_of(paced)->has_news = true;
    launcher_set_grant(paced, grant);
}

/*
 * The simulated arbiter decides at the instant of a release. A real hold reaches the runner no
 * sooner than the job that caused it, and the held job goes on launching until then.
 */
void sim_runner_grant(struct sim_job *job)
{
    struct sim_runner *runner = runner_of(&job->paced);
    const struct grant *grant = &job->scheduled.grant;

    if (grant->go || !job->paced.grant.go || !job->paced.started ||
        *runner->now >= runner->release_heard_ns) {
        apply_grant(job, grant);
        return;
    }
    if (list_empty(&runner->unheard_holds))
        runner->holds_heard_ns = runner->release_heard_ns;
    list_move_to_end(&runner->unheard_holds, &job->in_unheard);
}

static void hear_holds(struct sim_runner *runner)
{
    struct sim_job *job;

    while ((job = list_first(&runner->unheard_holds, struct sim_job, in_unheard)) &&
           *runner->now >= runner->holds_heard_ns)
        apply_grant(job, &job->scheduled.grant);
}

/* The pregrant covers the first launch. The job then waits for a grant from the arbiter. */
void sim_runner_start_pregranted(struct sim_job *job, const struct grant *pregrant)
{
    struct sim_runner *runner = runner_of(&job->paced);
    struct grant wait = *pregrant;

    job->heard_ns = *runner->now;
    apply_grant(job, pregrant);
    arbiter_start_pregranted(&job->scheduled, *runner->now, *runner->now);
    runner->launcher.pass++;
    launcher_advance(&job->paced);
    wait.go = wait.preemptible = false; /* no rival caused this hold, so it preempts nothing */
    apply_grant(job, &wait);
}

void sim_runner_configure(struct sim_runner *runner, struct sim_context *context)
{
    const struct context_settings *wanted = &context->scheduled.wanted;

    if (context->on_gpu.slice_ns != wanted->slice_ns) {
        context->on_gpu.slice_ns = wanted->slice_ns;
        arbiter_slice_applied(&context->scheduled, true, wanted->slice_ns);
    }
    list_remove(&context->in_preloading);
    if (wanted->preload_ns > *runner->now)
        list_append(&runner->preloading, &context->in_preloading);
}

void sim_runner_recall(struct sim_job *job, enum outcome outcome)
{
    runner_of(&job->paced)->has_news = true;
    launcher_recall(&job->paced, outcome);
}

void sim_runner_abort(struct sim_job *job)
{
    list_for_each (other, &job->scheduled.queue->jobs, struct sim_job, scheduled.in_queue) {
        struct paced_job *paced = &other->paced;

        if (!paced->in_flight)
            continue;
        paced->stopped = OUTCOME_FAILED;
        paced->preemptions++; /* so that no cost is learned from the aborted pieces */
        list_remove(&paced->in_granted);
        gpu_abort(&runner_of(paced)->gpu, on_gpu(paced->chain->stream),
                  read_clock(paced->launcher));
    }
    sim_runner_recall(job, OUTCOME_FAILED);
}

/* A stream on which nothing has ended need be polled only if its job's use must be reported. */
void sim_runner_collect(struct sim_runner *runner)
{
    hear_holds(runner);
    gpu_retire(&runner->gpu, *runner->now);
    if (runner->polls_all_streams)
        launcher_collect(&runner->launcher);
    list_for_each_safe (stream, &runner->gpu.finished, struct sim_paced_stream,
                        on_gpu.in_finished) {
        if (!runner->polls_all_streams)
            launcher_collect_from(&runner->launcher, &stream->paced);
        if (!oldest_if_finished(&stream->paced))
            gpu_forget_finished(&stream->on_gpu);
    }
}

static void preload_contexts(struct sim_runner *runner)
{
    list_for_each_safe (context, &runner->preloading, struct sim_context, in_preloading) {
        if (context->scheduled.wanted.preload_ns > *runner->now)
            continue;
        list_remove(&context->in_preloading);
        gpu_preload(&runner->gpu, &context->on_gpu, *runner->now);
    }
}

bool sim_runner_launch(struct sim_runner *runner)
{
    /* Without arbitration, a launch that takes time changes nothing for other queues' jobs. */
    bool launches_many = runner->launcher.ignores_rank && !runner->gpu.machine->ideal, any = false;

    preload_contexts(runner);
    runner->launcher.pass++;
    runner->wake_ns = NEVER;
    runner->has_news = runner->gpu.machine->ideal; /* that machine's runner sees the GPU itself */
    list_for_each_safe (job, &runner->launcher.granted, struct paced_job, in_granted) {
        any |= launcher_advance(job);
        if (any && !launches_many)
            break;
    }
    runner->has_news |= any;
    return any;
}

int64_t sim_runner_next_poll(struct sim_runner *runner)
{
    int64_t poll_ns = runner->wake_ns;

    if (!list_empty(&runner->unheard_holds))
        poll_ns = MIN(poll_ns, runner->holds_heard_ns);
    list_for_each (stream, &runner->gpu.finished, struct sim_paced_stream, on_gpu.in_finished) {
        const struct sim_launch *launch = oldest_if_finished(&stream->paced);

        if (launch)
            poll_ns = MIN(poll_ns, launch->end_ns + runner->gpu.machine->notice_ns);
    }
    list_for_each (context, &runner->preloading, struct sim_context, in_preloading)
        poll_ns = MIN(poll_ns, context->scheduled.wanted.preload_ns);
    return poll_ns;
}
