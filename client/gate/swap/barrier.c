#include "client/gate/swap/barrier.h"

#include "base/clock.h"
#include "client/gate/capture.h"
#include "client/gate/streak.h"
#include "client/gate/swap/eviction.h"

#define POLL_NS (100 * USEC)

/*
 * An eviction makes no new call to the driver after its timeout. The program's threads wait this
 * much longer, so that such a call cannot meet a graph capture that they have just begun.
 */
#define TIMEOUT_MARGIN_NS (50 * MSEC)

/* The values of `state`. During a drain, it holds the instant at which that drain times out. */
#define OPEN 0
#define CLOSED NEVER

static _Atomic int64_t state;
static atomic_uint calls_inside;

static bool touches_memory(const struct hooked_call *call)
{
    return call->touches_memory || call->bytes || call->action == CALL_LAUNCH ||
           call->action == CALL_UNPACED || call->action == CALL_BEGIN_CAPTURE;
}

/*
 * The evicting thread may be stuck in cuCtxSynchronize(), which has no timeout. So a waiting thread
 * of the program opens the barrier itself once the drain has timed out.
 */
static void await_open(void)
{
    for (int64_t seen; (seen = state) != OPEN;) {
        if (seen == CLOSED)
            eviction_undo();
        else if (clock_now() > seen + TIMEOUT_MARGIN_NS)
            atomic_compare_exchange_strong(&state, &seen, OPEN);
        else
            sleep_until(clock_now() + POLL_NS);
    }
}

/*
 * This function counts the call before it reads `state`, and stop_calls() writes `state` before it
 * reads the count. So either the call sees the drain, or the drain sees the call.
 */
static bool try_entering(void)
{
    calls_inside++;
    if (state == OPEN)
        return true;
    calls_inside--;
    return false;
}

void barrier_await(const struct hooked_call *call)
{
    if (state != OPEN && touches_memory(call))
        await_open();
}

bool barrier_enter(struct hooked_call *call)
{
    if (call->action >= CALL_DROP_CONTEXT) {
        swap_lock_contexts();
        call->guarded = true;
        return true;
    }
    if (!touches_memory(call))
        return true;
    call->guarded = try_entering();
    return call->guarded;
}

void barrier_leave(const struct hooked_call *call)
{
    if (call->action >= CALL_DROP_CONTEXT)
        swap_unlock_contexts();
    else
        calls_inside--;
}

void barrier_enter_waiting(void)
{
    while (!try_entering())
        await_open();
}

void barrier_leave_waiting(void)
{
    calls_inside--;
}

/*
 * Waiting for the context would invalidate a graph capture, so an open one must finish first. The
 * launches of a streak do not pass the barrier, but only a call that is inside can open a streak.
 */
static int stop_calls(int64_t until, struct reason *why)
{
    for (; clock_now() < until; sleep_until(clock_now() + POLL_NS)) {
        state = capture_in_progress() ? OPEN : until;
        if (state == until && !calls_inside && streak_stop() && !capture_in_progress())
            return 0;
    }
    return fail(why, -ETIMEDOUT, "%s",
                capture_in_progress() ? "it was capturing a graph"
                                      : "its work did not end in time");
}

/* Another GPU's context may be copying this GPU's memory. */
static int await_work(int64_t until, struct reason *why)
{
    CUresult result = CUDA_SUCCESS;

    memory_lock();
    list_for_each (account, &memory_accounts, struct memory_account, link)
        if (result == CUDA_SUCCESS && clock_now() < until)
            result = swap_await_context(account);
    memory_unlock();
    if (result != CUDA_SUCCESS)
        return fail(why, -EIO, "its context has failed (CUDA error %u)", result);
    return clock_now() < until ? 0 : fail(why, -ETIMEDOUT, "its work did not end in time");
}

int barrier_close(int64_t until, struct reason *why)
{
    int r;

    memory_lock();
    if (state == CLOSED)
        return 0;
    memory_unlock();

    r = stop_calls(until, why);
    if (r == 0)
        r = await_work(until, why);
    memory_lock();
    if (r == 0 && atomic_compare_exchange_strong(&state, &until, CLOSED))
        return 0;
    state = OPEN;
    memory_unlock();
    return r < 0 ? r : fail(why, -ETIMEDOUT, "its work did not end in time");
}

void barrier_open(void)
{
    int64_t closed = CLOSED;

    atomic_compare_exchange_strong(&state, &closed, OPEN);
}

void barrier_reset_in_child(void)
{
    state = OPEN;
    calls_inside = 0;
}
