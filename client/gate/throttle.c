#include "client/gate/throttle.h"

#include "base/spin.h"
#include "client/gate/connection.h"

/* The most that is in flight as a launch goes. More keeps the device busier, and a rival waiting.
 */
#define MOST_LEAD_NS (200 * USEC)

/* Most urgent jobs are over by then, and waking from a sleep would leave the device idle. */
#define SPIN_NS (3 * MSEC)
#define WAKE_EARLY_NS (2 * MSEC) /* in a sandbox, a sleep can overshoot by a millisecond */
#define SHORTEST_NAP_NS (50 * USEC)
#define LONGEST_NAP_NS MSEC

/* With no CPU to spare the thread naps instead, and may look this much later. */
#define CROWDED_LEAD_NS (150 * USEC)

/* With less than this left before the stream runs dry, the thread makes no system call. */
#define SPARE_TIME_NS (150 * USEC)

/* Between two looks, so that other threads get the lock. */
#define BREATHER_NS USEC

/* Work that is this overdue may be waiting for the very launch that is held. */
#define ROOM_TIMEOUT_NS SEC
#define PARTNER_TIMEOUT_NS (50 * MSEC)

enum {
    HISTORY_BITS = 21, /* of each of three shapes */
};

static _Thread_local struct spinner spinner;

struct attempt {
    struct call *call;
    struct lane *lane;
    struct queue *queue;
    struct lease_view view;
    int64_t asked_ns, now;
    int64_t granted_ns; /* since when it has not been held */
    int64_t lead_ns;
    bool has_waited;
};

/*
 * One kernel and grid often serve several layers of a model, at very different costs. Arguments
 * would tell them apart but for the pointers among them; the launches just before do as well.
 */
static struct work_key key_of(const struct call *call, struct lane *lane)
{
    struct work_key key = { call->shape ^ lane->gpu, 0 };

    if (call->kind == LAUNCH_COPY)
        return key;
    key.detail = lane->history;
    lane->history = (lane->history << HISTORY_BITS ^ call->shape >> (64 - HISTORY_BITS)) << 1 >> 1;
    return key;
}

static void plan(struct attempt *attempt)
{
    struct call *call = attempt->call;
    struct lane *lane = attempt->lane;

    /* The thread would wait for each piece, while its other streams ran dry. */
    if (call->divisible && !attempt->view.grant.preemptible) {
        uint64_t pieces =
            pacer_slice_waves(&gate_costs, call->key, TRANSFER_PIECE_BYTES, &attempt->view.grant);

        call->piece = MIN(call->piece, pieces * TRANSFER_PIECE_BYTES);
    }
    if (call->kind == LAUNCH_COPY)
        call->key = pacer_slice_key(call->key, round_up(call->piece, LARGE_COPY_BYTES));
    call->cost_ns = costs_estimate(&gate_costs, call->key);
    attempt->lead_ns = MAX(habit_of(&gate_habits, call->key)->lead_ns, GATE_LEAST_LEAD_NS);

    if (lane->previous.admitted_ns)
        habit_learn_lead(habit_of(&gate_habits, lane->previous.key), lane->previous.cost_ns,
                         attempt->asked_ns - lane->previous.admitted_ns, attempt->lead_ns,
                         MOST_LEAD_NS);
}

static bool wants_pacing(const struct lease_view *view)
{
    return view->verdict == LEASE_GO && !is_any_capturing() && pacer_gate_paces(&view->grant);
}

static int64_t allowance_of(const struct attempt *attempt)
{
    int64_t least_ns = attempt->call->cost_ns + attempt->lead_ns;

    if (attempt->now < spinner.crowded_until_ns)
        least_ns += CROWDED_LEAD_NS;
    return pacer_gate_allowance(&attempt->view.grant, least_ns, attempt->now);
}

static bool has_time_to_spare(const struct attempt *attempt)
{
    int64_t left_ns = lane_due(attempt->lane) - attempt->now;

    return left_ns > SPARE_TIME_NS || left_ns < -SPARE_TIME_NS;
}

static bool has_room(struct attempt *attempt)
{
    const struct call *call = attempt->call;
    struct lane *lane = attempt->lane;
    struct grant grant = attempt->view.grant;
    int64_t longest_ns = 0;

    queue_poll(attempt->queue, attempt->has_waited ? WATCH : GLANCE, attempt->now);
    if (lane->queue != attempt->queue)
        lane_poll(lane, WATCH, &longest_ns, attempt->now);
    if ((lane->unbounded || lane->pacer.count) &&
        attempt->now - attempt->granted_ns > lane->pacer.total_ns + ROOM_TIMEOUT_NS) {
        lane_distrust(lane);
        lease_client_warn(attempt->queue->lease_client,
                          "work was over a second late in ending, and more was let in behind it");
        return true;
    }

    grant.allowance_ns = allowance_of(attempt);
    if (lane->unbounded ||
        !pacer_admits(&lane->pacer, &grant, call->cost_ns, false, attempt->now)) {
        lane_mark(lane);
        if (has_time_to_spare(attempt))
            queue_report(attempt->queue, &attempt->view);
        return false;
    }
    if (!pacer_overspends(&lane->pacer, &grant, call->cost_ns, &attempt->queue->usage,
                          attempt->now))
        return true;
    queue_report(attempt->queue, &attempt->view);
    return false;
}

/* One half of a collective spins on its GPU for as long as the other is held. */
static bool strands_a_partner(const struct attempt *attempt)
{
    if (attempt->now - attempt->asked_ns < PARTNER_TIMEOUT_NS)
        return false;
    list_for_each (other, &gate.queues, struct queue, link) {
        if (!list_empty(&other->lanes) && strcmp(other->uuid, attempt->lane->uuid) != 0 &&
            other->launched_ns <= attempt->asked_ns) {
            lease_client_warn(attempt->queue->lease_client,
                              "a held launch was let go, because the program's "
                              "work on another GPU may have been waiting for it");
            return true;
        }
    }
    return false;
}

static bool may_go(struct attempt *attempt)
{
    attempt->call->paced = wants_pacing(&attempt->view);
    if (attempt->view.verdict == LEASE_HOLD) {
        attempt->granted_ns = attempt->now;
        queue_poll(attempt->queue, THOROUGH, attempt->now);
        queue_report(attempt->queue, &attempt->view);
        return strands_a_partner(attempt);
    }
    if (!attempt->call->paced)
        return true;
    if (!attempt->lead_ns)
        plan(attempt);
    return has_room(attempt);
}

/* How long it may sleep; 0 to spin. News from the daemon cuts any sleep short. */
static int64_t nap_of(const struct attempt *attempt)
{
    int64_t overdue_ns = attempt->now - MAX(lane_due(attempt->lane), attempt->asked_ns);

    if (overdue_ns < -WAKE_EARLY_NS - SHORTEST_NAP_NS)
        return MIN(-overdue_ns - WAKE_EARLY_NS, LONGEST_NAP_NS);
    if (overdue_ns < SPIN_NS)
        return 0;
    if (attempt->view.verdict == LEASE_HOLD && list_empty(&attempt->queue->lanes))
        return LEASE_HEARTBEAT_NS;
    return MIN(overdue_ns / 16, LONGEST_NAP_NS);
}

static bool spin_a_little(bool may_yield)
{
    int64_t now = clock_now();

    for (int64_t until = now + BREATHER_NS; now < until; now = clock_now())
        if (may_yield && !spinner_pause(&spinner, now))
            return false;
    return true;
}

static void wait_a_little(struct attempt *attempt)
{
    struct queue *queue = attempt->queue;
    struct lease_client *lease_client = queue->lease_client;
    int64_t nap_ns = nap_of(attempt), before = attempt->now;
    bool may_yield = has_time_to_spare(attempt) || before < spinner.crowded_until_ns;

    queue_wake_daemon(queue);
    queue->waiters++;
    gate_unlock();
    if (nap_ns || !spin_a_little(may_yield))
        lease_client_wait(lease_client, &attempt->view, before + MAX(nap_ns, SHORTEST_NAP_NS));
    gate_lock();
    queue->waiters--;
    attempt->has_waited = true;
    attempt->now = clock_now();
    *(attempt->view.verdict == LEASE_HOLD ? &gate.tally.held_ns : &gate.tally.room_ns) +=
        attempt->now - before;
}

static void note_admission(const struct attempt *attempt)
{
    const struct call *call = attempt->call;
    struct lane *lane = attempt->lane;

    lane->previous.key = call->key;
    lane->previous.cost_ns = call->cost_ns;
    lane->previous.admitted_ns =
        call->paced && call->cost_ns != UNMEASURED && !call->waits ? attempt->now : 0;
    if (call->paced) {
        gate.tally.paced++;
        gate.tally.unmeasured += call->cost_ns == UNMEASURED;
        gate.tally.dry += lane->pacer.count == 0;
        gate.tally.lead_ns += attempt->lead_ns;
    }
    if (call->done == 0) {
        gate.tally.launches[call->kind]++;
        if (attempt->queue->lease_client)
            lease_client_count(attempt->queue->lease_client, call->kind);
    }
    tempo_launched(&attempt->queue->tempo, call->paced || attempt->has_waited, attempt->now);
    queue_charge(attempt->queue, lane, call->key, attempt->now);
}

void admit(struct call *call, struct lane *lane)
{
    struct attempt attempt = { .call = call, .lane = lane, .queue = membership_queue(lane->uuid) };

    attempt.now = attempt.asked_ns = attempt.granted_ns = clock_now();
    call->key = key_of(call, lane);
    call->paced = false;
    while (attempt.queue && !gate.closed) {
        queue_resume(attempt.queue, attempt.now);
        queue_look(attempt.queue, &attempt.view, attempt.now);
        if (may_go(&attempt)) {
            note_admission(&attempt);
            return;
        }
        wait_a_little(&attempt);
        attempt.queue = membership_queue(lane->uuid); /* a lease may have opened or closed */
    }
    call->paced = false;
}
