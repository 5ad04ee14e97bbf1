#include "client/gate/cancellation.h"
#include "client/gate/connection.h"
#include "client/gate/context_drop.h"
#include "client/gate/hook.h"
#include "client/gate/monitor.h"
#include "client/gate/throttle.h"

static struct gpu_stream stream_of(const struct hooked_call *call)
{
    return gpu_stream_of(call->hook->library->runtime, call->stream, call->hook->per_thread);
}

/*
 * A launch into a graph capture runs nothing on the device. locate() fails for it, so the gate lets
 * it through untouched.
 */
static void before_launch(struct hooked_call *call)
{
    struct gpu_stream stream = stream_of(call);
    struct stream_state *state;

    if (library_locate(call->hook->library, &stream) < 0)
        return;
    gate_lock();
    state = stream_state_find(&stream);
    if (state) {
        throttle_launch(call, state);
        call->timed = stream_state_begin_launch(state, call);
        call->state = state;
        if (call->kind == LAUNCH_COPY && state->queue)
            gate_queue_wake_daemon(state->queue);
    }
    gate_unlock();

    /*
     * A copy may block until it is done, so the daemon and the monitor are woken before it. Other
     * launches wake them afterwards, while the device is at work.
     */
    if (call->kind == LAUNCH_COPY)
        monitor_wake();
}

/* With no daemon the monitor has no work to watch, and waking it would only slow each launch. */
static bool any_queue_is_connected(void)
{
    list_for_each (queue, &gate.queues, struct gate_queue, link)
        if (queue->lease_client)
            return true;
    return false;
}

static void after_launch(struct hooked_call *call, bool succeeded)
{
    bool watched;
    int64_t now;

    gate_lock();
    now = clock_now();
    stream_state_end_launch(call->state, call, succeeded, now);
    if (call->state->queue)
        gate_queue_wake_daemon(call->state->queue);
    if (succeeded && (call->guarded || !call->hook->library->guard))
        streak_open(call, now);
    watched = any_queue_is_connected();
    gate_unlock();
    call->state = NULL;
    if (watched)
        monitor_wake();
}

static void after_waiting(const struct hooked_call *call)
{
    gate_lock();
    list_for_each (queue, &gate.queues, struct gate_queue, link)
        if (call->action != CALL_POLL || gate_queue_counts_requests(queue))
            gate_queue_after_wait(queue, clock_now());
    gate_unlock();
    if (call->action != CALL_POLL && gate.after_wait)
        gate.after_wait();
}

/*
 * The gate cannot tell where such a launch goes. The launch is held and charged as if it went to
 * the current default stream, which is all the control that the gate has.
 */
static void before_unpaced_launch(struct hooked_call *call)
{
    hook_bypassed(call->hook, "well enough to find its streams");
    before_launch(call);
}

/* Work that is over is retired first, since the gate cannot ask about a capturing stream. */
static void before_capture(const struct hooked_call *call)
{
    struct gpu_stream stream = stream_of(call);

    library_locate(call->hook->library, &stream);
    gate_lock();
    list_for_each (queue, &gate.queues, struct gate_queue, link)
        gate_queue_poll(queue, POLL_STREAM, clock_now());
    capture_begin(&stream);
    capture_begin_joining();
    gate_unlock();
}

static void before_change(const struct hooked_call *call)
{
    struct gpu_stream stream = stream_of(call);

    gate_lock();
    if (call->action == CALL_JOIN_CAPTURE) {
        capture_begin_joining();
    } else if (stream.handle && !stream.thread) {
        stream_states_destroy(&stream);
        capture_end(&stream);
    }
    gate_unlock();
}

static void after_change(const struct hooked_call *call, unsigned result)
{
    struct gpu_stream stream = stream_of(call);

    gate_lock();
    if (call->action == CALL_BEGIN_CAPTURE || call->action == CALL_JOIN_CAPTURE)
        capture_end_joining();
    if ((call->action == CALL_BEGIN_CAPTURE && result != 0) ||
        (call->action == CALL_END_CAPTURE && result != RESULT_CAPTURE_WRONG_THREAD))
        capture_end(&stream);
    gate_unlock();
}

/* After a failed call the gate makes no driver call, so the error stays the thread's last one. */
static bool finish_call(struct hooked_call *call, unsigned result)
{
    const struct hooked_library *library = call->hook->library;
    bool succeeded = result == 0, more;

    if (succeeded)
        call->done += call->piece;
    more = succeeded && call->done < call->bytes;

    if (call->state)
        after_launch(call, succeeded);
    if (succeeded && !more &&
        (call->action == CALL_WAIT || call->action == CALL_POLL || call->waits))
        after_waiting(call);
    if (call->action >= CALL_BEGIN_CAPTURE && call->action < CALL_DROP_CONTEXT)
        after_change(call, result);
    else if (call->action >= CALL_DROP_CONTEXT)
        context_drop_end(call, succeeded);
    call->result = result;
    if (call->extension && !call->answered)
        call->extension->end(call);
    if (call->guarded)
        library->guard->leave(call);
    if (call->repeats)
        more = true;
    else if ((!succeeded || call->asks_for_room) && library->retry)
        more |= library->retry(call);
    call->guarded = call->repeats = false;
    gate_entered = false;
    return more;
}

/* A call that its thread was cancelled in never returns, so the gate treats the call as failed. */
static void abandon_call(void *call)
{
    int cancel_state = cancellation_defer();

    finish_call(call, RESULT_NOT_INITIALIZED);
    cancellation_restore(cancel_state);
}

/*
 * Whether the gate acts on the call only if it fails. A framework makes dozens of such calls for
 * each request, so they skip everything else.
 */
static bool only_passes(const struct hooked_call *call)
{
    return call->action == CALL_PASS && !call->extension && !call->asks_for_room &&
           !call->hook->library->guard;
}

/* The real function runs with the program's own cancellation state, as it would natively. */
void *call_begin(struct hooked_call *call, struct hook *hook, void *real)
{
    const struct call_guard *guard = hook->library->guard;
    int cancel_state;

    call->hook = hook;
    call->piece = call->bytes - call->done;
    call->nested = gate_entered;
    if (call->nested)
        return hook_nested(hook);
    gate_entered = true;
    if (only_passes(call)) {
        _pthread_cleanup_push(&call->cleanup, abandon_call, call);
        return real;
    }

    cancel_state = cancellation_defer();
    if (guard)
        guard->await(call);
    call->answered = call->extension && !call->extension->begin(call);
    if (call->answered) {
        call->action = CALL_PASS;
        real = NULL;
    }
    if (call->action == CALL_LAUNCH)
        before_launch(call);
    else if (call->action == CALL_UNPACED)
        before_unpaced_launch(call);
    else if (call->action == CALL_BEGIN_CAPTURE)
        before_capture(call);
    else if (call->action == CALL_JOIN_CAPTURE || call->action == CALL_DROP_STREAM)
        before_change(call);
    else if (call->action >= CALL_DROP_CONTEXT)
        context_drop_begin(call);

    /* A held launch is outside the guard, so that its program can be evicted meanwhile. */
    if (guard && real && !guard->enter(call)) {
        call->result = RESULT_NOT_INITIALIZED;
        call->repeats = true;
        real = NULL;
    }
    _pthread_cleanup_push(&call->cleanup, abandon_call, call);
    cancellation_restore(cancel_state);
    return real;
}

bool call_end(struct hooked_call *call)
{
    int cancel_state;
    bool more;

    if (call->nested)
        return false;
    _pthread_cleanup_pop(&call->cleanup, false);
    if (call->result == 0 && only_passes(call)) {
        gate_entered = false;
        return false;
    }
    cancel_state = cancellation_defer();
    more = finish_call(call, call->result);
    cancellation_restore(cancel_state);
    return more;
}

bool call_end_logged(struct hooked_call *call, struct hook *hook, unsigned result)
{
    int cancel_state = cancellation_defer();
    bool more;

    call->hook = hook;
    gate_lock();
    call->state = streak_take_launch();
    gate_unlock();
    more = finish_call(call, result);
    cancellation_restore(cancel_state);
    return more;
}

void call_abandon_logged(void *hook)
{
    struct hooked_call call = plain_call(CALL_LAUNCH, NULL);

    call_end_logged(&call, hook, RESULT_NOT_INITIALIZED);
}
