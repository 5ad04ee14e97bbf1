#include "client/gate/stream_state.h"

#include <stdlib.h>
#include <string.h>

#include "client/gate/capture.h"
#include "client/gate/control.h"
#include "client/gate/settings.h"

/* The time that a pair of timing events adds to the launch between them. */
#define TIMING_COST_NS (4 * USEC)

/*
 * A kernel launch that takes longer than this was loading its module or lost the CPU, so its timing
 * is discarded. Copies and graphs are exempt, because they do real work during the call.
 */
#define SLOW_CALL_NS (500 * USEC)

/* Where the gate cannot see work end, it charges for this long beyond the work's expected end. */
#define UNTIMED_WORK_NS (250 * MSEC)

/* How long work of unknown cost is assumed to have gone on while the process was stopped. */
#define UNWATCHED_WORK_NS (100 * MSEC)

/* Work is overdue this long after its expected end, or after its launch if its cost is unknown. */
#define OVERDUE_NS (200 * USEC)
#define UNMEASURED_OVERDUE_NS (50 * MSEC)

#define UNMARKED_MAX_NS (200 * USEC)

enum {
    HISTORY_BITS = 21, /* a stream's history keeps this many bits of each of three shapes */
    UNMARKED_MAX = 8,
    IDLE_STATES_MAX = 256, /* threads that exit leave their per-thread streams' states behind */
};

static void destroy_event(const struct stream_state *state, void *event)
{
    if (event)
        state->stream.runtime->destroy(&state->stream, event);
}

static uint64_t key_of(const struct gpu_stream *stream)
{
    return hash_mix(hash_mix(stream->thread, (uintptr_t)stream->context) ^
                        (uintptr_t)stream->runtime,
                    (uintptr_t)stream->handle);
}

static void state_free(struct stream_state *state)
{
    if (!state->destroyed)
        map_remove(&gate.streams_by_key, key_of(&state->stream));
    for (size_t i = 0; i < PACER_DEPTH; i++) {
        destroy_event(state, state->pending[i].start);
        destroy_event(state, state->pending[i].end);
        destroy_event(state, state->pending[i].done);
    }
    destroy_event(state, state->tail);
    destroy_event(state, state->start);
    destroy_event(state, state->marker);
    list_remove(&state->link);
    list_remove(&state->in_queue);
    free(state);
}

static bool is_unused(const struct stream_state *state)
{
    return !state->queue && state->callers == 0 && !state->suspended;
}

void stream_states_trim(unsigned kept)
{
    unsigned idle = 0;

    list_for_each_safe (state, &gate.streams, struct stream_state, link)
        if (is_unused(state) && ++idle > kept)
            state_free(state);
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

static struct stream_state *state_new(const struct gpu_stream *stream)
{
    static bool warned;
    struct stream_state *state = calloc(1, sizeof(*state));
    struct reason why;
    int r = state ? identify(stream, state->uuid, &why) : fail_no_memory(&why);

    if (r == 0 && map_put(&gate.streams_by_key, key_of(stream), state) < 0)
        r = fail_no_memory(&why);
    if (r < 0) {
        if (r == -ENOTSUP)
            gate_fatal(&why);
        if (!warned)
            gate_lacks_control(&why);
        warned = true;
        free(state);
        return NULL;
    }
    if (stream->thread)
        stream_states_trim(IDLE_STATES_MAX);
    state->stream = *stream;
    if (stream->runtime->green_context)
        state->green_context = stream->runtime->green_context(stream);
    state->gpu = hash_bytes(0, state->uuid, strlen(state->uuid));
    list_init(&state->in_queue);
    list_insert_before(gate.streams.next, &state->link);
    control_start(state);
    return state;
}

/* The list is kept with the most recently used stream first. */
struct stream_state *stream_state_find(const struct gpu_stream *stream)
{
    struct stream_state *state = list_first(&gate.streams, struct stream_state, link);

    if (state && gpu_stream_equal(&state->stream, stream))
        return state;
    state = map_get(&gate.streams_by_key, key_of(stream));
    if (!state)
        return state_new(stream);
    list_remove(&state->link);
    list_insert_before(gate.streams.next, &state->link);
    return state;
}

static bool record(struct stream_state *state, void **event, bool timed)
{
    if (capture_in_progress() || state->destroyed)
        return false;
    gate.stats.events++;
    return state->stream.runtime->record(&state->stream, event, timed) == 0;
}

static void record_tail(struct stream_state *state)
{
    if (record(state, &state->tail, false))
        state->tail_ns = state->launched_ns;
}

static bool is_surely_over(const struct stream_state *state)
{
    return clock_now() > MAX(stream_state_due(state), state->launched_ns) + UNTIMED_WORK_NS;
}

/* Takes an event, or NULL for the whole stream. Work that has failed counts as over. */
static bool is_over(const struct stream_state *state, void *event)
{
    unsigned result;

    if (state->suspended)
        return false;
    result = capture_in_progress() ? capture_query(&state->stream, state->destroyed, event)
                                   : state->stream.runtime->query(&state->stream, event);
    return is_capture_error(result) ? is_surely_over(state) : result != RESULT_NOT_READY;
}

/* The driver may give the stream's handle to a new stream, so the state gives the handle up. */
static void mark_destroyed(struct stream_state *state)
{
    if (!state->destroyed)
        map_remove(&gate.streams_by_key, key_of(&state->stream));
    state->destroyed = true;
    state->stream.handle = state;
    if (is_unused(state))
        state_free(state);
}

void stream_states_destroy(const struct gpu_stream *stream)
{
    list_for_each_safe (state, &gate.streams, struct stream_state, link) {
        if (state->stream.runtime != stream->runtime || state->stream.handle != stream->handle)
            continue;
        if (state->queue && state->unmarked && !is_over(state, NULL))
            record_tail(state);
        else
            state->unmarked = 0;
        mark_destroyed(state);
    }
}

void stream_state_suspend(struct stream_state *state)
{
    state->suspended++;
}

void stream_state_resume(struct stream_state *state, bool context_is_gone)
{
    state->suspended -= state->suspended > 0;
    if (!context_is_gone)
        return;
    memset(state->pending, 0, sizeof(state->pending));
    state->tail = state->start = state->marker = NULL;
    state->pacer = (struct pacer){ 0 };
    state->unmarked = 0;
    mark_destroyed(state);
}

/*
 * A timed event makes the GPU load the context, because the compute engine writes its timestamp. An
 * event without timing does not.
 */
void stream_states_preload(const char *uuid)
{
    list_for_each (state, &gate.streams, struct stream_state, link) {
        if (strcmp(state->uuid, uuid) != 0 || state->destroyed)
            continue;
        if (is_unused(state))
            record(state, &state->marker, true);
        return;
    }
}

void stream_state_attach(struct stream_state *state, struct gate_queue *queue,
                         struct list *busy_streams, int64_t now)
{
    state->attached_ns = now;
    list_move_to_end(busy_streams, &state->in_queue);
    state->queue = queue;
}

void stream_state_detach(struct stream_state *state)
{
    list_remove(&state->in_queue);
    state->queue = NULL;
    if (state->destroyed && is_unused(state))
        state_free(state);
}

/*
 * One kernel and grid often serve several layers of a model, at very different costs. The kernel's
 * arguments would tell those apart, but they include pointers that keep changing. The preceding
 * launches tell them apart just as well, so the key includes those.
 */
static struct work_key next_kernel_key(struct stream_state *state, uint64_t shape)
{
    struct work_key key = { shape ^ state->gpu, state->history };

    state->history = (state->history << HISTORY_BITS ^ shape >> (64 - HISTORY_BITS)) << 1 >> 1;
    return key;
}

struct work_key stream_state_enter(struct stream_state *state, const struct hooked_call *call)
{
    state->callers++;
    if (call->kind == LAUNCH_COPY)
        return (struct work_key){ call->shape ^ state->gpu, 0 };
    return next_kernel_key(state, call->shape);
}

struct work_key stream_state_add_logged(struct stream_state *state, uint64_t shape, int64_t at_ns)
{
    state->launched_ns = at_ns;
    return next_kernel_key(state, shape);
}

void stream_state_adopt_launch(struct stream_state *state)
{
    state->callers++;
    state->launching++;
}

void stream_state_note_allowed(struct stream_state *state, const struct hooked_call *call,
                               int64_t now)
{
    state->previous.key = call->key;
    state->previous.cost_ns = call->cost_ns;
    state->previous.allowed_ns =
        call->paced && call->cost_ns != UNMEASURED && !call->waits ? now : 0;
}

void stream_state_note_wait(struct stream_state *state)
{
    state->previous.allowed_ns = 0;
}

bool stream_state_begin_launch(struct stream_state *state, const struct hooked_call *call)
{
    state->launching++;
    if (!call->paced || state->timing_ns || !costs_wants_sample(&gate_costs, call->key) ||
        !record(state, &state->start, true))
        return false;
    state->timing_ns = clock_now();
    gate.stats.timed++;
    return true;
}

static struct pending_launch *newest_pending(struct stream_state *state)
{
    const struct pacer *pacer = &state->pacer;

    return pacer->count ? &state->pending[(pacer->first + pacer->count - 1) % PACER_DEPTH] : NULL;
}

static void clear_unmarked(struct stream_state *state)
{
    state->unmarked = 0;
    state->unmarked_ns = 0;
    state->unbounded = false;
}

void stream_state_mark(struct stream_state *state)
{
    struct pending_launch *pending = newest_pending(state);

    if (!pending || pending->marked)
        return;
    pending->marked =
        record(state, pending->timed ? &pending->end : &pending->done, pending->timed);
    if (pending->marked)
        clear_unmarked(state);
    else
        pending->timed = pending->sample_valid = false;
}

static void take_start_event(struct stream_state *state, struct pending_launch *pending,
                             bool is_kernel, int64_t due_ns, int64_t now)
{
    void *spare = pending->start;

    pending->start = state->start;
    state->start = spare;
    pending->sample_valid = !is_kernel || now - state->timing_ns < SLOW_CALL_NS;
    pending->idle_ns = is_kernel ? MAX(now - MAX(state->timing_ns, due_ns), 0) : 0;
}

static void add_pending(struct stream_state *state, const struct hooked_call *call, int64_t now)
{
    const bool alone = call->timed || call->cost_ns == UNMEASURED || state->stream.thread;
    struct pending_launch *pending = newest_pending(state);
    int64_t due_ns = stream_state_due(state);

    if (pending && !pending->marked && !alone && pending->longest_ns != UNMEASURED) {
        pacer_extend(&state->pacer, call->cost_ns);
        pending->longest_ns = MAX(pending->longest_ns, call->cost_ns);
    } else {
        pacer_launched(&state->pacer, call->cost_ns, now);
        pending = newest_pending(state);
        pending->key = call->key;
        pending->longest_ns = call->cost_ns;
        pending->timed = call->timed;
        pending->marked = pending->sample_valid = false;
    }
    if (call->timed)
        take_start_event(state, pending, call->kind != LAUNCH_COPY && call->kind != LAUNCH_GRAPH,
                         due_ns, now);
    state->unmarked++;
    state->unmarked_ns += call->cost_ns;
    if (alone || state->unmarked >= UNMARKED_MAX || state->unmarked_ns >= UNMARKED_MAX_NS)
        stream_state_mark(state);
}

void stream_state_end_launch(struct stream_state *state, const struct hooked_call *call,
                             bool succeeded, int64_t now)
{
    state->launched_ns = now;
    if (succeeded && call->paced && state->pacer.count < PACER_DEPTH && !capture_in_progress()) {
        add_pending(state, call, now);
    } else if (succeeded) {
        state->unmarked = UNMARKED_MAX;
        state->unbounded = true;
        if (state->stream.thread && state->queue)
            record_tail(state);
    }
    state->launching--;
    state->callers--;
    if (call->timed)
        state->timing_ns = 0;
}

/* The time that a launch which has ended took, or UNMEASURED. */
static int64_t measured_cost(const struct stream_state *state, const struct pending_launch *pending)
{
    float ms;

    if (!pending->sample_valid || capture_in_progress() || state->suspended ||
        !state->stream.runtime->elapsed(&state->stream, pending->start, pending->end, &ms))
        return UNMEASURED;
    return MAX((int64_t)(ms * MSEC) - pending->idle_ns - TIMING_COST_NS, USEC);
}

static bool oldest_is_over(struct stream_state *state, enum poll_depth depth, int64_t now)
{
    struct pacer *pacer = &state->pacer;
    const struct pending_launch *pending = &state->pending[pacer->first];
    bool is_due = now >= pacer->first_began_ns + pacer->cost_ns[pacer->first];

    if (!pending->marked || (depth == POLL_DUE && !is_due))
        return is_due;
    if (is_over(state, pending->timed ? pending->end : pending->done))
        return true;
    pacer_still_running(pacer, now);
    return false;
}

static void retire_oldest(struct stream_state *state, int64_t *longest_ns, int64_t now)
{
    const struct pending_launch *pending = &state->pending[state->pacer.first];
    int64_t cost_ns = measured_cost(state, pending);

    if (cost_ns != UNMEASURED)
        costs_learn(&gate_costs, pending->key, cost_ns);
    *longest_ns = MAX(*longest_ns, pending->longest_ns);
    gate.stats.longest_ns = MAX(gate.stats.longest_ns, pending->longest_ns);
    pacer_finished(&state->pacer, now);
    if (state->pacer.count == 0) /* reuse the first slots, so that a stream needs few events */
        state->pacer.first = 0;
}

static bool stream_is_idle(const struct stream_state *state)
{
    if (state->tail_ns == state->launched_ns)
        return is_over(state, state->tail);
    if (state->destroyed || gpu_stream_is_anothers(&state->stream))
        return is_surely_over(state);
    return is_over(state, NULL);
}

bool stream_state_poll(struct stream_state *state, enum poll_depth depth, int64_t *longest_ns,
                       int64_t now)
{
    while (state->pacer.count && oldest_is_over(state, depth, now))
        retire_oldest(state, longest_ns, now);
    if (state->unmarked && !state->launching && (depth == POLL_STREAM || state->unbounded) &&
        stream_is_idle(state)) {
        while (state->pacer.count)
            retire_oldest(state, longest_ns, now);
        clear_unmarked(state);
    }
    return state->launching || state->suspended || state->unmarked || state->pacer.count;
}

int64_t stream_state_busy_until(const struct stream_state *state, int64_t since_ns, int64_t now)
{
    const struct pacer *pacer = &state->pacer;
    bool launched_since = state->launching || state->launched_ns > since_ns;
    int64_t until_ns = state->unbounded ? since_ns + UNWATCHED_WORK_NS : pacer->first_began_ns;
    bool newest_runs = state->unmarked && !state->launching && !stream_is_idle(state);

    if (newest_runs && !launched_since)
        return now;
    if (launched_since) /* the estimates may now count from after the interval */
        until_ns = MIN(until_ns, since_ns + (state->unbounded ? UNWATCHED_WORK_NS : 0));
    for (unsigned i = 0; i < pacer->count; i++) {
        unsigned slot = (pacer->first + i) % PACER_DEPTH;
        const struct pending_launch *pending = &state->pending[slot];
        int64_t cost_ns;

        if (pending->marked && !is_over(state, pending->timed ? pending->end : pending->done)) {
            if (!launched_since || i < pacer->count - 1)
                return now;
            newest_runs = !state->launching;
        }
        cost_ns = MAX(measured_cost(state, pending), pacer->cost_ns[slot]);
        until_ns += cost_ns == UNMEASURED ? UNWATCHED_WORK_NS : cost_ns;
    }
    if (newest_runs) /* its launch may have come just before the stop, and not just after it */
        until_ns = MAX(until_ns, since_ns + (now - state->launched_ns));
    return CLAMP(until_ns, since_ns, now);
}

int64_t stream_state_overdue_at(const struct stream_state *state)
{
    const struct pacer *pacer = &state->pacer;

    if (state->launching || state->unbounded || pacer->unmeasured)
        return MAX(state->launched_ns, state->attached_ns) + UNMEASURED_OVERDUE_NS;
    return pacer->first_began_ns + pacer->total_ns + pacer->total_ns / 8 + OVERDUE_NS;
}

void stream_state_discard_timings(struct stream_state *state)
{
    for (size_t i = 0; i < PACER_DEPTH; i++)
        state->pending[i].sample_valid = false;
}
