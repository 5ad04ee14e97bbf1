#include "core/pacing/launcher.h"

#include <errno.h>

#include "core/invariant.h"
#include "core/pacing/piece.h"

void launcher_init(struct launcher *launcher, const struct launcher_ops *ops)
{
    launcher->ops = ops;
    list_init(&launcher->granted);
    list_init(&launcher->busy);
    list_init(&launcher->idle);
}

void launcher_add(struct launcher *launcher, struct paced_job *job)
{
    job->launcher = launcher;
    list_init(&job->in_chain);
    list_init(&job->in_granted);
}

static inline void report_if_due(struct paced_job *job)
{
    struct usage *usage = &job->usage;

    usage->drained = job->owes_drain && job->in_flight == 0;
    if (!usage->drained && !usage->wanted_ns && usage->used_ns < job->grant.report_ns)
        return;
    job->launcher->ops->report(job);
    job->owes_drain &= !usage->drained;
    *usage = (struct usage){ 0 };
}

/* Follows every change to a job: ends the job if nothing of it is left, or reports what is due. */
static inline void end_or_report(struct paced_job *job)
{
    if (!paced_job_has_more(job))
        list_remove(&job->in_granted);
    if (paced_job_has_more(job) || job->in_flight) {
        report_if_due(job);
        return;
    }
    list_remove(&job->in_chain);
    job->usage.drained = true;
    job->launcher->ops->ended(job);
}

static void insert_by_rank(struct launcher *launcher, struct paced_job *job)
{
    list_for_each (other, &launcher->granted, struct paced_job, in_granted) {
        int order = rank_compare(job->grant.rank, other->grant.rank);

        if (launcher->ignores_rank)
            break;
        if (order < 0 || (order == 0 && job->id < other->id)) {
            list_insert_before(&other->in_granted, &job->in_granted);
            return;
        }
    }
    list_append(&launcher->granted, &job->in_granted);
}

void launcher_set_grant(struct paced_job *job, const struct grant *grant)
{
    if (!list_linked(&job->in_chain))
        list_append(&job->chain->jobs, &job->in_chain);
    if (!job->cu_count || !cu_set_equal(&job->grant.cus, &grant->cus))
        job->cu_count = cu_set_count(&grant->cus);
    job->grant = *grant;
    job->awaits_grant = false;
    job->owes_drain = !grant->go;
    job->preemptions += !grant->go && grant->preemptible;
    list_remove(&job->in_granted);
    if (grant->go && paced_job_has_more(job))
        insert_by_rank(job->launcher, job);
    end_or_report(job);
}

/* Returns true, for the convenience of launcher_advance(). */
static bool stop(struct paced_job *job, enum outcome outcome)
{
    if (paced_job_has_more(job))
        job->stopped = outcome;
    end_or_report(job);
    return true;
}

void launcher_recall(struct paced_job *job, enum outcome outcome)
{
    if (outcome != OUTCOME_SKIPPED || !job->started)
        stop(job, outcome);
}

/*
 * A job may be launched behind the previous job of its chain, once all of that job is in flight. A
 * job that can be skipped waits instead, for it could otherwise start after its deadline.
 */
static bool is_next_in_chain(const struct paced_job *job)
{
    const struct paced_job *previous =
        list_at(&job->chain->jobs, job->in_chain.prev, struct paced_job, in_chain);

    return !previous ||
           (previous->started && !paced_job_has_more(previous) && job->start_by_ns == NEVER);
}

/* Timestamps cost device time, so only those that something will use are asked for. */
static struct pending_piece pending_for(struct paced_job *job, const struct piece *piece)
{
    bool sample = !job->unmeasured && costs_wants_sample(&job->launcher->costs, piece->key);
    bool times_job = job->timing != TIMING_NONE, times_steps = job->timing == TIMING_STEPS;
    struct pending_piece pending = {
        .job = job,
        .key = piece->key,
        .preemptions = job->preemptions,
        .starts_step = times_steps && piece->offset == 0,
        .ends_step = times_steps && piece->ends_step,
    };

    pending.times_start = sample || pending.starts_step || (times_job && !job->started);
    pending.times_end = sample || pending.ends_step || (times_job && piece->ends_job);
    return pending;
}

static bool submit(struct paced_job *job, struct paced_stream *stream, const struct piece *piece)
{
    struct launcher *launcher = job->launcher;
    struct pacer *pacer = &stream->pacer;
    struct pending_piece *pending = &stream->pending[(pacer->first + pacer->count) % PACER_DEPTH];
    int r;

    INVARIANT(pacer->count < PACER_DEPTH);
    *pending = pending_for(job, piece);
    r = launcher->ops->submit(job, stream, piece, pending);
    job->started = true;
    if (r < 0)
        return stop(job, OUTCOME_FAILED);
    if (pacer->count == 0)
        list_move_to_end(&launcher->busy, &stream->in_launcher);
    pacer_launched(pacer, piece->cost_ns, launcher->ops->now(launcher));
    piece_consume(job, piece);
    job->in_flight++;
    job->chain->in_flight++;
    job->chain->stream = stream;
    end_or_report(job);
    return true;
}

static bool submit_if_admitted(struct paced_job *job, struct paced_stream *stream,
                               const struct piece *piece)
{
    const struct launcher_ops *ops = job->launcher->ops;
    const struct pacer *pacer = &stream->pacer;
    int64_t now = ops->now(job->launcher);
    bool admitted = ops->admits
                        ? ops->admits(job, stream, piece)
                        : pacer_admits(pacer, &job->grant, piece->cost_ns, !job->started, now);

    if (!admitted)
        return false;
    job->awaits_grant = pacer_overspends(pacer, &job->grant, piece->cost_ns, &job->usage, now);
    report_if_due(job);
    return job->awaits_grant || submit(job, stream, piece);
}

bool launcher_advance(struct paced_job *job)
{
    struct launcher *launcher = job->launcher;
    const struct launcher_ops *ops = launcher->ops;
    struct paced_stream *stream;
    struct piece piece;
    int r;

    INVARIANT(job->grant.go && paced_job_has_more(job));
    if (job->awaits_grant || !is_next_in_chain(job))
        return false;
    r = ops->find_stream(job, piece_stream_use(job), &stream);
    if (r < 0)
        return r != -EAGAIN && stop(job, OUTCOME_FAILED);

    /* Only a stream keeps work in order, so a chain drains before it moves to another stream. */
    if ((job->chain->in_flight && stream != job->chain->stream) || stream->pass == launcher->pass)
        return false;
    stream->pass = launcher->pass;
    if (ops->take_turn && !ops->take_turn(job, stream))
        return false;
    if (!job->started && job->start_by_ns != NEVER && ops->now(launcher) >= job->start_by_ns)
        return stop(job, OUTCOME_SKIPPED);
    piece = piece_next(job, stream);
    return submit_if_admitted(job, stream, &piece);
}

static void retire(const struct pending_piece *pending, struct span span)
{
    struct paced_job *job = pending->job;
    struct launcher *launcher = job->launcher;

    INVARIANT(job->in_flight > 0 && job->chain->in_flight >= job->in_flight);
    job->in_flight--;
    job->chain->in_flight--;

    /* The time of a piece that may have been preempted includes another context's work. */
    if (pending->times_start && pending->times_end && !job->unmeasured &&
        pending->preemptions == job->preemptions)
        costs_learn(&launcher->costs, pending->key, span.end_ns - span.start_ns);
    if (!job->span.start_ns)
        job->span.start_ns = span.start_ns;

    /* Only a job's last piece is sure to have an end time, and a stopped job never launches it. */
    if (job->in_flight == 0)
        job->span.end_ns =
            job->next_step == job->step_count ? span.end_ns : launcher->ops->now(launcher);

    if (pending->starts_step)
        job->step_start_ns = span.start_ns;
    if (pending->ends_step)
        launcher->ops->step_ended(job, (struct span){ job->step_start_ns, span.end_ns });
}

/* Returns true if the stream's oldest piece had finished. */
static inline bool poll_oldest(struct launcher *launcher, struct paced_stream *stream)
{
    struct pacer *pacer = &stream->pacer;
    const struct pending_piece *pending = &stream->pending[pacer->first];
    int64_t now = launcher->ops->now(launcher);
    struct span span = { 0 };
    bool finished = launcher->ops->poll(stream, &span);

    pacer_meter(pacer, &pending->job->usage, finished, now);
    if (finished) {
        pacer_finished(pacer, now);
        if (pacer->count == 0)
            list_move_to_end(&launcher->idle, &stream->in_launcher);
        retire(pending, span);
    } else {
        pacer_still_running(pacer, now);
    }
    end_or_report(pending->job);
    return finished;
}

static inline bool collect_from(struct launcher *launcher, struct paced_stream *stream)
{
    bool any = false;

    while (stream->pacer.count && poll_oldest(launcher, stream))
        any = true;
    return any;
}

bool launcher_collect_from(struct launcher *launcher, struct paced_stream *stream)
{
    return collect_from(launcher, stream);
}

bool launcher_collect(struct launcher *launcher)
{
    bool any = false;

    list_for_each_safe (stream, &launcher->busy, struct paced_stream, in_launcher)
        any |= collect_from(launcher, stream);
    return any;
}
