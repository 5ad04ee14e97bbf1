#include "client/gate/cancellation.h"
#include "client/gate/connection.h"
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

    if (!library_bind(call->hook->library) || stream.runtime->locate(&stream) < 0)
        return;
    gate_lock();
    state = gate.closed ? NULL : stream_state_find(&stream);
    if (state && call->action == CALL_UNPACED) {
        connection_find_queue(state->uuid); /* opens the queue, so that status shows the call */
    } else if (state) {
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

static void after_launch(struct hooked_call *call, bool succeeded)
{
    gate_lock();
    stream_state_end_launch(call->state, call, succeeded, clock_now());
    if (call->state->queue)
        gate_queue_wake_daemon(call->state->queue);
    gate_unlock();
    call->state = NULL;
    monitor_wake();
}

static void after_waiting(void)
{
    gate_lock();
    if (!gate.closed)
        list_for_each (queue, &gate.queues, struct gate_queue, link)
            gate_queue_after_wait(queue, clock_now());
    gate_unlock();
}

static void before_change(const struct hooked_call *call)
{
    struct gpu_stream stream = stream_of(call);

    gate_lock();
    if (call->action == CALL_BEGIN_CAPTURE) {
        capture_begin(&stream);
    } else if (call->action == CALL_DROP_CONTEXT && !gate.closed) {
        stream_states_drop(stream.runtime, NULL);
    } else if (stream.handle && !stream.thread && !gate.closed) {
        capture_end(&stream);
        stream_states_drop(stream.runtime, stream.handle);
    }
    gate_unlock();
}

static void after_capture(const struct hooked_call *call)
{
    struct gpu_stream stream = stream_of(call);

    gate_lock();
    capture_end(&stream);
    gate_unlock();
}

/* After a failed call the gate makes no driver call, so the error stays the thread's last one. */
static bool finish_call(struct hooked_call *call, unsigned result)
{
    bool succeeded = result == 0, more;

    call->done += call->piece;
    more = succeeded && call->done < call->bytes;

    if (call->state)
        after_launch(call, succeeded);
    if (succeeded && !more && (call->action == CALL_WAIT || call->waits))
        after_waiting();
    if ((call->action == CALL_BEGIN_CAPTURE && !succeeded) ||
        (call->action == CALL_END_CAPTURE && result != RESULT_CAPTURE_WRONG_THREAD))
        after_capture(call);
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

/* The real function runs with the program's own cancellation state, as it would natively. */
void call_begin(struct hooked_call *call, struct hook *hook)
{
    int cancel_state;

    call->hook = hook;
    call->piece = call->bytes - call->done;
    call->nested = gate_entered;
    if (call->nested)
        return;
    cancel_state = cancellation_defer();
    gate_entered = true;

    switch (call->action) {
    case CALL_UNPACED:
        hook->unpaced++;
        before_launch(call);
        break;
    case CALL_LAUNCH:
        before_launch(call);
        break;
    case CALL_BEGIN_CAPTURE:
    case CALL_DROP_STREAM:
    case CALL_DROP_CONTEXT:
        before_change(call);
        break;
    default:
        break;
    }
    _pthread_cleanup_push(&call->cleanup, abandon_call, call);
    cancellation_restore(cancel_state);
}

bool call_end(struct hooked_call *call, unsigned result)
{
    int cancel_state;
    bool more;

    if (call->nested)
        return false;
    cancel_state = cancellation_defer();
    _pthread_cleanup_pop(&call->cleanup, false);
    more = finish_call(call, result);
    cancellation_restore(cancel_state);
    return more;
}
