#include "client/lab/simulator/runner.h"

void sim_runner_init(struct sim_runner *runner, const struct machine *machine,
                     const struct policy *policy)
{
    gpu_init(&runner->gpu, machine);
    runner->takes_turns = policy->enforcement == ENFORCE_NOTHING;
    list_init(&runner->granted);
    list_init(&runner->busy);
    list_init(&runner->preloading);
}

static void report(struct task *task, bool drained)
{
    task->usage.drained = drained;
    task->owes_drained &= !drained;
    arbiter_used(&task->job, &task->usage);
    task->usage = (struct usage){ 0 };
}

static void settle(struct task *task)
{
    enum outcome outcome = task->end_ns > task->job.deadline_ns ? OUTCOME_LATE : OUTCOME_OK;

    if (task_has_more(task)) {
        if (task->owes_drained && task->in_flight == 0)
            report(task, true);
        return;
    }
    list_remove(&task->in_granted);
    if (task->in_flight > 0)
        return;
    list_remove(&task->in_track);
    report(task, true);
    arbiter_finish(&task->job, task->stopped ? task->stopped : outcome);
}

static void line_up(struct sim_runner *runner, struct task *task)
{
    struct list *position = &runner->granted;

    list_for_each (other, &runner->granted, struct task, in_granted) {
        int order = rank_compare(task->grant.rank, other->grant.rank);

        if (!runner->takes_turns && (order < 0 || (order == 0 && task->job.id < other->job.id))) {
            position = &other->in_granted;
            break;
        }
    }
    list_insert_before(position, &task->in_granted);
}

static void take_grant(struct sim_runner *runner, struct task *task, const struct grant *grant)
{
    if (!list_linked(&task->in_track))
        list_append(&task->track->tasks, &task->in_track);
    task->grant = *grant;
    task->cu_count = cu_set_count(&task->grant.cus);
    task->owes_drained = !task->grant.go;
    list_remove(&task->in_granted);
    if (task->grant.go && task_has_more(task))
        line_up(runner, task);
    settle(task);
}

void sim_runner_grant(struct sim_runner *runner, struct task *task)
{
    task->preemptions += !task->job.grant.go && task->job.grant.preemptible;
    take_grant(runner, task, &task->job.grant);
}

void sim_runner_configure(struct sim_runner *runner, struct sim_context *context, int64_t now)
{
    const struct context_settings *wanted = &context->scheduled.wanted;

    if (context->on_gpu.slice_ns != wanted->slice_ns) {
        context->on_gpu.slice_ns = wanted->slice_ns;
        arbiter_slice_applied(&context->scheduled, true, wanted->slice_ns);
    }
    list_remove(&context->in_preloading);
    if (wanted->preload_ns > now)
        list_append(&runner->preloading, &context->in_preloading);
}

static void stop(struct task *task, enum outcome outcome)
{
    if (task_has_more(task))
        task->stopped = outcome;
    settle(task);
}

void sim_runner_recall(struct task *task)
{
    if (task->job.recall != OUTCOME_SKIPPED || !task->started)
        stop(task, task->job.recall);
}

void sim_runner_abort(struct task *task, int64_t now)
{
    list_for_each (other, &task->track->tasks, struct task, in_track) {
        if (other->in_flight) {
            other->stopped = OUTCOME_FAILED;
            list_remove(&other->in_granted);
            gpu_abort(&other->lane->stream, now);
        }
    }
    stop(task, OUTCOME_FAILED);
}

static uint64_t oldest_of(const struct lane *lane)
{
    return lane->stream.submitted - lane->pacer.count;
}

static void land(struct sim_runner *runner, struct lane *lane, int64_t now)
{
    const struct sim_launch *launch = sim_stream_launch(&lane->stream, oldest_of(lane));
    const struct flight *flight = &lane->flights[lane->pacer.first];
    struct task *task = flight->task;

    if (flight->sampled && !task->stopped && flight->preemptions == task->preemptions)
        costs_learn(&runner->costs, flight->key, launch->end_ns - launch->start_ns);
    if (!task->start_ns)
        task->start_ns = launch->start_ns;
    task->end_ns = launch->end_ns;
    task->in_flight--;
    pacer_finished(&lane->pacer, now);
    if (lane->pacer.count == 0)
        list_remove(&lane->in_busy);
}

static int64_t seen_to_end(const struct sim_runner *runner, struct lane *lane)
{
    if (oldest_of(lane) == lane->stream.finished)
        return NEVER;
    return sim_stream_launch(&lane->stream, oldest_of(lane))->end_ns +
           runner->gpu.machine->notice_ns;
}

static void poll_lane(struct sim_runner *runner, struct lane *lane, int64_t now)
{
    for (bool finished = true; finished && lane->pacer.count;) {
        struct task *task = lane->flights[lane->pacer.first].task;

        finished = seen_to_end(runner, lane) <= now;
        pacer_meter(&lane->pacer, &task->usage, finished, now);
        if (finished)
            land(runner, lane, now);
        else
            pacer_still_running(&lane->pacer, now);
        if (task->usage.used_ns >= task->grant.report_ns)
            report(task, false);
        if (finished)
            settle(task);
    }
}

void sim_runner_collect(struct sim_runner *runner, int64_t now)
{
    list_for_each_safe (lane, &runner->busy, struct lane, in_busy)
        poll_lane(runner, lane, now);
}

static bool wake_at(struct sim_runner *runner, int64_t instant, int64_t now)
{
    if (instant > now)
        runner->wake_ns = MIN(runner->wake_ns, instant);
    return instant > now;
}

/* A real runner polls. These are the instants at which the pacer's answer can turn to yes. */
static void wake_for_room(struct sim_runner *runner, const struct pacer *pacer, int64_t room_ns,
                          int64_t now)
{
    int64_t drains_ns = pacer->first_began_ns + pacer->total_ns;

    if (pacer->count && room_ns > 0)
        wake_at(runner, drains_ns - room_ns, now);
    if (pacer->count == 1)
        wake_at(runner, drains_ns - LAUNCH_LEAD_NS, now);
}

static bool has_its_turn(struct task *task, const struct lane *lane)
{
    const struct task *before =
        list_at(&task->track->tasks, task->in_track.prev, struct task, in_track);
    bool may_be_skipped = task_contract(task)->skip_late && task->job.deadline_ns != NEVER;

    if (task->in_flight && task->lane != lane)
        return false;
    if (!before || task_contract(task)->out_of_order)
        return true;
    return before->started && !task_has_more(before) && !may_be_skipped && before->lane == lane;
}

/* An idle lane becomes what the task needs. A busy one must be that already. */
static bool claim(struct sim_runner *runner, struct lane *lane, const struct task *task)
{
    struct sim_stream *stream = &lane->stream;

    if (lane->pass == runner->pass)
        return false;
    lane->pass = runner->pass;
    if (lane->pacer.count)
        return !runner->gpu.machine->ideal && stream->level == task->grant.level &&
               cu_set_equal(&stream->cus, &task->grant.cus);
    stream->context = &task->track->context->on_gpu;

    /* The recorded kernel times of a gated program include the gaps between its launches. */
    stream->gap_ns = task_is_gated(task) ? 0 : runner->gpu.machine->gap_ns;
    stream->transfer = lane != &task->track->lanes[LANE_COMPUTE];
    stream->level = task->grant.level;
    stream->cus = task->grant.cus;
    stream->cu_count = task->cu_count;
    return true;
}

static void launch(struct sim_runner *runner, struct task *task, struct lane *lane,
                   struct piece *piece, int64_t now)
{
    bool sample = task_is_paced(task) && costs_wants_sample(&runner->costs, piece->key);
    bool first = !task->started, times_job = !task_is_gated(task);

    task_move_past(task, piece);
    piece->launch.timed_ends = sample ? 2 : times_job * (first + !task_has_more(task));
    lane->flights[lane->stream.submitted % PACER_DEPTH] =
        (struct flight){ task, piece->key, piece->launch.timed_ends == 2, task->preemptions };
    if (lane->pacer.count == 0)
        list_append(&runner->busy, &lane->in_busy);
    gpu_submit(&runner->gpu, &lane->stream, &piece->launch, now);
    pacer_launched(&lane->pacer, piece->cost_ns, now);
    task->track->context->busy_until_ns = now + runner->gpu.machine->launch_cpu_ns;
    task->lane = lane;
    task->in_flight++;
    if (first)
        arbiter_started(&task->job);
    if (runner->takes_turns && !task_contract(task)->out_of_order)
        list_move_to_end(&runner->granted, &task->in_granted);
    settle(task);
}

static bool has_room(struct sim_runner *runner, const struct task *task, const struct pacer *pacer,
                     int64_t cost_ns, int64_t now)
{
    const struct grant *grant = &task->grant;
    struct grant widened;

    if (!task_is_paced(task))
        return pacer->count < PACER_DEPTH;
    if (task_is_gated(task)) {
        widened = *grant;
        widened.allowance_ns = pacer_gate_allowance(grant, cost_ns + GATE_LEAST_LEAD_NS, now);
        grant = &widened;
    }
    if (pacer_admits(pacer, grant, cost_ns, !task->started, now))
        return true;
    wake_for_room(runner, pacer, grant->allowance_ns - cost_ns, now);
    return false;
}

static bool advance(struct sim_runner *runner, struct task *task, int64_t now)
{
    const struct machine *machine = runner->gpu.machine;
    struct lane *lane = &task->track->lanes[task_lane_use(task)];
    struct piece piece;

    if (!has_its_turn(task, lane) || !claim(runner, lane, task) ||
        wake_at(runner, MAX(task->heard_ns, task->track->context->busy_until_ns), now))
        return false;
    if (!task->started && task_contract(task)->skip_late && now >= task->job.deadline_ns) {
        stop(task, OUTCOME_SKIPPED);
        return true;
    }
    piece = task_next_piece(task, machine, &runner->costs, now);
    if (machine->ideal && gpu_is_taken(&runner->gpu, piece.launch.step, &task->grant.cus))
        return false;
    if (!has_room(runner, task, &lane->pacer, piece.cost_ns, now))
        return false;
    if (pacer_overspends(&lane->pacer, &task->grant, piece.cost_ns, &task->usage, now)) {
        list_remove(&task->in_granted);
        report(task, false);
    } else {
        launch(runner, task, lane, &piece, now);
    }
    return true;
}

/* The pregrant is good for the first launch. The arbiter's own verdict governs the rest. */
void sim_runner_start_pregranted(struct sim_runner *runner, struct task *task,
                                 const struct grant *pregrant, int64_t now)
{
    struct grant held = *pregrant;

    task->heard_ns = now;
    take_grant(runner, task, pregrant);
    arbiter_start_pregranted(&task->job, now, now);
    runner->pass++;
    advance(runner, task, now);
    held.go = false;
    take_grant(runner, task, &held);
}

static void preload_where_due(struct sim_runner *runner, int64_t now)
{
    list_for_each_safe (context, &runner->preloading, struct sim_context, in_preloading) {
        if (context->scheduled.wanted.preload_ns > now)
            continue;
        list_remove(&context->in_preloading);
        gpu_preload(&runner->gpu, &context->on_gpu, now);
    }
}

bool sim_runner_launch(struct sim_runner *runner, int64_t now)
{
    preload_where_due(runner, now);
    runner->pass++;
    runner->wake_ns = NEVER;
    list_for_each (task, &runner->granted, struct task, in_granted)
        if (advance(runner, task, now))
            return true;
    return false;
}

int64_t sim_runner_next_poll(struct sim_runner *runner)
{
    int64_t look = runner->wake_ns;

    list_for_each (lane, &runner->busy, struct lane, in_busy)
        look = MIN(look, seen_to_end(runner, lane));
    list_for_each (context, &runner->preloading, struct sim_context, in_preloading)
        look = MIN(look, context->scheduled.wanted.preload_ns);
    return look;
}
