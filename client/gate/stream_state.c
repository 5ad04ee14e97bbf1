#include "client/gate/stream_state.h"

#include <stdlib.h>
#include <string.h>

#include "client/gate/control.h"
#include "client/gate/settings.h"

/* What a pair of timing events adds to the launch between them. */
#define TIMING_COST_NS (4 * USEC)

/* A slower launch was loading its kernel, or lost the CPU. Copies and graphs work during theirs. */
#define SLOW_CALL_NS (500 * USEC)

/* During a capture nothing can be seen to end, so work is taken to last this long. */
#define UNSEEN_WORK_NS (10 * MSEC)

#define UNMARKED_MAX_NS (200 * USEC)

enum {
    UNMARKED_MAX = 8,
    IDLE_LANES_MAX = 256, /* threads that exit leave theirs behind */
};

struct capture {
    struct list link;
    struct gpu_stream stream;
};

void capture_begin(const struct gpu_stream *stream)
{
    struct capture *capture = malloc(sizeof(*capture));

    if (!capture) {
        gate.closed = true; /* better unmanaged than a broken capture */
        return;
    }
    capture->stream = *stream;
    list_append(&gate.captures, &capture->link);
}

void capture_end(const struct gpu_stream *stream)
{
    list_for_each (capture, &gate.captures, struct capture, link) {
        if (gpu_stream_equal(&capture->stream, stream)) {
            list_remove(&capture->link);
            free(capture);
            return;
        }
    }
}

bool is_any_capturing(void)
{
    return !list_empty(&gate.captures);
}

static void destroy_event(const struct lane *lane, void *event)
{
    if (event)
        lane->stream.runtime->destroy(&lane->stream, event);
}

static void lane_free(struct lane *lane)
{
    for (size_t i = 0; i < PACER_DEPTH; i++) {
        destroy_event(lane, lane->flights[i].start);
        destroy_event(lane, lane->flights[i].end);
        destroy_event(lane, lane->flights[i].done);
    }
    destroy_event(lane, lane->tail);
    destroy_event(lane, lane->start);
    destroy_event(lane, lane->marker);
    list_remove(&lane->link);
    list_remove(&lane->in_queue);
    free(lane);
}

/* A lane that a thread is launching on is not the one about to go. */
void lanes_drop(const struct gpu_runtime *runtime, const void *handle)
{
    list_for_each_safe (lane, &gate.lanes, struct lane, link)
        if (lane->stream.runtime == runtime && (!handle || lane->stream.handle == handle) &&
            lane->callers == 0)
            lane_free(lane);
}

static void trim_idle_lanes(void)
{
    unsigned idle = 0;

    list_for_each_safe (lane, &gate.lanes, struct lane, link)
        if (!lane->queue && lane->callers == 0 && ++idle > IDLE_LANES_MAX)
            lane_free(lane);
}

static int identify(const struct gpu_stream *stream, char uuid[UUID_BYTES], struct reason *why)
{
    const struct gpu_runtime *runtime = stream->runtime;
    int r = runtime->identify(stream, uuid, why);

    if (r == 0 && gate_settings()->needs_mps && runtime->is_under_mps &&
        !runtime->is_under_mps(stream))
        return fail(why, -ENOTSUP,
                    "only MPS can keep this program to its CUs, and it is not in use");
    return r;
}

static struct lane *lane_new(const struct gpu_stream *stream)
{
    static bool warned;
    struct lane *lane = calloc(1, sizeof(*lane));
    struct reason why;
    int r = lane ? identify(stream, lane->uuid, &why) : fail_no_memory(&why);

    if (r < 0) {
        if (r == -ENOTSUP || gate_settings()->strict)
            gate_fatal(&why);
        if (!warned)
            gate_log("%s; running unmanaged", why.text);
        warned = true;
        free(lane);
        return NULL;
    }
    trim_idle_lanes();
    lane->stream = *stream;
    lane->gpu = hash_bytes(0, lane->uuid, strlen(lane->uuid));
    list_init(&lane->in_queue);
    list_insert_before(gate.lanes.next, &lane->link);
    control_start(lane);
    return lane;
}

/* The most recently used come first. */
struct lane *lane_of(const struct gpu_stream *stream)
{
    list_for_each (lane, &gate.lanes, struct lane, link) {
        if (gpu_stream_equal(&lane->stream, stream)) {
            list_remove(&lane->link);
            list_insert_before(gate.lanes.next, &lane->link);
            return lane;
        }
    }
    return lane_new(stream);
}

static bool record(struct lane *lane, void **event, bool timed)
{
    if (is_any_capturing())
        return false;
    gate.tally.events++;
    return lane->stream.runtime->record(&lane->stream, event, timed) == 0;
}

/* Takes an event, or NULL for the whole stream. Work that has failed counts as over. */
static bool is_over(const struct lane *lane, void *event)
{
    return lane->stream.runtime->query(&lane->stream, event) != RESULT_NOT_READY;
}

/* The compute engine writes a timing event's time, so it needs the context. Others do not. */
void lanes_preload(const char *uuid)
{
    list_for_each (lane, &gate.lanes, struct lane, link) {
        if (strcmp(lane->uuid, uuid) != 0)
            continue;
        if (!lane->queue && lane->callers == 0)
            record(lane, &lane->marker, true);
        return;
    }
}

void lane_prepare(struct lane *lane, struct call *call)
{
    lane->launching++;
    call->timed = call->paced && !lane->timing_ns && costs_wants_sample(&gate_costs, call->key) &&
                  record(lane, &lane->start, true);
    if (call->timed) {
        lane->timing_ns = clock_now();
        gate.tally.timed++;
    }
}

static struct flight *newest_flight(struct lane *lane)
{
    const struct pacer *pacer = &lane->pacer;

    return pacer->count ? &lane->flights[(pacer->first + pacer->count - 1) % PACER_DEPTH] : NULL;
}

static void clear_unmarked(struct lane *lane)
{
    lane->unmarked = 0;
    lane->unmarked_ns = 0;
    lane->unbounded = false;
}

void lane_mark(struct lane *lane)
{
    struct flight *flight = newest_flight(lane);

    if (!flight || flight->marked)
        return;
    flight->marked = record(lane, flight->timed ? &flight->end : &flight->done, flight->timed);
    if (flight->marked)
        clear_unmarked(lane);
    else
        flight->timed = flight->learns = false;
}

static void take_start_event(struct lane *lane, struct flight *flight, bool is_kernel,
                             int64_t due_ns, int64_t now)
{
    void *spare = flight->start;

    flight->start = lane->start;
    lane->start = spare;
    flight->learns = !is_kernel || now - lane->timing_ns < SLOW_CALL_NS;
    flight->idle_ns = is_kernel ? MAX(now - MAX(lane->timing_ns, due_ns), 0) : 0;
}

static void add_flight(struct lane *lane, const struct call *call, int64_t now)
{
    const bool alone = call->timed || call->cost_ns == UNMEASURED || lane->stream.thread;
    struct flight *flight = newest_flight(lane);
    int64_t due_ns = lane_due(lane);

    if (flight && !flight->marked && !alone && flight->longest_ns != UNMEASURED) {
        pacer_extend(&lane->pacer, call->cost_ns);
        flight->longest_ns = MAX(flight->longest_ns, call->cost_ns);
    } else {
        pacer_launched(&lane->pacer, call->cost_ns, now);
        flight = newest_flight(lane);
        flight->key = call->key;
        flight->longest_ns = call->cost_ns;
        flight->timed = call->timed;
        flight->marked = flight->learns = false;
    }
    if (call->timed)
        take_start_event(lane, flight, call->kind != LAUNCH_COPY && call->kind != LAUNCH_GRAPH,
                         due_ns, now);
    lane->unmarked++;
    lane->unmarked_ns += call->cost_ns;
    if (alone || lane->unmarked >= UNMARKED_MAX || lane->unmarked_ns >= UNMARKED_MAX_NS)
        lane_mark(lane);
}

void lane_launched(struct lane *lane, const struct call *call, bool succeeded, int64_t now)
{
    if (succeeded && call->paced && lane->pacer.count < PACER_DEPTH) {
        add_flight(lane, call, now);
    } else if (succeeded) {
        lane->unmarked = UNMARKED_MAX;
        lane->unbounded = true;
        if (lane->stream.thread && lane->queue)
            record(lane, &lane->tail, false);
    }
    lane->launching--;
    lane->launched_ns = now;
    if (call->timed)
        lane->timing_ns = 0;
}

static void learn(const struct lane *lane, const struct flight *flight)
{
    float ms;

    if (lane->stream.runtime->elapsed(&lane->stream, flight->start, flight->end, &ms))
        costs_learn(&gate_costs, flight->key,
                    MAX((int64_t)(ms * MSEC) - flight->idle_ns - TIMING_COST_NS, USEC));
}

static bool oldest_is_over(struct lane *lane, enum effort effort, int64_t now)
{
    struct pacer *pacer = &lane->pacer;
    const struct flight *flight = &lane->flights[pacer->first];
    bool is_due = now >= pacer->first_began_ns + pacer->cost_ns[pacer->first];

    if (!flight->marked || (effort == GLANCE && !is_due))
        return is_due;
    if (is_over(lane, flight->timed ? flight->end : flight->done))
        return true;
    pacer_still_running(pacer, now);
    return false;
}

static void land_oldest(struct lane *lane, int64_t *longest_ns, int64_t now)
{
    const struct flight *flight = &lane->flights[lane->pacer.first];

    if (flight->learns)
        learn(lane, flight);
    *longest_ns = MAX(*longest_ns, flight->longest_ns);
    gate.tally.longest_ns = MAX(gate.tally.longest_ns, flight->longest_ns);
    pacer_finished(&lane->pacer, now);
}

static bool stream_is_idle(const struct lane *lane)
{
    return (lane->stream.thread && !lane->tail) || is_over(lane, lane->tail);
}

bool lane_poll(struct lane *lane, enum effort effort, int64_t *longest_ns, int64_t now)
{
    if (is_any_capturing())
        return lane->launching || now - lane->launched_ns < UNSEEN_WORK_NS;
    while (lane->pacer.count && oldest_is_over(lane, effort, now))
        land_oldest(lane, longest_ns, now);
    if (lane->unmarked && !lane->launching && (effort == THOROUGH || lane->unbounded) &&
        stream_is_idle(lane)) {
        while (lane->pacer.count)
            land_oldest(lane, longest_ns, now);
        clear_unmarked(lane);
    }
    return lane->launching || lane->unmarked || lane->pacer.count;
}

void lane_distrust(struct lane *lane)
{
    for (size_t i = 0; i < PACER_DEPTH; i++)
        lane->flights[i].learns = false;
}
