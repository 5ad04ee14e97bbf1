#include "client/lab/simulator/simulation.h"

#include <stdlib.h>
#include <string.h>

#include "base/spin.h"
#include "base/units.h"
#include "client/lab/playback/release_schedule.h"
#include "client/lab/simulator/runs.h"
#include "client/lab/simulator/tenants.h"
#include "core/arbiter/batch.h"

/* These keep every sum of times within 64 bits. */
#define KERNEL_MAX_NS (600 * SEC)
#define STEP_MAX_BYTES (INT64_C(1) << 40)
#define HORIZON_NS (INT64_C(1) << 61)

static bool due_before(const struct heap_node *left, const struct heap_node *right)
{
    const struct simulated_queue *a = container_of(left, struct simulated_queue, in_due);
    const struct simulated_queue *b = container_of(right, struct simulated_queue, in_due);

    return a->due_ns != b->due_ns ? a->due_ns < b->due_ns : a < b;
}

static size_t index_of(const struct simulation *sim, const struct simulated_queue *queue)
{
    return (size_t)(queue - sim->queues);
}

static void plan_release(struct simulation *sim, struct simulated_queue *queue)
{
    size_t next = queue->result->next;
    int64_t release_ns;

    if (heap_holds(&sim->due, &queue->in_due))
        return;
    release_ns = release_next(sim->plan, sim->run, index_of(sim, queue));
    sim->jobs_left -= queue->result->next - next;
    sim->news += queue->result->next - next;
    claims_give_back(&queue->claimant);
    if (release_ns == NEVER || queue->waiting == sim->max_waiting)
        return;
    queue->due_ns = time_after(SIMULATION_START_NS, release_ns);
    heap_push(&sim->due, &queue->in_due);
}

/* If jobs depend on jobs of other queues, any release or end may let any queue release a job. */
static inline void plan_linked_releases(struct simulation *sim)
{
    for (uint64_t seen = ~sim->news; sim->plan->linked && seen != sim->news;) {
        seen = sim->news;
        for (size_t i = 0; i < sim->trace->queue_count; i++)
            if (sim->queues[i].traced)
                plan_release(sim, &sim->queues[i]);
    }
}

static const char *device_of(const struct trace_queue *queue)
{
    return queue->device[0] ? queue->device : "0";
}

static struct sim_context *open_context(struct simulation *sim, size_t index)
{
    struct sim_context *context = &sim->contexts[index];

    if (context->id)
        return context;
    context->id = 1 + index;
    list_init(&context->in_preloading);
    arbiter_add_context(&sim->arbiter, &context->scheduled);
    arbiter_slice_applied(&context->scheduled, sim->arbiter.settings.has_time_slices, 0);
    return context;
}

/* The daemon of a recording may have had any default timeout, and its jobs have met that. */
static int apply_contract(void *context, const struct contract *terms, struct reason *why)
{
    struct simulated_queue *queue = context;
    struct simulation *sim = queue->simulation;
    struct contract contract = *terms;
    int r = sim_apply_run_terms(queue, &contract, why);

    if (r < 0)
        return r;
    if (!contract.timeout_ns && !queue->scheduled.own_context &&
        !plan_is_recorded(sim->plan, index_of(sim, queue)))
        contract.timeout_ns = sim->config.default_timeout_ns;
    why->text[0] = '\0';
    return queue->scheduled.arbiter
               ? arbiter_amend_queue(&queue->scheduled, &contract, why)
               : arbiter_open_queue(&sim->arbiter, &queue->scheduled, &contract, why);
}

static int open_queue(struct simulation *sim, size_t index, struct reason *why)
{
    struct simulated_queue *queue = &sim->queues[index];
    const struct trace_queue *traced = queue->traced;
    struct gpuarb_device *device = &queue->result->device;
    size_t context = sim->config.policy->isolates_clients ? index : sim->plan->contexts[index];
    int r;

    sim_streams_init(&queue->streams, open_context(sim, context));
    queue->scheduled = (struct arbiter_queue){
        .id = 1 + index,
        .context = &queue->streams.context->scheduled,
        .name = traced->name,
        .tenant = &sim->tenants[traced->tenant],
        .own_context = plan_is_gated(sim->plan, index) && !sim->config.machine->ideal,
    };
    queue->simulation = sim;
    queue->claimant = (struct claimant){ sim->plan, sim->run, index, apply_contract, queue };
    r = claims_open(&queue->claimant, why);
    if (r == 0)
        r = sim_join_class_run(queue, why);
    if (r == 0)
        r = sim_join_minimums(queue, why);
    if (r < 0) {
        plan_blame_queue(why, traced);
        return r;
    }

    memcpy(queue->result->granted.warning, why->text, sizeof(why->text));
    snprintf(device->name, sizeof(device->name), "%s", sim->config.machine->name);
    snprintf(device->backend, sizeof(device->backend), "simulator");
    device->cus = sim->config.machine->cus.count;
    sim->jobs_left += traced->job_count;
    plan_release(sim, queue);
    return 0;
}

static int open_queues(struct simulation *sim, const char *device, struct run *run,
                       struct reason *why)
{
    const struct trace *trace = sim->trace;
    int r = sim_init_tenants(sim, why);

    for (size_t i = 0; r == 0 && i < trace->queue_count; i++) {
        struct simulated_queue *queue = &sim->queues[i];

        if (strcmp(device_of(&trace->queues[i]), device) != 0)
            continue;
        queue->traced = &trace->queues[i];
        queue->result = &run->queues[i];
        r = open_queue(sim, i, why);
    }
    return r;
}

static int check_steps(const struct trace *trace, struct reason *why)
{
    for (const struct trace_series *series = trace->series;
         series < trace->series + trace->series_count; series++)
        for (const struct trace_step *step = series->steps;
             step < series->steps + series->step_count; step++)
            if (step->amount > (step->kind == TRACE_KERNEL ? KERNEL_MAX_NS : STEP_MAX_BYTES))
                return fail(why, -ERANGE, "queue \"%s\": a simulated step takes at most %s or %s",
                            trace->queues[series->queue].name, format_duration(KERNEL_MAX_NS).text,
                            format_bytes(STEP_MAX_BYTES).text);
    return 0;
}

static void set_up(struct simulation *sim, const struct sim_config *config,
                   const struct replay_plan *plan)
{
    const struct trace *trace = &plan->trace;
    const struct machine *machine = config->machine;
    const struct arbiter_settings settings = {
        .policy = config->policy,
        .cus = machine->cus,
        .priority_levels = machine->priority_levels,
        .contexts_overlap = !machine->time_slice_ns,
        .has_time_slices = machine->time_slice_ns,
        .max_blocking_ns = config->max_blocking_ns,
    };

    sim->config = *config;
    sim->plan = plan;
    sim->trace = trace;
    sim->max_waiting = plan_max_waiting(plan);
    sim->queues = calloc(trace->queue_count, sizeof(*sim->queues));
    sim->tenants = calloc(1 + trace->tenant_count, sizeof(*sim->tenants));
    sim->contexts = calloc(1 + trace->tenant_count + trace->queue_count, sizeof(*sim->contexts));
    sim->next_ns = SIMULATION_START_NS;
    sim->due.before = due_before;
    arbiter_init(&sim->arbiter, &settings);
    arbiter_allow_preemption(&sim->arbiter, config->preemption);
    arbiter_note_unmanaged(&sim->arbiter, false, 0);
    sim_runner_init(&sim->runner, machine, config->policy, &sim->now);
}

int simulation_new(struct simulation **simulation, const struct sim_config *config,
                   const struct replay_plan *plan, size_t queue, struct run *run,
                   struct reason *why)
{
    struct simulation *sim = calloc(1, sizeof(*sim));
    int r;

    if (!sim)
        return fail_no_memory(why);
    sim->run = run;
    set_up(sim, config, plan);
    r = sim->queues && sim->tenants && sim->contexts ? check_steps(&plan->trace, why)
                                                     : fail_no_memory(why);
    if (r == 0)
        r = open_queues(sim, device_of(&plan->trace.queues[queue]), run, why);
    if (r < 0)
        simulation_free(sim);
    else
        *simulation = sim;
    return r;
}

void simulation_free(struct simulation *sim)
{
    for (size_t i = 0; sim->queues && i < sim->trace->queue_count; i++)
        if (sim->queues[i].waiting)
            list_for_each_safe (job, &sim->queues[i].scheduled.jobs, struct sim_job,
                                scheduled.in_queue)
                free(job);
    free(sim->spare_job);
    sim_runner_clear(&sim->runner);
    free(sim->queues);
    sim_free_tenants(sim);
    sim_free_runs(sim);
    free(sim->contexts);
    free(sim);
}

static int set_terms(struct arbiter_job *job, const struct trace_terms *terms, int64_t deadline_ns,
                     struct reason *why)
{
    const struct cu_set *mask = terms->cu_mask;

    job->deadline_ns = deadline_ns ? SIMULATION_START_NS + deadline_ns : NEVER;
    job->has_priority = terms->has_priority;
    job->priority = (int32_t)terms->priority;
    job->has_cus = terms->cus || mask;
    return job->has_cus ? arbiter_place_job(job->queue, (uint32_t)terms->cus, mask, &job->cus, why)
                        : 0;
}

/* As in the daemon, a job gets the outcome of a prerequisite that has already failed to run. */
static void release_after(struct simulation *sim, struct sim_job *job,
                          const struct job_result *const *prerequisites, size_t count)
{
    enum outcome failed_dependency = OUTCOME_NONE;

    job->scheduled.after = job->edges;
    for (size_t i = 0; i < count; i++) {
        if (prerequisites[i]->outcome)
            failed_dependency = (enum outcome)prerequisites[i]->outcome;
        else
            job->edges[job->scheduled.after_count++] =
                (struct arbiter_edge){ .prerequisite =
                                           &prerequisites[i]->handle.simulated->scheduled };
    }
    arbiter_release(&job->scheduled, sim->now);
    if (failed_dependency) {
        job->scheduled.failed_prerequisite = job->scheduled.id;
        arbiter_finish(&job->scheduled, failed_dependency);
    }
}

/* When the runner will hear of a job released now. */
static int64_t heard_at(const struct simulation *sim, const struct simulated_queue *queue)
{
    const struct machine *machine = sim->config.machine;
    bool awake = queue->traced->contract.busy_poll || sim->now - sim->active_ns < SPIN_WINDOW_NS;
    bool cold = !queue->waiting && sim->now - queue->last_ended_ns >= CACHES_COOL_NS;

    return sim->now + (awake ? machine->wake_ns : machine->cold_wake_ns) +
           (cold ? machine->cold_cache_ns : 0);
}

/* A gated program needs no answer from the daemon to start a job that has its queue's terms. */
static bool find_pregrant(const struct simulation *sim, struct simulated_queue *queue,
                          const struct arbiter_job *job, struct grant *pregrant)
{
    if (!queue->scheduled.own_context || queue->waiting || job->has_priority || job->has_cus)
        return false;
    *pregrant = arbiter_pregrant(&queue->scheduled, sim->now);
    return pregrant->go;
}

/* A job is too large for malloc()'s fast path, so the last one to end is kept for the next. */
static struct sim_job *allocate_job(struct simulation *sim, size_t edge_count)
{
    struct sim_job *job = sim->spare_job;

    if (!job || edge_count)
        return malloc(sizeof(*job) + edge_count * sizeof(*job->edges));
    sim->spare_job = NULL;
    return job;
}

static int submit(struct simulation *sim, struct simulated_queue *queue,
                  const struct release *release, struct reason *why)
{
    struct job_result *result = release->result;
    const struct trace_series *series = result->series;
    size_t count = release->after_count;
    struct sim_job *job = allocate_job(sim, count);
    struct grant pregrant;
    bool pregranted;
    int r;

    if (!job)
        return fail_no_memory(why);
    *job = (struct sim_job){
        .scheduled = { .id = ++sim->last_id, .queue = &queue->scheduled, .release_ns = sim->now },
        .series = series,
        .result = result,
        .streams = &queue->streams,
        .heard_ns = heard_at(sim, queue),
    };
    job->scheduled.label = job->scheduled.id;
    r = set_terms(&job->scheduled, &series->terms,
                  trace_deadline(sim->trace, series, result->release_ns), why);
    if (r < 0 && plan_is_recorded(sim->plan, series->queue)) {
        job->scheduled.has_cus = false; /* its queue had other CUs when this job was recorded */
    } else if (r < 0) {
        free(job);
        return fail_in(why, r, "queue \"%s\": job %zu", queue->traced->name,
                       queue->result->released - 1);
    }
    sim_runner_add(&sim->runner, job);
    result->handle.simulated = job;
    result->submit_ns = sim->now - SIMULATION_START_NS;
    result->held_back = queue->due_ns < queue->full_until_ns;
    pregranted = count == 0 && find_pregrant(sim, queue, &job->scheduled, &pregrant);
    queue->waiting++;
    sim->news++;
    release_after(sim, job, release->after, count);
    if (pregranted)
        sim_runner_start_pregranted(job, &pregrant);
    return 0;
}

static int release(struct simulation *sim, struct simulated_queue *queue, struct reason *why)
{
    struct release release;
    int r = claims_take(&queue->claimant, why);

    if (r < 0) {
        plan_blame_queue(why, queue->traced);
        return r;
    }
    release_take(sim->plan, sim->run, index_of(sim, queue), &release);
    return submit(sim, queue, &release, why);
}

static int release_due(struct simulation *sim, struct reason *why)
{
    struct simulated_queue *queue;
    int r = 0;

    arbiter_begin_batch(&sim->arbiter);
    while (r == 0 && (queue = heap_first(&sim->due, struct simulated_queue, in_due)) &&
           queue->due_ns <= sim->now) {
        heap_remove(&sim->due, &queue->in_due);
        r = release(sim, queue, why);
        plan_release(sim, queue);
        plan_linked_releases(sim);
    }
    arbiter_end_batch(&sim->arbiter);
    return r;
}

static void conclude(struct simulation *sim, struct sim_job *job)
{
    struct simulated_queue *queue = container_of(job->streams, struct simulated_queue, streams);
    struct job_result *result = job->result;
    struct reason *failure = &queue->result->first_failure;

    result->outcome = (enum gpuarb_outcome)job->scheduled.outcome;
    result->started = job->paced.span.start_ns;
    result->grant_ns =
        job->scheduled.grant_ns ? job->scheduled.grant_ns - SIMULATION_START_NS : TRACE_UNKNOWN;
    result->start_ns = job->paced.span.start_ns - SIMULATION_START_NS;
    result->end_ns = (result->started ? job->paced.span.end_ns : sim->now) - SIMULATION_START_NS;
    result->held_ns = job->scheduled.held_ns;
    result->held_by = (uint32_t)job->scheduled.held_by;
    result->cus = job->paced.cu_count == sim->config.machine->cus.count
                      ? 0
                      : run_intern_cus(queue->result, &job->scheduled.grant.cus);
    if (job->scheduled.outcome == OUTCOME_FAILED && !job->scheduled.failed_prerequisite &&
        !failure->text[0])
        reason_set(failure, "job %td failed: it passed its timeout of %s",
                   result - queue->result->jobs,
                   format_duration(queue->scheduled.contract.timeout_ns).text);
    list_remove(&job->in_unheard);
    free(sim->spare_job);
    sim->spare_job = job;
    queue->last_ended_ns = sim->now;
    if (queue->waiting-- == sim->max_waiting)
        queue->full_until_ns = sim->now;
    if (!queue->waiting)
        sim_runner_take_streams_back(&sim->runner, &queue->streams);
    atomic_fetch_add_explicit(&queue->result->ended, 1, memory_order_relaxed);
    sim->jobs_left--;
    sim->news++;
    plan_release(sim, queue);
    plan_linked_releases(sim);
}

static void carry_out_actions(struct simulation *sim)
{
    struct arbiter_job *scheduled;
    enum action action;

    while ((scheduled = arbiter_next(&sim->arbiter, sim->now, &action))) {
        struct sim_job *job = container_of(scheduled, struct sim_job, scheduled);

        sim->active_ns = sim->now;
        switch (action) {
        case ACTION_END:
            conclude(sim, job);
            break;
        case ACTION_OVERDUE:
            sim_runner_abort(job);
            break;
        case ACTION_GRANT:
            sim_runner_grant(job);
            break;
        case ACTION_RECALL:
            sim_runner_recall(job, scheduled->recall);
            break;
        }
    }
}

/* Returns whether a context had new settings, which the arbiter may then have to act on. */
static bool configure_contexts(struct simulation *sim)
{
    struct arbiter_context *context;
    bool any = false;

    while ((context = arbiter_next_reconfigured(&sim->arbiter))) {
        sim_runner_configure(&sim->runner, container_of(context, struct sim_context, scheduled));
        any = true;
    }
    return any;
}

/*
 * Within an instant, the order is: ends of launches, releases, the arbiter's decisions, launches.
 */
int simulation_step(struct simulation *sim, struct reason *why)
{
    const struct simulated_queue *due;
    int64_t next;
    int r;

    if (sim->jobs_left == 0)
        return 0;
    if (sim->next_ns > HORIZON_NS)
        return fail(why, -EDEADLK, "%ju jobs never finish", (uintmax_t)sim->jobs_left);
    sim->now = MAX(sim->now, sim->next_ns);
    sim_runner_collect(&sim->runner);
    plan_linked_releases(sim);
    due = heap_first(&sim->due, struct simulated_queue, in_due);
    r = due && due->due_ns <= sim->now ? release_due(sim, why) : 0;
    if (r < 0)
        return r;
    do
        carry_out_actions(sim);
    while (configure_contexts(sim) ||
           (sim_runner_may_launch(&sim->runner) && sim_runner_launch(&sim->runner)));
    if (sim->runner.lacks_memory)
        return fail_no_memory(why);

    next = gpu_dispatch(&sim->runner.gpu, sim->now);
    next = MIN(next, sim_runner_next_poll(&sim->runner));
    due = heap_first(&sim->due, struct simulated_queue, in_due);
    sim->next_ns = MIN(MIN(next, sim->arbiter.wake_ns), due ? due->due_ns : NEVER);
    return 1;
}
