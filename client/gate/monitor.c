#include "client/gate/monitor.h"

#include "base/spin.h"
#include "client/gate/connection.h"

static int64_t monitor_queues(void)
{
    int64_t next = NEVER, now = clock_now();

    list_for_each (queue, &gate.queues, struct gate_queue, link) {
        int64_t due = gate_queue_monitor(queue, now);

        gate_queue_wake_daemon(queue);
        next = MIN(next, due);
    }
    return next;
}

static void *run_monitor(void *unused)
{
    int64_t renew_ns = clock_now() + RENEW_EVERY_NS;

    gate_enter_thread("gpuarb-gate");
    gate_lock();
    while (!gate.closed) {
        int64_t next = monitor_queues();

        gate.monitor.sleeping = next == NEVER;
        gate.monitor.polling = next != NEVER;
        gate_unlock();
        futex_wait(&gate.monitor.sleeping, next == NEVER, MIN(next, renew_ns));
        gate_lock();
        if (clock_now() >= renew_ns && !gate.closed) {
            gate.monitor.polling = false; /* connecting can block this thread for a second */
            connection_renew();
            renew_ns = clock_now() + RENEW_EVERY_NS;
        }
    }
    gate_unlock();
    return unused;
}

void monitor_start(void)
{
    if (gate.monitor.started)
        return;
    gate.monitor.started = true;
    gate_start_thread(run_monitor, NULL, "jobs will end only when waited for");
}

void monitor_wake(void)
{
    if (gate.monitor.sleeping && atomic_exchange(&gate.monitor.sleeping, false))
        futex_wake(&gate.monitor.sleeping);
}
