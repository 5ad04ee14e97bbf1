#include "client/gate/streak.h"

#include <assert.h>

#include "client/gate/hook.h"
#include "client/gate/usage.h"

/* A thread logs its launch in nanoseconds, unless it has lost its CPU. */
#define LOGGING_POLL_NS (10 * USEC)

alignas(STREAK_ALIGNMENT) struct streak streak;
static_assert(sizeof(streak) <= STREAK_ALIGNMENT, "the streak must lie in one page");

/* A lease can come into force without the gate's lock, and then takes the launches. */
static bool any_lease_is_open(void)
{
    list_for_each (queue, &gate.queues, struct gate_queue, link)
        if (queue->library_owned)
            return true;
    return false;
}

/* A thread's own stream needs an event after each launch, since no other thread can query it. */
static bool needs_only_logging(const struct stream_state *state, int64_t now)
{
    return state->queue && gate_queue_runs_free(state->queue, now) && state->unbounded &&
           state->attached_ns >= state->queue->any_wait_ns && !state->previous.allowed_ns &&
           !state->stream.thread && !state->destroyed && !state->suspended;
}

void streak_open(const struct hooked_call *call, int64_t now)
{
    struct stream_state *state = call->state;

    if (streak.phase != STREAK_OFF || !is_kernel_launch(call) || !needs_only_logging(state, now) ||
        !gate.monitor.available || gate.closed || capture_in_progress() || any_lease_is_open())
        return;
    streak.seqcount = state->queue->free_seqcount;
    streak.page = state->queue->lease_client->page;
    streak.library = call->hook->library;
    streak.handle = call->stream;
    streak.per_thread = call->hook->per_thread;
    streak.is_default = !state->stream.handle;
    streak.context = state->stream.context;
    streak.get_context = streak.library->get_context;
    streak.state = state;
    streak.opened_ns = now;
    streak.opened_ticks = streak_ticks();
    streak.phase = STREAK_OPEN;
}

bool streak_locates_context(void)
{
    struct gpu_stream stream = { 0 };

    return streak.library->runtime->locate(&stream) == 0 && stream.context == streak.context;
}

/*
 * The clock is read at both ends of the streak, so the counter's rate need not be known. Even if
 * two CPUs' counters disagree, the launches stay in order and within the streak.
 */
static void enter_log(void)
{
    struct stream_state *state = streak.state;
    int64_t now = clock_now(), at_ns = streak.opened_ns;
    int64_t all_ticks = (int64_t)(streak_ticks() - streak.opened_ticks);
    double ns_per_tick = (double)(now - streak.opened_ns) / (double)MAX(all_ticks, 1);

    for (unsigned i = 0; i < streak.length; i++) {
        int64_t ticks = MIN((int64_t)(streak.log[i].ticks - streak.opened_ticks), all_ticks);
        int64_t since_ns = (int64_t)((double)MAX(ticks, 0) * ns_per_tick);

        at_ns = CLAMP(streak.opened_ns + since_ns, at_ns, now);
        gate_queue_count_logged(state->queue,
                                stream_state_add_logged(state, streak.log[i].shape, at_ns), at_ns);
    }
    for (size_t kind = 0; kind < LAUNCH_KINDS; kind++) {
        gate.stats.launches[kind] += streak.launches[kind];
        streak.launches[kind] = 0;
    }
    gate.stats.logged += streak.length;
    streak.length = 0;
}

void streak_end(void)
{
    for (;;) {
        enum streak_phase phase = streak.phase;

        if (phase == STREAK_OFF || phase == STREAK_OVERTAKEN)
            return;
        if (phase == STREAK_LOGGING)
            sleep_until(clock_now() + LOGGING_POLL_NS);
        else if (streak_move(phase, phase == STREAK_OPEN ? STREAK_OFF : STREAK_OVERTAKEN))
            break;
    }
    if (streak.length)
        enter_log();
    if (streak.phase == STREAK_OVERTAKEN)
        stream_state_adopt_launch(streak.state);
}

/* The streak is off here only in a child that a signal handler has forked during the launch. */
struct stream_state *streak_take_launch(void)
{
    return streak_move(STREAK_OVERTAKEN, STREAK_OFF) ? streak.state : NULL;
}

bool streak_stop(void)
{
    bool stopped;

    gate_lock();
    stopped = streak.phase == STREAK_OFF;
    gate_unlock();
    return stopped;
}
