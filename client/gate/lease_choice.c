#include "client/gate/lease_choice.h"

#include <string.h>

/* A lease's claim to a launch is the sum of these. The newest lease wins a tie. */
enum {
    CLAIM_IS_OPEN = 1 << 0,
    CLAIM_HAS_GRANT = 1 << 1,
    CLAIM_OWNS_THREAD = 1 << 2,
    CLAIM_NAMES_STREAM = 1 << 3,
};

static bool is_lease_on(const struct gate_queue *queue, const char *uuid)
{
    return queue->library_owned && strcmp(queue->uuid, uuid) == 0;
}

static bool is_callers(const struct gate_queue *lease)
{
    return pthread_equal(lease->leaseholder, pthread_self());
}

static bool names(const struct gate_queue *lease, const struct gpu_stream *stream)
{
    return lease->names_stream && lease->stream_handle == stream->handle &&
           lease->stream_thread == stream->thread;
}

/* The claim that the lease has if it has started and has a grant. Finding it takes no lock. */
static unsigned strongest_claim_of(const struct gate_queue *lease, const struct gpu_stream *stream)
{
    return CLAIM_IS_OPEN | CLAIM_HAS_GRANT | (is_callers(lease) ? CLAIM_OWNS_THREAD : 0) |
           (names(lease, stream) ? CLAIM_NAMES_STREAM : 0);
}

/*
 * A lease that has timed out, been cancelled or lost its daemon must not free any launch. A lease
 * that still waits for its first grant has launched nothing, and must not hold any launch.
 */
static unsigned claim_of(const struct gate_queue *lease, const struct gpu_stream *stream)
{
    struct lease_view view;
    bool started = lease_client_peek(lease->lease_client, &view, clock_now());
    bool granted = view.verdict == LEASE_GO;

    if (!granted && view.verdict != LEASE_HOLD)
        return 0;
    if (!started)
        return granted && is_callers(lease) ? CLAIM_IS_OPEN : 0;
    return strongest_claim_of(lease, stream) & ~(granted ? 0U : CLAIM_HAS_GRANT);
}

/* Replaces *best with the lease that has the strongest claim above `least`. Returns that claim. */
static unsigned choose_among(const struct list *queues, const struct stream_state *state,
                             unsigned least, struct gate_queue **best)
{
    for (struct gate_queue *queue = list_last(queues, struct gate_queue, link); queue;
         queue = list_at(queues, queue->link.prev, struct gate_queue, link)) {
        unsigned claim;

        if (!queue->library_owned || strongest_claim_of(queue, &state->stream) <= least ||
            !is_lease_on(queue, state->uuid))
            continue;
        claim = claim_of(queue, &state->stream);
        if (claim > least) {
            *best = queue;
            least = claim;
        }
    }
    return least;
}

/* A pending lease's work has not begun, so such a lease beats only the weakest claim. */
struct gate_queue *lease_choose(const struct stream_state *state)
{
    struct gate_queue *best = NULL, *pending = NULL;

    if (choose_among(&gate.queues, state, 0, &best) > CLAIM_IS_OPEN)
        return best;
    choose_among(&gate.pending_leases, state, 0, &pending);
    if (!pending)
        return best;
    list_move_to_end(&gate.queues, &pending->link); /* the monitor must watch its work */
    return pending;
}

static bool borrow_among(const struct list *queues, const struct gate_queue *held,
                         struct lease_view *view, int64_t now)
{
    bool has_others = false;

    list_for_each (other, queues, struct gate_queue, link) {
        struct lease_view lent;

        if (other == held || !is_lease_on(other, held->uuid) || !is_callers(other))
            continue;
        has_others = true;
        lease_client_peek(other->lease_client, &lent, now);
        if (lent.verdict == LEASE_GO) {
            view->verdict = LEASE_GO;
            view->grant = lent.grant;
            view->grant.budget_ns = NEVER; /* the use is charged to the held lease */
            break;
        }
    }
    return has_others;
}

bool lease_borrow_grant(const struct gate_queue *held, struct lease_view *view, int64_t now)
{
    bool has_others = borrow_among(&gate.queues, held, view, now);

    return view->verdict == LEASE_GO || borrow_among(&gate.pending_leases, held, view, now) ||
           has_others;
}
