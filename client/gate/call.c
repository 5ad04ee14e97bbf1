#include "client/gate/connection.h"
#include "client/gate/hook.h"
#include "client/gate/monitor.h"
#include "client/gate/throttle.h"

static struct gpu_stream stream_of(const struct call *call)
{
    return gpu_stream_of(call->hook->library->runtime, call->stream, call->hook->per_thread);
}

/* A launch into a capture is no work for the device, and the gate stays out of it altogether. */
static void before_launch(struct call *call)
{
    struct gpu_stream stream = stream_of(call);
    struct lane *lane;

    if (!library_bind(call->hook->library) || stream.runtime->locate(&stream) < 0)
        return;
    gate_lock();
    lane = gate.closed ? NULL : lane_of(&stream);
    if (lane && call->action == ACTION_UNPACED) {
        membership_queue(lane->uuid); /* so that status shows it */
    } else if (lane) {
        lane->callers++;
        admit(call, lane);
        lane_prepare(lane, call);
        call->lane = lane;
        if (call->kind == LAUNCH_COPY && lane->queue)
            queue_wake_daemon(lane->queue);
    }
    gate_unlock();

    /* For anything else the system calls come afterwards, while the device is at work. */
    if (call->kind == LAUNCH_COPY)
        keeper_rouse();
}

static void after_launch(struct call *call, bool succeeded)
{
    gate_lock();
    lane_launched(call->lane, call, succeeded, clock_now());
    call->lane->callers--;
    if (call->lane->queue)
        queue_wake_daemon(call->lane->queue);
    gate_unlock();
    call->lane = NULL;
    keeper_rouse();
}

static void after_waiting(void)
{
    gate_lock();
    if (!gate.closed)
        list_for_each (queue, &gate.queues, struct queue, link)
            queue_settle(queue, clock_now());
    gate_unlock();
}

static void before_change(const struct call *call)
{
    struct gpu_stream stream = stream_of(call);

    gate_lock();
    if (call->action == ACTION_BEGIN_CAPTURE) {
        capture_begin(&stream);
    } else if (call->action == ACTION_DROP_CONTEXT && !gate.closed) {
        lanes_drop(stream.runtime, NULL);
    } else if (stream.handle && !stream.thread && !gate.closed) {
        capture_end(&stream);
        lanes_drop(stream.runtime, stream.handle);
    }
    gate_unlock();
}

static void after_capture(const struct call *call)
{
    struct gpu_stream stream = stream_of(call);

    gate_lock();
    capture_end(&stream);
    gate_unlock();
}

void call_begin(struct call *call, struct hook *hook)
{
    call->hook = hook;
    call->piece = call->bytes - call->done;
    call->nested = gate_entered;
    if (call->nested)
        return;
    gate_entered = true;

    switch (call->action) {
    case ACTION_UNPACED:
        hook->unpaced++;
        before_launch(call);
        break;
    case ACTION_LAUNCH:
        before_launch(call);
        break;
    case ACTION_BEGIN_CAPTURE:
    case ACTION_DROP_STREAM:
    case ACTION_DROP_CONTEXT:
        before_change(call);
        break;
    default:
        break;
    }
}

/* After a failure the gate calls the runtime no more, so the error stays the thread's last. */
bool call_end(struct call *call, unsigned result)
{
    bool succeeded = result == 0, more;

    if (call->nested)
        return false;
    call->done += call->piece;
    more = succeeded && call->done < call->bytes;

    if (call->lane)
        after_launch(call, succeeded);
    if (succeeded && !more && (call->action == ACTION_WAIT || call->waits))
        after_waiting();
    if ((call->action == ACTION_BEGIN_CAPTURE && !succeeded) ||
        (call->action == ACTION_END_CAPTURE && result != RESULT_CAPTURE_WRONG_THREAD))
        after_capture(call);
    gate_entered = false;
    return more;
}
