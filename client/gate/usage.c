#include "client/gate/usage.h"

/* The monitor ticks more often than this, unless the process is stopped or gets no CPU. */
#define UNWATCHED_NS (10 * MSEC)

#define STALL_REPORT_EVERY_NS (250 * USEC)

/* How much of the time since the job was last metered it spent on the device. */
static int64_t busy_time(const struct gate_queue *queue, int64_t now)
{
    int64_t since_ns = queue->metered_ns, until_ns = since_ns;

    if (now - since_ns < UNWATCHED_NS || gate.closed)
        return now - since_ns;
    list_for_each (state, &queue->busy_streams, struct stream_state, in_queue) {
        int64_t ended_ns = stream_state_busy_until(state, since_ns, now);

        until_ns = MAX(until_ns, ended_ns);
    }
    return until_ns - since_ns;
}

void gate_queue_meter(struct gate_queue *queue, int64_t now)
{
    struct usage *usage = &queue->usage;

    if (!list_empty(&queue->busy_streams) && now > queue->metered_ns && queue->open) {
        int64_t busy_ns = busy_time(queue, now);

        if (usage->used_ns == 0)
            usage->began_ns = queue->metered_ns;
        if (queue->metered)
            usage->used_ns += busy_ns;
        else
            queue->gaps_ns += now - queue->metered_ns - busy_ns;
        usage->until_ns = queue->drained_ns = now;
    }
    queue->metered_ns = MAX(queue->metered_ns, now);
}

void gate_queue_publish_gaps(struct gate_queue *queue)
{
    if (queue->gaps_ns)
        lease_client_add_gaps(queue->lease_client, queue->gaps_ns);
    queue->gaps_ns = 0;
}

/* Usage leaves out the time that was seen to be idle, but a charge by the clock does not. */
void gate_queue_count_gap(struct gate_queue *queue, int64_t cost_ns, bool has_waited, int64_t now)
{
    bool seen_idle = list_empty(&queue->busy_streams) && !has_waited;
    int64_t seen_ns = seen_idle ? MAX(now - queue->drained_ns, 0) : 0;

    queue->gaps_ns += gap_meter_note_launch(&queue->gap_meter, cost_ns, seen_ns, now) -
                      (queue->metered ? seen_ns : 0);
}

void gate_queue_count_logged(struct gate_queue *queue, struct work_key key, int64_t at_ns)
{
    launch_bound_note_launch(&queue->launch_bound, false, at_ns);
    gate_queue_count_gap(queue, 0, false, at_ns);
    queue->launched_ns = at_ns;
    queue->last_key = key;
}

void gate_queue_report_usage(struct gate_queue *queue)
{
    gate_queue_publish_gaps(queue);
    queue->usage.drained = false;
    if (queue->usage.used_ns)
        lease_client_used(queue->lease_client, queue->job, &queue->usage);
}

/* A launch that was preempted has taken longer than it costs. */
static void note_preemptions(struct gate_queue *queue)
{
    uint32_t preemptions = queue->lease_client ? lease_client_preemptions(queue->lease_client) : 0;

    if (preemptions != queue->preemptions)
        list_for_each (state, &queue->busy_streams, struct stream_state, in_queue)
            stream_state_discard_timings(state);
    queue->preemptions = preemptions;
}

static void poll_stream(struct gate_queue *queue, struct stream_state *state, enum poll_depth depth,
                        int64_t now)
{
    if (stream_state_poll(state, depth, &queue->usage.longest_ns, now))
        return;
    gate_queue_meter(queue, clock_now()); /* the work may have ended well after the poll began */
    stream_state_detach(state);
}

void gate_queue_poll(struct gate_queue *queue, enum poll_depth depth, int64_t now)
{
    note_preemptions(queue);
    gate_queue_meter(queue, now);
    list_for_each_safe (state, &queue->busy_streams, struct stream_state, in_queue)
        poll_stream(queue, state, depth, now);
}

void gate_queue_poll_stream(struct gate_queue *queue, struct stream_state *state,
                            enum poll_depth depth, int64_t now)
{
    int64_t longest_ns = 0;

    note_preemptions(queue);
    gate_queue_meter(queue, now);
    if (state->queue == queue)
        poll_stream(queue, state, depth, now);
    else
        stream_state_poll(state, POLL_EVENTS, &longest_ns, now);
}

bool gate_queue_overspends(struct gate_queue *queue, const struct stream_state *state,
                           const struct grant *grant, int64_t cost_ns, int64_t now)
{
    return pacer_overspends(&state->pacer, grant, cost_ns, &queue->usage, now);
}

/* When the job's work first was, or will be, overdue. */
static int64_t overdue_at(const struct gate_queue *queue)
{
    int64_t earliest_ns = NEVER;

    list_for_each (state, &queue->busy_streams, struct stream_state, in_queue) {
        int64_t overdue_ns = stream_state_overdue_at(state);

        earliest_ns = MIN(earliest_ns, overdue_ns);
    }
    return earliest_ns;
}

static void report_stall(struct gate_queue *queue)
{
    int64_t now = queue->metered_ns, since_ns;

    if (!lease_client_wants(queue->lease_client, LEASE_STALLED) ||
        now - queue->stalled_ns < STALL_REPORT_EVERY_NS)
        return;
    queue->stalled_ns = now;
    if (overdue_at(queue) < now)
        gate_queue_poll(queue, POLL_STREAM, now);
    since_ns = overdue_at(queue);
    if (since_ns < now)
        lease_client_stalled(queue->lease_client, since_ns, now);
}

/*
 * The other GPU's work must still have been stalled after this job's last launch ended. So launches
 * escape one at a time, and stop soon after the one that was awaited.
 */
bool gate_queue_may_escape(const struct gate_queue *queue, int64_t now)
{
    int64_t escape_ns = lease_client_escape(queue->lease_client);

    if (escape_ns < now - LEASE_HEARTBEAT_NS)
        return false;
    if (list_empty(&queue->busy_streams))
        return escape_ns > queue->drained_ns;
    return MIN(escape_ns, now) > MAX(overdue_at(queue), queue->launched_ns);
}

void gate_queue_report(struct gate_queue *queue, const struct lease_view *view)
{
    struct usage *usage = &queue->usage;

    if (!queue->open)
        return;
    report_stall(queue);
    usage->drained = view->verdict == LEASE_HOLD && list_empty(&queue->busy_streams);
    if (usage->drained || usage->wanted_ns || usage->used_ns >= view->grant.report_ns) {
        gate_queue_publish_gaps(queue);
        lease_client_used(queue->lease_client, view->job, usage);
    }
}
