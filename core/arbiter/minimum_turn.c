/*
 * The turns in which a minimum catches up. One queue at a time has a turn. It stays in its place on
 * the run queue, and runqueue_first() lets it go ahead of all jobs up to the turn's priority.
 *
 * That priority starts as the queue's own, and rises by one priority in use for each STEP_NS that
 * the minimum is behind. So a minimum takes its time from the lowest work that has any, and a light
 * server above a busy trainer does not notice it.
 *
 * Time slices change too slowly to follow turns, so the queue may have the short slice while the
 * work that it passes has the long one. That work is therefore held and must drain first, and it is
 * paced while turns are frequent, so that it drains soon.
 */
#include "core/arbiter/internal.h"

#define STEP_NS (50 * MSEC)

/* How often a turn that is waiting is looked at again. */
#define WAITING_CHECK_NS (QUANTUM_NS / 2)

/* A turn is given up after this long, since the work that it waits for may never end. */
#define LONGEST_WAIT_NS SEC

#define PRESSED_FOR_NS SEC

/* The part of a new grant that goes on switching contexts, where they have time slices. */
#define SWITCH_NS (PREEMPTION_NS / 2)

/* The most reported use that can be set against time which has been counted already. */
#define PRECOUNTED_MAX_NS (4 * QUANTUM_NS)

enum {
    STEPS_MAX = 4, /* this many steps pass every priority, however many are in use */
};

static int32_t priority_of(const struct arbiter_queue *queue)
{
    return best_job(queue)->rank.priority;
}

/* Counting time */

static void precount(struct arbiter_queue *queue, int64_t ns)
{
    queue->precounted_ns = MIN(queue->precounted_ns + ns, PRECOUNTED_MAX_NS);
}

/*
 * A turn is counted by the arbiter's clock. Reports come too late to end it on time, and they leave
 * out the gaps in which the queue keeps others off the device without using it.
 */
void minimum_count_elapsed(struct arbiter *arbiter, int64_t now)
{
    struct minimum_turn *turn = &arbiter->minimums.turn;
    int64_t elapsed_ns = now - turn->counted_ns;

    if (!turn->queue || elapsed_ns <= 0)
        return;
    turn->counted_ns = now;
    switch (turn->state) {
    case TURN_SERVED:
        precount(turn->queue, elapsed_ns);
        minimum_serve(turn->queue, elapsed_ns, now);
        break;
    case TURN_BLOCKED:
        turn->blocked_ns += elapsed_ns;
        break;
    case TURN_DRAINING:
        arbiter->minimums.rested_ns += elapsed_ns;
        break;
    case TURN_DELAYING:
        turn->spent_ns += elapsed_ns;
        break;
    case TURN_WAITING:
        break;
    }
}

static bool is_in_the_way(const struct arbiter_job *job, const struct arbiter_queue *queue,
                          int32_t precedence)
{
    struct cu_set cus;

    if (job->queue == queue || precedence_of(job) < precedence || !is_answering(job->queue))
        return false;
    cus = arbiter_cus(queue);
    return partition_are_rivals(job->queue, &job->grant.cus, queue, &cus);
}

/* These two ask about the queue's rivals that have at least this precedence. */
static bool any_is_granted(const struct arbiter_queue *queue, int32_t precedence)
{
    list_for_each (job, &queue->arbiter->granted, struct arbiter_job, in_granted)
        if (is_in_the_way(job, queue, precedence))
            return true;
    return false;
}

static bool any_is_on_device(const struct arbiter_queue *queue, int32_t precedence)
{
    list_for_each (job, &queue->arbiter->undrained, struct arbiter_job, in_undrained)
        if (job->started && is_in_the_way(job, queue, precedence))
            return true;
    return any_is_granted(queue, precedence);
}

/* A launch that higher work has overtaken is reported as use, although it may not advance at all.
 */
void minimum_charge(struct arbiter_job *job, const struct usage *usage)
{
    struct arbiter_queue *queue = job->queue;
    int64_t counted_ns;

    if (!queue->minimum_count)
        return;
    minimum_count_elapsed(queue->arbiter, usage->until_ns);
    counted_ns = MIN(queue->precounted_ns, usage->used_ns);
    queue->precounted_ns -= counted_ns;
    if (job->grant.go || !any_is_granted(queue, job->rank.priority + 1))
        minimum_serve(queue, usage->used_ns - counted_ns, usage->until_ns);
}

void minimum_note_grant(struct arbiter_queue *queue, int64_t now)
{
    struct arbiter *arbiter = queue->arbiter;

    queue->granted_in_turn = has_turn(queue);
    if (!queue->minimum_count || !queue->held || queue->granted ||
        !arbiter->settings.has_time_slices)
        return;
    precount(queue, SWITCH_NS);
    if (queue->granted_in_turn)
        arbiter->minimums.turn.counted_ns = now + SWITCH_NS;
}

/* Beginning and ending turns */

/*
 * The rests are short enough that turns can fill the time halfway from the sum of the minimums to
 * the whole device. What they can fill beyond that sum lets a minimum catch up.
 */
void minimum_end_turn(struct arbiter *arbiter, int64_t now)
{
    struct minimums *minimums = &arbiter->minimums;
    uint32_t total = MIN(minimum_total(arbiter), 100);

    if (minimums->turn.passes) {
        minimums->rested_ns -= mul_div(minimums->turn.spent_ns, 100 - total, 100 + total);
        minimums->rest_until_ns = now + MAX(-minimums->rested_ns, 0);
        minimums->rested_ns = MAX(minimums->rested_ns, 0);
    }
    minimums->turn = (struct minimum_turn){ 0 };
    arbiter->undecided = true;
}

static uint64_t last_turn_of_unit(const struct arbiter_queue *queue)
{
    return queue->group ? queue->group->last_turn : queue->last_turn;
}

/* Members of equal priority take turns tenant by tenant, so that more queues win nothing. */
static bool is_next_before(const struct arbiter_queue *a, const struct arbiter_queue *b)
{
    const struct rank x = best_job(a)->rank, y = best_job(b)->rank;

    if (x.priority != y.priority)
        return x.priority > y.priority;
    if (a->tenant->last_turn != b->tenant->last_turn)
        return a->tenant->last_turn < b->tenant->last_turn;
    if (x.in_tenant != y.in_tenant)
        return x.in_tenant > y.in_tenant;
    if (last_turn_of_unit(a) != last_turn_of_unit(b))
        return last_turn_of_unit(a) < last_turn_of_unit(b);
    return a->last_turn < b->last_turn;
}

static void begin_turn(struct minimums *minimums, struct minimum *minimum, int64_t now)
{
    struct arbiter_queue *next =
        list_first(&minimum->members, struct minimum_member, in_minimum)->queue;

    list_for_each (member, &minimum->members, struct minimum_member, in_minimum)
        if (is_next_before(member->queue, next))
            next = member->queue;
    next->last_turn = next->tenant->last_turn = ++minimums->turns;
    if (next->group)
        next->group->last_turn = minimums->turns;
    minimums->turn = (struct minimum_turn){
        .queue = next,
        .minimum = minimum,
        .priority = PRIORITY_MIN,
        .began_ns = now,
        .counted_ns = now,
    };
}

/*
 * A minimum also falls behind while it waits for a peer's long launch, and holding higher work
 * would not help then. So turns begin to pass higher work only once that has been seen to take most
 * of the time which the minimums leave to it.
 */
static bool may_pass_higher_work(const struct arbiter *arbiter, int64_t now)
{
    const struct minimums *minimums = &arbiter->minimums;
    const struct minimum_turn *turn = &minimums->turn;
    int64_t elapsed_ns = now - turn->began_ns;
    int64_t left_ns = mul_div(elapsed_ns, 100 - MIN(minimum_total(arbiter), 100), 100);

    if (now < minimums->rest_until_ns)
        return false;
    return minimum_presses(arbiter, priority_of(turn->queue) + 1, now) ||
           (elapsed_ns >= QUANTUM_NS && 4 * turn->blocked_ns > 3 * left_ns);
}

static void raise_turn(struct arbiter *arbiter, int64_t now)
{
    struct minimum_turn *turn = &arbiter->minimums.turn;
    int32_t own = priority_of(turn->queue), priority = own;
    int64_t steps = (now - turn->minimum->served_until_ns) / STEP_NS;

    if (steps <= 0 || !may_pass_higher_work(arbiter, now))
        steps = 0;
    if (steps >= STEPS_MAX)
        priority = PRIORITY_MAX;
    for (int32_t higher = priority + 1; steps && higher <= arbiter->top_priority; higher++) {
        if (arbiter->queues_at[higher - PRIORITY_MIN]) {
            priority = higher;
            steps--;
        }
    }
    turn->priority = MAX(turn->priority, priority);
    turn->passes = turn->priority > own;
}

/* Returns the queue that would go first but for the turn, or NULL if the turn changes nothing. */
static const struct arbiter_queue *displaced_by_turn(const struct arbiter *arbiter)
{
    const struct arbiter_queue *first = runqueue_first_by_rank(arbiter);

    return first != runqueue_first(arbiter) ? first : NULL;
}

void minimum_choose_turn(struct arbiter *arbiter, int64_t now)
{
    struct minimums *minimums = &arbiter->minimums;
    struct minimum_turn *turn = &minimums->turn;
    struct minimum *first = heap_first(&minimums->with_work, struct minimum, in_heap);

    if (turn->queue && now - turn->began_ns >= LONGEST_WAIT_NS) {
        minimum_end_turn(arbiter, now);
        minimums->rest_until_ns = now + STEP_NS;
    } else if (turn->queue && turn->spent_ns >= QUANTUM_NS) {
        minimum_end_turn(arbiter, now);
    }
    if (!turn->queue && first && first->served_until_ns <= now)
        begin_turn(minimums, first, now);
    if (turn->queue)
        raise_turn(arbiter, now);
    if (!turn->passes)
        minimums->rested_ns = 0;
    if (turn->queue && displaced_by_turn(arbiter) &&
        !minimum_presses(arbiter, turn->priority + 1, now)) {
        minimums->pressed_priority = turn->priority;
        minimums->pressed_until_ns = now + PRESSED_FOR_NS;
    }
}

static enum turn_state state_of_turn(const struct arbiter *arbiter)
{
    const struct arbiter_queue *queue = arbiter->minimums.turn.queue;
    const struct arbiter_queue *displaced = displaced_by_turn(arbiter);
    bool is_below_work = any_is_on_device(queue, priority_of(queue) + 1);

    if (queue->granted && !is_below_work)
        return TURN_SERVED;
    if (displaced && priority_of(displaced) > priority_of(queue))
        return any_is_on_device(queue, priority_of(displaced)) ? TURN_DRAINING : TURN_DELAYING;
    return is_below_work ? TURN_BLOCKED : TURN_WAITING;
}

int64_t minimum_note_decision(struct arbiter *arbiter, int64_t now)
{
    struct minimums *minimums = &arbiter->minimums;
    struct minimum_turn *turn = &minimums->turn;
    const struct minimum *first = heap_first(&minimums->with_work, struct minimum, in_heap);
    int64_t wake_ns = NEVER;

    if (minimums->pressed_until_ns > now && !list_empty(&arbiter->granted))
        wake_ns = minimums->pressed_until_ns;
    if (!turn->queue)
        return MIN(wake_ns, first ? first->served_until_ns : NEVER);
    turn->state = state_of_turn(arbiter);
    if (minimums->rest_until_ns > now)
        wake_ns = MIN(wake_ns, minimums->rest_until_ns);
    if (turn->state == TURN_SERVED || turn->state == TURN_DELAYING)
        return MIN(wake_ns, MAX(turn->counted_ns, now) + QUANTUM_NS - turn->spent_ns);
    return MIN(wake_ns, now + WAITING_CHECK_NS);
}
