#include "core/arbiter/neighbours.h"

/* Work that runs on for this long may never end, or may be waiting for the work that is held. */
#define ENDLESS_DRAIN_NS SEC

#define LONGEST_OVERLAP_SLICE_NS (1500 * USEC)

enum {
    /*
     * A job that allows overlap waits out one of its neighbour's slices at its end. That slice is
     * therefore the job's length divided by this.
     */
    OVERLAP_SLICE_DIVISOR = 10,

    WAITS_COUNTED_MAX = 16, /* bounds the drain that each wait may have to sit out */
};

static void summarise_queues(struct arbiter_context *context)
{
    context->is_summarised = true;
    context->highest = NO_PRECEDENCE;
    context->lowest = RESERVED_PRECEDENCE;
    list_for_each (queue, &context->queues, struct arbiter_queue, in_context) {
        bool reserved = is_reserved(queue);
        int32_t highest = reserved ? RESERVED_PRECEDENCE : queue->max_priority;

        if (!reserved)
            context->lowest = MIN(context->lowest, queue->base_priority);
        if (highest > context->highest) {
            context->highest = highest;
            context->queues_at_highest = 0;
            context->overlaps = true;
            context->waits = 0;
        }
        if (highest == context->highest) {
            context->queues_at_highest++;
            context->overlaps &= queue->contract.overlap;
            context->waits = MAX(context->waits, queue->waits);
        }
    }
}

static bool waits_often(const struct arbiter_context *context)
{
    return context->waits >= MANY_WAITS && !context->overlaps;
}

/*
 * A program that allows overlap is usually limited by its launch rate, so it often leaves the GPU
 * idle for a moment. With the shortest slice, its neighbour would spend most of those moments on
 * being restored.
 *
 * A program that waits many times in a job pays for a preemption at each wait, since the neighbour
 * hardly advances in a short slice. Letting the neighbour's last launch end can cost less. If the
 * neighbour's launches are all short, that costs less even for a single wait.
 */
static int64_t slice_asked_by(const struct arbiter_context *higher,
                              const struct arbiter_context *context)
{
    if (higher->overlaps)
        return CLAMP(higher->typical_job_ns / OVERLAP_SLICE_DIVISOR / USEC * USEC,
                     SHORTEST_SLICE_NS, LONGEST_OVERLAP_SLICE_NS);
    if (higher->highest == RESERVED_PRECEDENCE)
        return SHORTEST_SLICE_NS;
    if (context->launches.are_short ||
        (waits_often(higher) &&
         context->drain_ns <= MIN(higher->waits, WAITS_COUNTED_MAX) * PREEMPTION_NS))
        return DEFAULT_SLICE_NS;
    return SHORTEST_SLICE_NS;
}

/* These two return the context for which slice_asked_by() gives the shorter slice. */
static const struct arbiter_context *stricter_overlapping(const struct arbiter_context *a,
                                                          const struct arbiter_context *b)
{
    return !a || (b && b->typical_job_ns < a->typical_job_ns) ? b : a;
}

static const struct arbiter_context *stricter_exclusive(const struct arbiter_context *a,
                                                        const struct arbiter_context *b)
{
    if (!a || !b)
        return a ? a : b;
    if (a->highest == RESERVED_PRECEDENCE)
        return a;
    return b->highest == RESERVED_PRECEDENCE || b->waits < a->waits ? b : a;
}

static void add_upper(struct upper_contexts *sum, const struct upper_contexts *more)
{
    sum->count += more->count;
    sum->any_waiting_often |= more->any_waiting_often;
    sum->overlapping = stricter_overlapping(sum->overlapping, more->overlapping);
    sum->exclusive = stricter_exclusive(sum->exclusive, more->exclusive);
}

static void add_lower(struct lower_contexts *sum, const struct lower_contexts *more)
{
    const struct arbiter_context **longest = sum->longest_drains;

    sum->count += more->count;
    sum->busy += more->busy;
    for (size_t i = 0; i < ARRAY_SIZE(more->longest_drains) && more->longest_drains[i]; i++) {
        const struct arbiter_context *context = more->longest_drains[i];

        if (!longest[0] || context->drain_ns > longest[0]->drain_ns) {
            longest[1] = longest[0];
            longest[0] = context;
        } else if (!longest[1] || context->drain_ns > longest[1]->drain_ns) {
            longest[1] = context;
        }
    }
}

static int level_of(int32_t precedence)
{
    return precedence - NO_PRECEDENCE;
}

static bool is_undrained(const struct arbiter_context *context)
{
    return context->drain_ns >= ENDLESS_DRAIN_NS;
}

static void count_context(struct census *census, const struct arbiter_context *context)
{
    bool below_top = context->highest < census->top;

    census->below_top += below_top;
    census->settable_below_top += below_top && context->settable;
    census->undrained_below_top += below_top && context->settable && is_undrained(context);
    add_upper(&census->upper[level_of(context->highest)],
              &(struct upper_contexts){ 1, waits_often(context), context->overlaps ? context : NULL,
                                        context->overlaps ? NULL : context });
    add_lower(&census->lower[level_of(context->lowest)],
              &(struct lower_contexts){
                  1, context->busy_until_ns != 0, { context->settable ? context : NULL } });
}

void census_take(struct census *census, const struct arbiter *arbiter)
{
    *census = (struct census){ .top = NO_PRECEDENCE, .bottom = RESERVED_PRECEDENCE };
    list_for_each (context, &arbiter->contexts, struct arbiter_context, in_arbiter) {
        if (!context->is_summarised)
            summarise_queues(context);
        census->top = MAX(census->top, context->highest);
        if (!list_empty(&context->queues))
            census->bottom = MIN(census->bottom, context->highest);
    }
    list_for_each (context, &arbiter->contexts, struct arbiter_context, in_arbiter)
        if (!list_empty(&context->queues))
            count_context(census, context);
    for (int level = 1; level < CENSUS_LEVELS; level++) {
        add_lower(&census->lower[level], &census->lower[level - 1]);
        add_upper(&census->upper[CENSUS_LEVELS - 1 - level], &census->upper[CENSUS_LEVELS - level]);
    }
}

/* Wherever a count of the census includes the context itself, that count is compared with 1. */
struct neighbours neighbours_of(const struct census *census, const struct arbiter_context *context)
{
    int own = level_of(context->highest);
    const struct upper_contexts *higher = &census->upper[own + 1];
    const struct lower_contexts *not_higher = &census->lower[own];
    const struct arbiter_context *const *drains = census->lower[own - 1].longest_drains;
    const struct arbiter_context *longest_drain = drains[drains[0] == context];
    unsigned below_top = context->highest < census->top;
    struct neighbours found = {
        .any_lower = census->bottom < context->highest,
        .any_level = census->upper[MIN(own, level_of(context->lowest) + 1)].count > 1,
        .any_handover = not_higher->count > 1 || census->below_top > below_top,
        .any_waiting_often = higher->any_waiting_often,
        .any_unsettable = not_higher->busy > (context->busy_until_ns != 0),
        .any_undrained = is_undrained(context) ? census->settable_below_top > below_top
                                               : census->undrained_below_top > 0,
        .slice_ns = higher->overlapping ? slice_asked_by(higher->overlapping, context) : NEVER,
        .lower_drain_ns = longest_drain ? longest_drain->drain_ns : 0,
    };

    if (higher->exclusive)
        found.slice_ns = MIN(found.slice_ns, slice_asked_by(higher->exclusive, context));
    return found;
}
