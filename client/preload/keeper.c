#include "client/preload/keeper.h"

#include <string.h>
#include <sys/prctl.h>

#include "base/spin.h"
#include "base/thread.h"
#include "client/preload/membership.h"
#include "client/preload/settings.h"

#define RENEW_EVERY_NS (250 * MSEC)

static int64_t tend_queues(void)
{
    int64_t next = NEVER, now = clock_now();

    list_for_each (queue, &gate.queues, struct queue, link) {
        int64_t due = queue_tend(queue, now);

        next = MIN(next, due);
    }
    return next;
}

static void *keep(void *unused)
{
    int64_t renew_ns = clock_now() + RENEW_EVERY_NS;

    gate_entered = true;
    prctl(PR_SET_NAME, "gpuarb-gate");
    prctl(PR_SET_TIMERSLACK, 10 * USEC);
    gate_lock();
    while (!gate.closed) {
        int64_t next = tend_queues();

        gate.keeper.dozing = next == NEVER;
        gate_unlock();
        futex_wait(&gate.keeper.dozing, next == NEVER, MIN(next, renew_ns));
        gate_lock();
        if (clock_now() >= renew_ns && !gate.closed) {
            membership_renew();
            renew_ns = clock_now() + RENEW_EVERY_NS;
        }
    }
    gate_unlock();
    return unused;
}

void keeper_start(void)
{
    pthread_t thread;
    int error;

    if (gate.keeper.started)
        return;
    gate.keeper.started = true;
    gate_watch_process();
    error = background_thread_start(&thread, keep, NULL);
    if (error)
        say("cannot start a thread (%s); jobs will end only when waited for", strerror(error));
    else
        pthread_detach(thread);
}

void keeper_rouse(void)
{
    if (gate.keeper.dozing && atomic_exchange(&gate.keeper.dozing, false))
        futex_wake(&gate.keeper.dozing);
}
