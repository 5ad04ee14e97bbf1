/*
 * One of the program's streams, and the work that it has in flight.
 *
 * The gate "marks" a launch by recording an event after it, so that it can ask the driver whether
 * that launch has ended. Driver calls slow a launch-bound program down, so a few paced launches
 * share one event, and cost estimates fill in between events. If the newest work is unmarked, the
 * gate queries the whole stream instead.
 *
 * Every function here needs the gate's lock. Other files may read a stream_state, but only
 * stream_state.c writes one.
 */
#pragma once

#include "client/common/gpu_runtime.h"
#include "client/gate/call.h"
#include "client/gate/gate.h"
#include "core/pacing/pacer.h"

/*
 * One paced launch in flight, or several that share an event. It has the same index as its entry in
 * the pacer. Its events are created on first use, and later launches in this slot reuse them.
 */
struct pending_launch {
    struct work_key key;
    int64_t longest_ns; /* the highest cost estimate among its launches */
    int64_t idle_ns;    /* how long the stream was idle between the start event and the launch */
    bool marked;        /* an event has been recorded after it */
    bool timed;         /* it lies between the start and end events */
    bool sample_valid;  /* the time between those events may be learned as its cost */
    void *start, *end;  /* timing events */
    void *done;         /* a cheaper event without timing, used instead of `end` if not timed */
};

struct stream_state {
    struct list link; /* in gate.streams */
    struct gpu_stream stream;
    char uuid[UUID_BYTES];
    void *green_context; /* NULL unless the stream belongs to one */
    bool destroyed;      /* the stream is gone, and only its events can show when its work ends */
    unsigned suspended;  /* calls in progress that may destroy its context */
    uint64_t gpu;        /* a hash of uuid */
    unsigned callers;   /* threads in a hooked launch on this stream, which keep the struct alive */
    unsigned launching; /* those of them that are past the throttle */

    struct gate_queue *queue; /* the queue that its work is charged to; NULL once it has drained */
    struct list in_queue;     /* in that queue's busy_streams, which is in order of attached_ns */
    int64_t attached_ns;

    struct pacer pacer;
    struct pending_launch pending[PACER_DEPTH];
    unsigned unmarked;   /* launches since the last event */
    int64_t unmarked_ns; /* their estimated cost */
    bool unbounded;      /* some of them were not paced, so their cost is unknown */
    void *tail;          /* an event after unmarked launches, for a stream that cannot be queried */
    int64_t tail_ns;     /* the launched_ns of the launch that `tail` follows */
    void *start;         /* the event before the launch that is being timed */
    void *marker;        /* the event that stream_states_preload() records */
    int64_t timing_ns;   /* when `start` was recorded; 0 if no launch is being timed */
    int64_t launched_ns;

    uint64_t history; /* the shapes of the last three launches */
    struct {
        struct work_key key;
        int64_t cost_ns;
        int64_t allowed_ns; /* when the throttle let it go; 0 if no lead can be learned from it */
    } previous;
};

/* How many driver calls a poll may spend. Each level includes the ones before it. */
enum poll_depth {
    POLL_DUE,    /* query only the events of launches that should have ended by now */
    POLL_EVENTS, /* query any event */
    POLL_STREAM, /* query the stream, if its newest work is unmarked */
};

/* Finds or creates a stream's state. Returns NULL if its GPU is unknown or memory has run out. */
struct stream_state *stream_state_find(const struct gpu_stream *stream);

/* Call before the runtime destroys a stream. Work that is in flight is still watched and charged.
 */
void stream_states_destroy(const struct gpu_stream *stream);

/* Frees the states of idle streams, except the most recently used. */
void stream_states_trim(unsigned kept);

/*
 * In between these two, the stream counts as busy and the gate does not query it. If its context is
 * gone, so are its events and its work, and the second may free the state.
 */
void stream_state_suspend(struct stream_state *state);
void stream_state_resume(struct stream_state *state, bool context_is_gone);

/* Makes that GPU switch to the program's context, unless the program has work there anyway. */
void stream_states_preload(const char *uuid);

/*
 * A hooked launch calls these four in order. The first returns the key under which the launch's
 * cost is learned, and keeps the state alive until the last. The second is skipped if the launch
 * has no queue. The third comes just before the driver's call, and returns whether the launch is
 * timed.
 */
struct work_key stream_state_enter(struct stream_state *state, const struct hooked_call *call);
void stream_state_note_allowed(struct stream_state *state, const struct hooked_call *call,
                               int64_t now);
bool stream_state_begin_launch(struct stream_state *state, const struct hooked_call *call);
void stream_state_end_launch(struct stream_state *state, const struct hooked_call *call,
                             bool succeeded, int64_t now);

/*
 * For a streak's launches, on a stream that is already unbounded. The first enters one in the state
 * and returns its key. The second is for one that is still in the driver, and that
 * stream_state_end_launch() will end.
 */
struct work_key stream_state_add_logged(struct stream_state *state, uint64_t shape, int64_t at_ns);
void stream_state_adopt_launch(struct stream_state *state);

/* The program has waited for the device, so the gap before its next launch teaches no lead. */
void stream_state_note_wait(struct stream_state *state);

/* These move the stream onto a queue's list of busy streams, and off it. The second frees the state
 * of a destroyed stream. */
void stream_state_attach(struct stream_state *state, struct gate_queue *queue,
                         struct list *busy_streams, int64_t now);
void stream_state_detach(struct stream_state *state);

/* Records an event after the newest pending launch, if it has none. */
void stream_state_mark(struct stream_state *state);

/*
 * Retires the launches that have ended, and raises *longest_ns to the highest of their estimates.
 * Returns whether the stream may still have work.
 */
bool stream_state_poll(struct stream_state *state, enum poll_depth depth, int64_t *longest_ns,
                       int64_t now);

/* When the pending launches should all have ended; 0 if there are none. */
static inline int64_t stream_state_due(const struct stream_state *state)
{
    return state->pacer.count ? state->pacer.first_began_ns + state->pacer.total_ns : 0;
}

/*
 * For an interval in which the gate did not run: estimates when the work that was in flight at its
 * start ended. Returns now if that work is still running. Work that was launched within the
 * interval and is still running counts for at least the time since its launch.
 */
int64_t stream_state_busy_until(const struct stream_state *state, int64_t since_ns, int64_t now);

/* When the work in flight counts as stalled, if it has not ended by then. */
int64_t stream_state_overdue_at(const struct stream_state *state);

/* Stops the pending launches' times from being learned, because they were preempted or stalled. */
void stream_state_discard_timings(struct stream_state *state);
