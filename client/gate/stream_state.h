/*
 * One of the program's streams, and what it has in flight. Calls to the driver cost a program
 * that is bound by its launches, so an event marks only the end of a few paced launches together,
 * and estimates stand in between. Where the last work is unmarked, the whole stream is asked about.
 */
#pragma once

#include "client/common/gpu_runtime.h"
#include "client/gate/call.h"
#include "client/gate/gate.h"
#include "core/pacing/pacer.h"

/* One launch or several. The events are made on first use, and serve the slot's later tenants. */
struct pending_launch {
    struct work_key key;
    int64_t longest_ns;
    int64_t idle_ns; /* of the timed span, before the launch had arrived */
    bool marked, timed, sample_valid;
    void *start, *end; /* timing events */
    void *done;        /* in place of end, where its time is not wanted */
};

struct stream_state {
    struct list link;
    struct gpu_stream stream;
    char uuid[UUID_BYTES];
    uint64_t gpu; /* a hash of it */
    unsigned callers, launching;

    struct gate_queue *queue; /* that its work is charged to; NULL once it has drained */
    struct list in_queue;

    struct pacer pacer;
    struct pending_launch pending[PACER_DEPTH];
    unsigned unmarked; /* launches since the last event */
    int64_t unmarked_ns;
    bool unbounded;    /* some of them were not paced, and are not among the flights */
    void *tail;        /* after those, where other threads cannot name the stream */
    void *start;       /* before the launch that is being timed */
    void *marker;      /* for preloading */
    int64_t timing_ns; /* since when; 0 if none is */
    int64_t launched_ns;

    uint64_t history; /* the last few launches' shapes */
    struct {
        struct work_key key;
        int64_t cost_ns, allowed_ns; /* 0 if there is nothing to learn from it */
    } previous;
};

/* Finds or makes it. NULL if its GPU is unknown or memory has run out. */
struct stream_state *stream_state_find(const struct gpu_stream *stream);

/* Before the runtime destroys a stream or, given NULL, perhaps any of them. */
void stream_states_drop(const struct gpu_runtime *runtime, const void *handle);

/* Makes that GPU switch to the program's context, unless the program has work there anyway. */
void stream_states_preload(const char *uuid);

/* Around the launch itself. */
void stream_state_begin_launch(struct stream_state *state, struct hooked_call *call);
void stream_state_end_launch(struct stream_state *state, const struct hooked_call *call,
                             bool succeeded, int64_t now);

/* Marks the newest flight, for a caller with time to spare. */
void stream_state_mark(struct stream_state *state);

enum poll_depth {
    POLL_DUE,    /* asks only about what should have ended */
    POLL_EVENTS, /* about any mark */
    POLL_STREAM, /* and about unmarked work */
};

/* Whether it may still have work. Raises *longest_ns to the estimates of launches that have ended.
 */
bool stream_state_poll(struct stream_state *state, enum poll_depth depth, int64_t *longest_ns,
                       int64_t now);

/* When its flights should all be over; 0 if there are none. */
static inline int64_t stream_state_due(const struct stream_state *state)
{
    return state->pacer.count ? state->pacer.first_began_ns + state->pacer.total_ns : 0;
}

/* What is in flight was preempted or has taken so long that its time says nothing of its cost. */
void stream_state_discard_timings(struct stream_state *state);

/* While any stream of the process is capturing, the gate records and queries nothing. */
void capture_begin(const struct gpu_stream *stream);
void capture_end(const struct gpu_stream *stream);
bool capture_in_progress(void);
