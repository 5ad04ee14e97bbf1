/*
 * Chooses each context's time slice. The choice is made again when a queue opens, closes or
 * changes, and when something that was measured about a context moves by much. It is never made for
 * a single launch or job, since the driver takes about a millisecond to apply it.
 */
#include "core/arbiter/neighbours.h"

/*
 * A context may wait this long for a lower context to drain. Default slices would be little faster.
 */
#define TOLERABLE_DRAIN_NS (2 * DEFAULT_SLICE_NS)

/* A context whose jobs are this long is after throughput, so it can wait for any drain. */
#define BULK_JOB_NS (50 * MSEC)

/*
 * The choice looks at every context, and the more contexts there are, the more often it is asked
 * for. So that hundreds of contexts cannot take over the daemon's loop, the next choice is held off
 * by this time for every PAIRS_PER_HOLDOFF pairs of them.
 */
#define HOLDOFF_NS (25 * USEC)
#define PAIRS_PER_HOLDOFF 256

enum {
    /* Unmanaged use becomes busy at the first percentage, and light again below the second. */
    UNMANAGED_BUSY_PERCENT = 35,
    UNMANAGED_LIGHT_PERCENT = 15,
};

void timeslices_init(struct arbiter *arbiter)
{
    list_init(&arbiter->contexts);
    list_init(&arbiter->reconfigured);
    arbiter->slices_due_ns = NEVER;
    arbiter->unmanaged.present = true;
}

void timeslices_invalidate(struct arbiter *arbiter)
{
    arbiter->slices_are_stale = arbiter->undecided = true;
}

void arbiter_add_context(struct arbiter *arbiter, struct arbiter_context *context)
{
    *context = (struct arbiter_context){ .arbiter = arbiter, .cause = SLICE_UNRANKED };
    list_init(&context->queues);
    list_init(&context->in_reconfigured);
    list_append(&arbiter->contexts, &context->in_arbiter);
}

void arbiter_remove_context(struct arbiter_context *context)
{
    struct arbiter *arbiter = context->arbiter;

    INVARIANT(list_empty(&context->queues) && arbiter->settable_contexts >= context->settable);
    arbiter->settable_contexts -= context->settable;
    list_remove(&context->in_reconfigured);
    list_remove(&context->in_arbiter);
}

void arbiter_slice_applied(struct arbiter_context *context, bool settable, int64_t slice_ns)
{
    struct arbiter *arbiter = context->arbiter;

    if (context->settable != settable) {
        arbiter->settable_contexts += settable ? 1 : -1U;
        timeslices_invalidate(arbiter);
    }
    context->settable = settable;
    context->applied_slice_ns = settable ? slice_ns : 0;
    if (!settable) {
        context->wanted = (struct context_settings){ 0 };
        context->chosen_slice_ns = 0;
        context->at_top = false;
    }
    arbiter->undecided = true;
}

struct arbiter_context *arbiter_next_reconfigured(struct arbiter *arbiter)
{
    return list_pop(&arbiter->reconfigured, struct arbiter_context, in_reconfigured);
}

void timeslices_reconfigure(struct arbiter_context *context, struct context_settings wanted)
{
    if (wanted.slice_ns == context->wanted.slice_ns &&
        wanted.preload_ns == context->wanted.preload_ns &&
        wanted.preempts == context->wanted.preempts)
        return;
    INVARIANT(!wanted.slice_ns || wanted.slice_ns >= SHORTEST_SLICE_NS);
    context->wanted = wanted;
    list_move_to_end(&context->arbiter->reconfigured, &context->in_reconfigured);
}

bool timeslices_enabled(const struct arbiter *arbiter)
{
    return arbiter->preemption_allowed && enforces_ranks(arbiter);
}

void arbiter_allow_preemption(struct arbiter *arbiter, bool allowed)
{
    arbiter->preemption_allowed = allowed;
    timeslices_invalidate(arbiter);
}

bool arbiter_wants_survey(const struct arbiter *arbiter)
{
    return arbiter->settable_contexts && arbiter->contexts_are_ranked;
}

/* The driver's figure for one second moves in steps of a fifth, so it is averaged. */
void arbiter_note_unmanaged(struct arbiter *arbiter, bool present, unsigned percent)
{
    struct unmanaged_use *use = &arbiter->unmanaged;
    unsigned mean = present ? (2 * use->mean_percent + MIN(percent, 100)) / 3 : 0;
    bool busy = mean >= (use->busy ? UNMANAGED_LIGHT_PERCENT : UNMANAGED_BUSY_PERCENT);

    if (present != use->present || busy != use->busy)
        timeslices_invalidate(arbiter);
    *use = (struct unmanaged_use){ present, busy, mean };
}

/* The choice */

/*
 * With a short slice, a context in the middle has to wait for a lower one to drain. It keeps the
 * default instead if that wait would be long beside its own jobs, or if lower work is meant to run
 * beside it. A reservation, which was promised that it can preempt, overrules both.
 */
static bool must_preempt_lower(const struct arbiter_context *context, const struct neighbours *near)
{
    if (!list_empty(&context->arbiter->reservations))
        return false;
    if (context->overlaps && near->any_lower)
        return true;
    return context->typical_job_ns < BULK_JOB_NS &&
           near->lower_drain_ns > MAX(context->typical_job_ns, TOLERABLE_DRAIN_NS);
}

static enum slice_cause cause_below_top(const struct arbiter_context *context,
                                        const struct neighbours *near)
{
    if (context->arbiter->unmanaged.busy)
        return SLICE_BESIDE_UNMANAGED;
    if (near->any_unsettable)
        return SLICE_BESIDE_UNSETTABLE;
    if (near->any_undrained)
        return SLICE_BESIDE_UNDRAINED;
    if (must_preempt_lower(context, near))
        return SLICE_MIDDLE;
    return slice_is_short(near->slice_ns) ? SLICE_BELOW : SLICE_NO_GAIN;
}

/*
 * Reservations wait for each other to drain, so each can have the long slice. An overlapping
 * context has asked that lower work run beside it, which the long slice would all but stop.
 */
static enum slice_cause cause_at_top(const struct arbiter_context *context,
                                     const struct neighbours *near)
{
    bool ties = near->any_level && context->highest != RESERVED_PRECEDENCE;

    return near->any_lower && !ties && !context->overlaps ? SLICE_TOP : SLICE_UNRANKED;
}

static void choose_slice(struct arbiter_context *context, const struct census *census)
{
    const struct arbiter *arbiter = context->arbiter;
    struct neighbours near = { .slice_ns = NEVER };

    if (timeslices_enabled(arbiter) && !list_empty(&context->queues))
        near = neighbours_of(census, context);
    context->at_top = near.any_lower && near.slice_ns == NEVER;
    context->hands_over = near.any_handover;
    context->delays_waits = near.any_waiting_often;
    context->cause =
        near.slice_ns == NEVER ? cause_at_top(context, &near) : cause_below_top(context, &near);

    if (context->cause == SLICE_TOP)
        context->chosen_slice_ns =
            arbiter->unmanaged.present ? SHARED_LONG_SLICE_NS : LONG_SLICE_NS;
    else if (context->cause == SLICE_BELOW)
        context->chosen_slice_ns = near.slice_ns;
    else
        context->chosen_slice_ns = 0;
}

static bool sets_all_slices_below(const struct arbiter *arbiter, int32_t top)
{
    list_for_each (context, &arbiter->contexts, struct arbiter_context, in_arbiter)
        if (!list_empty(&context->queues) && context->highest < top &&
            !(context->settable &&
              (context->cause == SLICE_BELOW || context->cause == SLICE_NO_GAIN)))
            return false;
    return true;
}

static void choose_slices(struct arbiter *arbiter, int64_t now)
{
    struct census census;
    int64_t count = 0;

    list_for_each (context, &arbiter->contexts, struct arbiter_context, in_arbiter) {
        int64_t expiry_ns = preemption_expire(context, now);

        arbiter->slices_due_ns = MIN(arbiter->slices_due_ns, expiry_ns);
        count++;
    }
    census_take(&census, arbiter);
    arbiter->slices_holdoff_ns = now + count * count / PAIRS_PER_HOLDOFF * HOLDOFF_NS;
    arbiter->contexts_are_ranked = timeslices_enabled(arbiter) && census.bottom < census.top;
    list_for_each (context, &arbiter->contexts, struct arbiter_context, in_arbiter)
        if (context->settable)
            choose_slice(context, &census);
    arbiter->top_preempts = sets_all_slices_below(arbiter, census.top);
}

/* Telling the runners */

static bool has_short_slice(const struct arbiter_context *context)
{
    return slice_is_short(context->wanted.slice_ns) || slice_is_short(context->applied_slice_ns);
}

bool timeslices_is_short(const struct arbiter_context *context)
{
    return slice_is_short(context->chosen_slice_ns) || has_short_slice(context);
}

/* Marks the contexts that have work in flight. Returns whether any of them has a short slice. */
static bool mark_working(struct arbiter *arbiter)
{
    bool any_short = false;

    for_each_job_in_flight (job, arbiter) {
        job->queue->context->worked_in = arbiter->decisions;
        any_short |= has_short_slice(job->queue->context);
    }
    return any_short;
}

/*
 * Passes the chosen slices on to the runners. A context with work in flight is not given a short
 * slice while a short-slice context has work too; the decision holds it until either has drained.
 * Returns whether any context is still waiting for its slice.
 */
static bool request_slices(struct arbiter *arbiter)
{
    bool short_one_works = mark_working(arbiter), any_waiting = false;

    list_for_each (context, &arbiter->contexts, struct arbiter_context, in_arbiter) {
        struct context_settings wanted = context->wanted;

        if (context->worked_in == arbiter->decisions && !has_short_slice(context) &&
            slice_is_short(context->chosen_slice_ns)) {
            any_waiting |= short_one_works;
            if (short_one_works)
                continue;
            short_one_works = true;
        }
        wanted.slice_ns = context->chosen_slice_ns;
        wanted.preempts = context->at_top && arbiter->top_preempts;
        timeslices_reconfigure(context, wanted);
        periodic_update_preload(context);
    }
    return any_waiting;
}

void timeslices_update(struct arbiter *arbiter, int64_t now)
{
    bool must_choose;

    if (arbiter->slices_are_stale)
        arbiter->slices_due_ns = MIN(arbiter->slices_due_ns, arbiter->slices_holdoff_ns);
    arbiter->slices_are_stale = false;
    must_choose = now >= arbiter->slices_due_ns;
    if (must_choose)
        arbiter->slices_due_ns = NEVER;
    if (!arbiter->settable_contexts)
        return;
    if (must_choose)
        choose_slices(arbiter, now);
    if (must_choose || arbiter->slices_are_waiting)
        arbiter->slices_are_waiting = request_slices(arbiter);
}
