#include "client/gate/throttle.h"

#include "base/spin.h"
#include "client/gate/connection.h"
#include "client/gate/lease_choice.h"

/* The largest lead. A larger one would keep the device busier, but a rival waiting for longer. */
#define MOST_LEAD_NS (200 * USEC)

/*
 * A thread spins for this long before it sleeps. Most urgent jobs are over by then, and waking from
 * a sleep would leave the device idle.
 */
#define SPIN_NS (3 * MSEC)
#define WAKE_EARLY_NS (2 * MSEC) /* in a sandbox, a sleep can overshoot by a millisecond */
#define SHORTEST_SLEEP_NS (50 * USEC)
#define LONGEST_SLEEP_NS MSEC

/* When no CPU is free, the thread sleeps instead of spinning, and may wake this much too late. */
#define CROWDED_LEAD_NS (150 * USEC)

/* When the stream has less work left than this, the thread avoids system calls. */
#define SPARE_TIME_NS (150 * USEC)

/* How long the thread spins without the lock between two checks, so that other threads get it. */
#define UNLOCKED_SPIN_NS USEC

/*
 * Earlier work may be waiting for the launch that the gate is delaying. The gate lets that launch
 * go after these timeouts.
 */
#define ROOM_TIMEOUT_NS SEC
#define COLLECTIVE_TIMEOUT_NS (50 * MSEC)

static _Thread_local struct spinner spinner;

/* The state of one call of throttle_launch(). */
struct throttle {
    struct hooked_call *call;
    struct stream_state *state;
    struct gate_queue *queue;
    struct lease_view view;
    int64_t asked_ns, now;
    int64_t last_held_ns; /* the last instant at which the daemon was holding the launch */
    int64_t lead_ns;
    bool has_waited;
    bool has_other_leases; /* a grant to one of those would not cut a sleep short */
};

/* Chooses the size of a copy's next piece, and estimates the launch's cost and lead. */
static void plan(struct throttle *throttle)
{
    struct hooked_call *call = throttle->call;
    struct stream_state *state = throttle->state;

    /*
     * A preemptible program's copy is not split: the thread would block on each piece while its
     * other streams went idle.
     */
    if (call->divisible && !throttle->view.grant.preemptible) {
        uint64_t pieces =
            pacer_slice_waves(&gate_costs, call->key, TRANSFER_PIECE_BYTES, &throttle->view.grant);

        call->piece = MIN(call->piece, pieces * TRANSFER_PIECE_BYTES);
    }
    if (call->kind == LAUNCH_COPY)
        call->key = pacer_slice_key(call->key, round_up(call->piece, LARGE_COPY_BYTES));
    call->cost_ns = costs_estimate(&gate_costs, call->key);
    throttle->lead_ns =
        MAX(launch_predictor_find(&gate_predictor, call->key)->lead_ns, GATE_LEAST_LEAD_NS);

    if (state->previous.allowed_ns)
        launch_prediction_learn_lead(
            launch_predictor_find(&gate_predictor, state->previous.key), state->previous.cost_ns,
            throttle->asked_ns - state->previous.allowed_ns, throttle->lead_ns, MOST_LEAD_NS);
}

static bool wants_pacing(const struct lease_view *view)
{
    return view->verdict == LEASE_GO && pacer_gate_paces(&view->grant);
}

static int64_t allowance_of(const struct throttle *throttle)
{
    int64_t least_ns = throttle->call->cost_ns + throttle->lead_ns;

    if (throttle->now < spinner.crowded_until_ns)
        least_ns += CROWDED_LEAD_NS;
    return pacer_gate_allowance(&throttle->view.grant, least_ns, throttle->now);
}

static bool has_time_to_spare(const struct throttle *throttle)
{
    int64_t left_ns = stream_state_due(throttle->state) - throttle->now;

    return left_ns > SPARE_TIME_NS || left_ns < -SPARE_TIME_NS;
}

/* Whether the pacer lets a granted launch go now, given what its stream has in flight. */
static bool has_room(struct throttle *throttle)
{
    const struct hooked_call *call = throttle->call;
    struct stream_state *state = throttle->state;
    struct grant grant = throttle->view.grant;

    gate_queue_poll_stream(throttle->queue, state, throttle->has_waited ? POLL_EVENTS : POLL_DUE,
                           throttle->now);
    if ((state->unbounded || state->pacer.count) &&
        throttle->now - throttle->last_held_ns > state->pacer.total_ns + ROOM_TIMEOUT_NS) {
        stream_state_discard_timings(state);
        lease_client_warn(throttle->queue->lease_client,
                          "work was over a second late in ending, so the gate let a later launch "
                          "go to avoid a deadlock");
        return true;
    }

    grant.allowance_ns = allowance_of(throttle);
    if (state->unbounded ||
        !pacer_admits(&state->pacer, &grant, call->cost_ns, false, throttle->now)) {
        stream_state_mark(state);
        if (has_time_to_spare(throttle))
            gate_queue_report(throttle->queue, &throttle->view);
        return false;
    }
    if (!gate_queue_overspends(throttle->queue, state, &grant, call->cost_ns, throttle->now))
        return true;
    gate_queue_report(throttle->queue, &throttle->view);
    return false;
}

/*
 * Whether the program has earlier work on another GPU that may be waiting for this launch. One half
 * of a collective operation spins on its GPU for as long as the other half is held.
 */
static bool may_block_other_gpu(const struct throttle *throttle)
{
    if (throttle->now - throttle->asked_ns < COLLECTIVE_TIMEOUT_NS)
        return false;
    list_for_each (other, &gate.queues, struct gate_queue, link) {
        if (!list_empty(&other->busy_streams) && strcmp(other->uuid, throttle->state->uuid) != 0 &&
            other->launched_ns <= throttle->asked_ns) {
            lease_client_warn(throttle->queue->lease_client,
                              "a held launch was let go, because the program's "
                              "work on another GPU may have been waiting for it");
            return true;
        }
    }
    return false;
}

/* A launch that the daemon lets escape is measured like a paced one, since it may stall in turn. */
static bool may_escape(struct throttle *throttle)
{
    if (!gate_queue_may_escape(throttle->queue, throttle->now))
        return may_block_other_gpu(throttle);
    throttle->call->paced = true;
    if (!throttle->lead_ns)
        plan(throttle);
    return true;
}

static bool may_go_ungranted(struct throttle *throttle)
{
    if (throttle->view.verdict != LEASE_HOLD)
        return connection_is_lost(throttle->queue);
    throttle->last_held_ns = throttle->now;
    gate_queue_poll(throttle->queue, POLL_STREAM, throttle->now);
    gate_queue_report(throttle->queue, &throttle->view);
    return may_escape(throttle);
}

static bool may_go(struct throttle *throttle)
{
    throttle->has_other_leases =
        throttle->view.verdict == LEASE_HOLD &&
        lease_borrow_grant(throttle->queue, &throttle->view, throttle->now);
    throttle->call->paced = wants_pacing(&throttle->view);
    if (throttle->view.verdict != LEASE_GO)
        return may_go_ungranted(throttle);
    if (!throttle->call->paced)
        return true;
    if (!throttle->lead_ns)
        plan(throttle);
    return has_room(throttle);
}

/* Returns how long the thread may sleep, or 0 to spin. A new grant cuts any sleep short. */
static int64_t sleep_time(const struct throttle *throttle)
{
    int64_t overdue_ns = throttle->now - MAX(stream_state_due(throttle->state), throttle->asked_ns);

    if (overdue_ns < -WAKE_EARLY_NS - SHORTEST_SLEEP_NS)
        return MIN(-overdue_ns - WAKE_EARLY_NS, LONGEST_SLEEP_NS);
    if (overdue_ns < SPIN_NS)
        return 0;
    if (throttle->view.verdict == LEASE_HOLD && list_empty(&throttle->queue->busy_streams) &&
        !throttle->has_other_leases)
        return LEASE_HEARTBEAT_NS;
    return MIN(overdue_ns / 16, LONGEST_SLEEP_NS);
}

static bool spin_briefly(bool may_yield)
{
    int64_t now = clock_now();

    for (int64_t until = now + UNLOCKED_SPIN_NS; now < until; now = clock_now())
        if (may_yield && !spinner_pause(&spinner, now))
            return false;
    return true;
}

static void wait_unlocked(struct throttle *throttle)
{
    struct gate_queue *queue = throttle->queue;
    struct lease_client *lease_client = queue->lease_client;
    int64_t sleep_ns = sleep_time(throttle), before = throttle->now;
    bool may_yield = has_time_to_spare(throttle) || before < spinner.crowded_until_ns;

    gate_queue_begin_wait(queue);
    if (sleep_ns || !spin_briefly(may_yield))
        lease_client_wait(lease_client, &throttle->view, before + MAX(sleep_ns, SHORTEST_SLEEP_NS));
    gate_queue_end_wait(queue);
    throttle->has_waited = true;
    throttle->now = clock_now();
    *(throttle->view.verdict == LEASE_HOLD ? &gate.stats.held_ns : &gate.stats.room_ns) +=
        throttle->now - before;
}

static void recover(struct throttle *throttle)
{
    connection_recover(throttle->queue);
    throttle->now = throttle->last_held_ns = clock_now();
}

static void note_launch(const struct throttle *throttle)
{
    const struct hooked_call *call = throttle->call;
    struct stream_state *state = throttle->state;

    stream_state_note_allowed(state, call, throttle->now);
    if (call->paced) {
        gate.stats.paced++;
        gate.stats.unmeasured += call->cost_ns == UNMEASURED;
        gate.stats.onto_empty += state->pacer.count == 0;
        gate.stats.lead_ns += throttle->lead_ns;
    }
    gate_queue_charge(throttle->queue, state, call, throttle->has_waited, throttle->now);
}

/* Kept out of line, so that the code which every launch runs stays in few cache lines. */
static __attribute__((noinline)) void await_turn(struct hooked_call *call,
                                                 struct stream_state *state,
                                                 struct gate_queue *queue, int64_t now)
{
    struct throttle throttle = { .call = call, .state = state, .queue = queue };

    throttle.now = throttle.asked_ns = throttle.last_held_ns = now;
    while (throttle.queue) {
        gate_queue_resume(throttle.queue, throttle.now);
        gate_queue_check(throttle.queue, &throttle.view, throttle.now);
        if (may_go(&throttle)) {
            note_launch(&throttle);
            return;
        }
        if (throttle.view.verdict == LEASE_GO || throttle.view.verdict == LEASE_HOLD)
            wait_unlocked(&throttle);
        else
            recover(&throttle);
        throttle.queue = connection_find_queue(state); /* a lease may have opened or closed */
    }
    call->paced = false;
}

void throttle_launch(struct hooked_call *call, struct stream_state *state)
{
    struct gate_queue *queue = connection_find_queue(state);
    int64_t now = clock_now();

    call->key = stream_state_enter(state, call);
    call->paced = false;
    if (queue && gate_queue_runs_free(queue, now)) {
        stream_state_note_allowed(state, call, now);
        gate_queue_charge(queue, state, call, false, now);
    } else {
        await_turn(call, state, queue, now);
    }
}
