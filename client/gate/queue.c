#include "client/gate/queue.h"

#include <stdio.h>
#include <stdlib.h>

#include "client/gate/control.h"
#include "client/gate/monitor.h"
#include "client/gate/settings.h"
#include "client/gate/usage.h"
#include "core/priority.h"

/* A program that launches again so soon after waiting is still on the same job. */
#define RESUME_NS (200 * USEC)

/* A program that has not waited may just be slow to launch, so its job stays open for longer. */
#define QUIET_NS MSEC

/* The monitor checks a job every sixteenth of the job's age, within these bounds. */
#define SHORTEST_TICK_NS (100 * USEC)
#define LONGEST_TICK_NS MSEC
#define LONGEST_LAUNCHING_TICK_NS (4 * MSEC)

/* How long launches may go without a full check, which also sends a heartbeat. */
#define FREE_RUN_NS (LEASE_HEARTBEAT_NS / 2)

/* The monitor reports usage well before this, unless it gets no CPU or the process has none. */
#define MOST_UNREPORTED_NS (20 * MSEC)

#define WAITERS_POLL_NS (100 * USEC)

enum {
    /*
     * A report may cost a system call, so the monitor leaves it to a launching thread with time to
     * spare, until the unreported usage is this many times report_ns.
     */
    REPORT_DELAY = 3,

    RECENT_REQUESTS = 8,

    /* A program that has seen its work end so often in a row is expected to go on doing so. */
    HABITUAL_WAITS = 8,
};

struct gate_queue *gate_queue_new(const char *uuid, struct lease_client *lease)
{
    struct gate_queue *queue = calloc(1, sizeof(*queue));

    if (!queue)
        return NULL;
    snprintf(queue->uuid, sizeof(queue->uuid), "%s", uuid);
    queue->lease_client = lease;
    queue->library_owned = queue->open = lease != NULL;
    queue->dormant = !lease;
    queue->leaseholder = pthread_self();
    list_init(&queue->busy_streams);
    list_append(&gate.queues, &queue->link);
    monitor_start();
    return queue;
}

void gate_queue_name_stream(struct gate_queue *lease, void *handle, uintptr_t thread)
{
    lease->names_stream = true;
    lease->stream_handle = handle;
    lease->stream_thread = thread;
}

void gate_queue_connect(struct gate_queue *queue, struct lease_client *lease_client)
{
    queue->lease_client = lease_client;
    queue->dormant = queue->reconnecting = false;
}

struct lease_client *gate_queue_disconnect(struct gate_queue *queue)
{
    struct lease_client *lease_client = queue->lease_client;

    gate_queue_end_job(queue, clock_now());
    queue->lease_client = NULL;
    queue->reconnecting = true;
    while (queue->waiters) {
        gate_unlock();
        sleep_until(clock_now() + WAITERS_POLL_NS);
        gate_lock();
    }
    return lease_client;
}

void gate_queue_free(struct gate_queue *queue)
{
    list_remove(&queue->link);
    gate_queue_disconnect(queue);
    list_for_each_safe (state, &queue->busy_streams, struct stream_state, in_queue)
        stream_state_detach(state);
    free(queue);
}

void gate_queue_begin_wait(struct gate_queue *queue)
{
    gate_queue_wake_daemon(queue);
    queue->waiters++;
    gate_unlock();
}

void gate_queue_end_wait(struct gate_queue *queue)
{
    gate_lock();
    queue->waiters--;
}

void gate_queue_wake_daemon(struct gate_queue *queue)
{
    if (queue->lease_client)
        lease_client_flush(queue->lease_client);
}

void gate_queue_end_job(struct gate_queue *queue, int64_t now)
{
    if (!queue->open)
        return;
    gate_queue_meter(queue, now);
    launch_bound_note_idle(&queue->launch_bound);
    gap_meter_note_wait(&queue->gap_meter);
    gate_queue_report_usage(queue);
    if (!queue->library_owned)
        lease_client_end(queue->lease_client, queue->job,
                         queue->started_ns ? OUTCOME_OK : OUTCOME_CANCELLED, queue->started_ns,
                         queue->started_ns ? queue->drained_ns : 0);
    queue->usage = (struct usage){ 0 };
    queue->open = false;
}

void gate_queue_hand_over(struct gate_queue *lease, struct gate_queue *own, int64_t now)
{
    gate_queue_meter(lease, now);
    gate_queue_meter(own, now);
    list_for_each_safe (state, &lease->busy_streams, struct stream_state, in_queue)
        stream_state_attach(state, own, &own->busy_streams, now);
}

void gate_queue_owe(struct gate_queue *queue, int64_t used_ns)
{
    queue->owed_ns += used_ns;
}

void gate_queue_cover(struct gate_queue *queue, bool covers)
{
    queue->covers += covers ? 1 : -(queue->covers > 0);
}

bool gate_queue_has_leftovers(const struct gate_queue *queue)
{
    return !queue->open && !list_empty(&queue->busy_streams) && !queue->covers;
}

static enum gate_job_kind kind_for_launch(const struct gate_queue *queue)
{
    return queue->launch_bound.is_bound ? GATE_JOB_OVERLAP : GATE_JOB_PLAIN;
}

static bool begin_job(struct gate_queue *queue, enum gate_job_kind kind, int64_t now)
{
    const struct lease_terms terms = {
        .job = queue->job + 1,
        .priority = kind == GATE_JOB_LEFTOVER ? PRIORITY_MIN : 0,
        .flags = LEASE_PACED | (kind == GATE_JOB_OVERLAP ? LEASE_LAUNCH_BOUND : 0) |
                 (kind == GATE_JOB_LEFTOVER ? LEASE_OWN_PRIORITY : 0) |
                 queue->most_waits << LEASE_WAITS_SHIFT,
    };

    if (lease_client_begin(queue->lease_client, &terms, now) < 0)
        return false;
    if (queue->owed_ns)
        lease_client_owe(queue->lease_client, queue->owed_ns);
    queue->owed_ns = 0;
    queue->job = terms.job;
    queue->job_kind = kind;
    queue->started_ns = 0;
    if (!list_empty(&queue->busy_streams))
        queue->started_ns = queue->drained_ns = queue->metered_ns = queue->request_ns = now;
    queue->open = true;
    gate.stats.jobs++;
    return true;
}

/* The daemon has ended the job, perhaps because the program has closed the gate's socket. */
static void give_up_job(struct gate_queue *queue, int64_t now)
{
    gate_queue_end_job(queue, now);
    lease_client_is_orphaned(queue->lease_client);
}

static void read_grant(struct gate_queue *queue, struct lease_view *view, int64_t now)
{
    lease_client_check(queue->lease_client, view, now);
    queue->job = view->job;
    queue->metered = view->verdict != LEASE_GO || view->grant.contested;
    queue->free_seqcount = view->seqcount;
    queue->free_until_ns = 0;
    if (view->verdict == LEASE_GO && !pacer_gate_paces(&view->grant) && !queue->library_owned)
        queue->free_until_ns = now + FREE_RUN_NS;
}

bool gate_queue_runs_free(const struct gate_queue *queue, int64_t now)
{
    return queue->open && now < queue->free_until_ns && !queue->waited_ns &&
           queue->job_kind == kind_for_launch(queue) &&
           atomic_load(&queue->lease_client->page->seqcount) == queue->free_seqcount;
}

void gate_queue_check(struct gate_queue *queue, struct lease_view *view, int64_t now)
{
    if (!queue->library_owned && queue->job_kind != kind_for_launch(queue))
        gate_queue_end_job(queue, now); /* the daemon learns the kind only from a job's release */
    if (queue->open) {
        read_grant(queue, view, now);
        if (view->verdict != LEASE_OVER || queue->library_owned)
            return;
        give_up_job(queue, now);
    }
    if (!queue->lease_client) {
        *view = (struct lease_view){ .verdict = LEASE_UNMANAGED };
    } else if (begin_job(queue, kind_for_launch(queue), now)) {
        read_grant(queue, view, now);
    } else { /* the page is full of records that the daemon has not read */
        read_grant(queue, view, now);
        view->verdict =
            lease_client_is_unmanaged(queue->lease_client, now) ? LEASE_UNMANAGED : LEASE_HOLD;
    }
}

static void count_waits(struct gate_queue *queue)
{
    unsigned waits = queue->resumptions + 1;

    queue->resumptions = 0;
    if (waits >= queue->most_waits || ++queue->most_waits_age == RECENT_REQUESTS) {
        queue->most_waits = waits;
        queue->most_waits_age = 0;
    }
}

bool gate_queue_counts_requests(const struct gate_queue *queue)
{
    return queue->open && lease_client_wants(queue->lease_client, LEASE_NEXT_REQUEST);
}

/*
 * A job can span many requests, so that lower work does not get in between them. A deadline applies
 * to each request, so the daemon then wants to know where each ends.
 */
static void begin_request(struct gate_queue *queue, int64_t release_ns)
{
    if (!gate_queue_counts_requests(queue))
        return;
    gate_queue_report_usage(queue);
    lease_client_next_request(queue->lease_client, queue->drained_ns, release_ns);
    queue->request_ns = release_ns;
}

void gate_queue_resume(struct gate_queue *queue, int64_t now)
{
    bool resumed = now - queue->waited_ns < RESUME_NS;

    if (!queue->waited_ns)
        return;
    launch_prediction_learn_resumption(launch_predictor_find(&gate_predictor, queue->last_key),
                                       resumed);
    queue->waited_ns = 0;
    begin_request(queue, now);
    if (resumed)
        queue->resumptions = MIN(queue->resumptions + 1, LEASE_WAITS_MAX - 1);
    else
        count_waits(queue);
}

void gate_queue_charge(struct gate_queue *queue, struct stream_state *state,
                       const struct hooked_call *call, bool has_waited, int64_t now)
{
    if (call->done == 0) {
        gate.stats.launches[call->kind]++;
        if (queue->lease_client)
            lease_client_count(queue->lease_client, call->kind);
    }
    launch_bound_note_launch(&queue->launch_bound, call->paced || has_waited, now);
    if (!queue->open)
        return;
    if (!queue->started_ns)
        queue->started_ns = queue->drained_ns = now;
    if (has_waited)
        gap_meter_note_wait(&queue->gap_meter);
    gate_queue_count_gap(queue, call->cost_ns, has_waited, now);
    if (state->queue != queue || state->attached_ns < queue->any_wait_ns) {
        if (list_empty(&queue->busy_streams))
            queue->request_ns = now;
        gate_queue_meter(queue, now);
        stream_state_attach(state, queue, &queue->busy_streams, now);
    }
    queue->launched_ns = now;
    queue->last_key = call->key;
}

static bool is_idle(const struct gate_queue *queue)
{
    return !queue->library_owned && list_empty(&queue->busy_streams) && queue->waiters == 0;
}

/*
 * Whether the monitor has no reason to hurry. No job is waiting for this job's end, no deadline or
 * budget depends on it, and the program's own wait will very likely show the exact time of that
 * end.
 */
static bool is_unhurried(const struct gate_queue *queue)
{
    return queue->open && queue->awaited == HABITUAL_WAITS && queue->free_until_ns &&
           atomic_load_explicit(&queue->lease_client->page->alone, memory_order_relaxed) &&
           !gate_queue_counts_requests(queue);
}

/*
 * A program whose requests overlap may never drain. A stream is attached again at its first launch
 * after a wait, so the oldest attachment is when the oldest unfinished request began.
 */
static void end_overlapped_request(struct gate_queue *queue)
{
    const struct stream_state *oldest =
        list_first(&queue->busy_streams, struct stream_state, in_queue);

    if (oldest && oldest->attached_ns > queue->request_ns) {
        begin_request(queue, oldest->attached_ns);
        gate_queue_wake_daemon(queue);
    }
}

/*
 * Ending the job at once lets lower work resume soonest. In the middle of a request, though, that
 * work would get in the way, so the job stays open if the program is predicted to launch again.
 */
void gate_queue_after_wait(struct gate_queue *queue, int64_t now)
{
    bool is_urgent;

    if (!queue->open || queue->waited_ns)
        return;
    list_for_each (state, &queue->busy_streams, struct stream_state, in_queue)
        stream_state_note_wait(state);
    gate_queue_poll(queue, POLL_STREAM, now);
    gap_meter_note_wait(&queue->gap_meter);
    end_overlapped_request(queue);
    queue->any_wait_ns = now;
    if (!is_idle(queue))
        return;
    queue->waited_ns = now;
    queue->awaited = MIN(queue->awaited + 1, HABITUAL_WAITS);
    launch_bound_note_wait(&queue->launch_bound, control_preempts(queue->uuid), now);
    if (launch_predictor_find(&gate_predictor, queue->last_key)->resumes) {
        if (queue->usage.used_ns > MOST_UNREPORTED_NS) {
            gate_queue_report_usage(queue);
            gate_queue_wake_daemon(queue);
        }
        return;
    }
    is_urgent = now - queue->started_ns >= LEASE_AWAITED_JOB_NS && !is_unhurried(queue);
    gate_queue_end_job(queue, now);

    /*
     * The daemon polls for the end of a short job if other work is waiting. Otherwise the monitor
     * can wake it on its next tick, which saves this thread a system call.
     */
    if (is_urgent || !gate.monitor.polling)
        gate_queue_wake_daemon(queue);
}

/* Returns whether there is still left-over work that no job pays for. */
static bool pay_for_leftovers(struct gate_queue *queue, int64_t now)
{
    if (gate_queue_has_leftovers(queue))
        gate_queue_poll(queue, POLL_STREAM, now);
    if (gate_queue_has_leftovers(queue) && queue->lease_client)
        begin_job(queue, GATE_JOB_LEFTOVER, now);
    return gate_queue_has_leftovers(queue);
}

/*
 * While the program is launching, the monitor calls the driver only for the gap meter's samples,
 * because its calls contend for the driver's locks. A launch-bound program has longer gaps between
 * its launches and loses most by such contention, so it gets a longer tick. While an unhurried
 * program is launching, the monitor wakes only for those samples and for heartbeats.
 */
int64_t gate_queue_monitor(struct gate_queue *queue, int64_t now)
{
    int64_t quiet_ns =
        queue->waited_ns ? queue->waited_ns + RESUME_NS : queue->launched_ns + QUIET_NS;
    bool unhurried = is_unhurried(queue);
    int64_t tick_ns =
        queue->launch_bound.is_bound || unhurried ? LONGEST_TICK_NS : SHORTEST_TICK_NS;
    bool launching = (!queue->waited_ns && now - queue->launched_ns < tick_ns) || queue->waiters;
    /* A monitor that a launch has just woken would nearly always find the device busy. */
    bool samples =
        gate.monitor.polling && !queue->waiters && gap_meter_wants_sample(&queue->gap_meter, now);
    struct lease_view view;

    if (pay_for_leftovers(queue, now))
        return now + LONGEST_TICK_NS;
    if (!queue->open)
        return NEVER;
    if (launching && !samples)
        gate_queue_meter(queue, now);
    else
        gate_queue_poll(queue, POLL_STREAM, now);
    if (samples)
        gap_meter_note_sample(&queue->gap_meter, list_empty(&queue->busy_streams), queue->metered);
    gate_queue_publish_gaps(queue);
    if (is_idle(queue) && now >= quiet_ns) {
        if (!queue->waited_ns)
            queue->awaited = 0;
        gate_queue_end_job(queue, now);
        return NEVER;
    }
    read_grant(queue, &view, now);
    if (view.verdict == LEASE_OVER && !queue->library_owned) {
        give_up_job(queue, now);
        return now + SHORTEST_TICK_NS;
    }
    if (!launching || queue->usage.used_ns / REPORT_DELAY >= view.grant.report_ns)
        gate_queue_report(queue, &view);
    if (list_empty(&queue->busy_streams) && !queue->library_owned && now >= quiet_ns)
        return NEVER; /* the thread that is being held sends the heartbeats */
    if (unhurried && launching)
        return CLAMP(gap_meter_next_sample(&queue->gap_meter), now + SHORTEST_TICK_NS,
                     now + LONGEST_LAUNCHING_TICK_NS);
    return now + CLAMP((now - queue->started_ns) / 16, tick_ns,
                       launching ? LONGEST_LAUNCHING_TICK_NS : LONGEST_TICK_NS);
}
