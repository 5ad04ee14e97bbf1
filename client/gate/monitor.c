#include "client/gate/monitor.h"

#include "base/spin.h"
#include "client/gate/connection.h"

static int64_t tend_queues(void)
{
    int64_t next = NEVER, now = clock_now();

    list_for_each (queue, &gate.queues, struct queue, link) {
        int64_t due = queue_tend(queue, now);

        queue_wake_daemon(queue);
        next = MIN(next, due);
    }
    return next;
}

static void *keep(void *unused)
{
    int64_t renew_ns = clock_now() + RENEW_EVERY_NS;

    gate_enter_thread("gpuarb-gate");
    gate_lock();
    while (!gate.closed) {
        int64_t next = tend_queues();

        gate.keeper.dozing = next == NEVER;
        gate.keeper.ticking = next != NEVER;
        gate_unlock();
        futex_wait(&gate.keeper.dozing, next == NEVER, MIN(next, renew_ns));
        gate_lock();
        if (clock_now() >= renew_ns && !gate.closed) {
            gate.keeper.ticking = false; /* joining a daemon can take a second */
            membership_renew();
            renew_ns = clock_now() + RENEW_EVERY_NS;
        }
    }
    gate_unlock();
    return unused;
}

void keeper_start(void)
{
    if (gate.keeper.started)
        return;
    gate.keeper.started = true;
    gate_start_thread(keep, NULL, "jobs will end only when waited for");
}

void keeper_rouse(void)
{
    if (gate.keeper.dozing && atomic_exchange(&gate.keeper.dozing, false))
        futex_wake(&gate.keeper.dozing);
}
