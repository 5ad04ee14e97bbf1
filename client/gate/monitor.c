#include "client/gate/monitor.h"

#include "base/last_thread.h"
#include "base/spin.h"
#include "client/gate/connection.h"
#include "client/gate/settings.h"

static int64_t monitor_queues(void)
{
    int64_t next = NEVER, now = clock_now();

    list_for_each (queue, &gate.queues, struct gate_queue, link) {
        int64_t due = gate_queue_monitor(queue, now);

        gate_queue_wake_daemon(queue);
        if (connection_maintain(queue, now))
            due = now;
        next = MIN(next, due);
    }
    return next;
}

static void renew(void)
{
    gate_lock();
    gate.monitor.polling = gate.monitor.available = false; /* connecting can take a second */
    if (!gate.closed)
        connection_renew();
    gate_unlock();
    last_thread_check(GATE_THREAD_PREFIX);
}

static _Noreturn void *run_monitor(void *unused)
{
    int64_t renew_ns = clock_now() + RENEW_EVERY_NS;

    (void)unused;
    gate_enter_thread("gpuarb-gate");
    for (;;) {
        int64_t next;

        gate_lock();
        next = gate.closed ? NEVER : monitor_queues();
        gate.monitor.sleeping = next == NEVER;
        gate.monitor.polling = next != NEVER;
        gate.monitor.available = true;
        gate_unlock();
        futex_wait(&gate.monitor.sleeping, next == NEVER, MIN(next, renew_ns));
        if (clock_now() >= renew_ns) {
            renew();
            renew_ns = clock_now() + RENEW_EVERY_NS;
        }
    }
}

void monitor_start(void)
{
    if (gate.monitor.started)
        return;
    gate.monitor.started = true;
    if (!gate_start_thread(run_monitor, NULL, "jobs will end only when waited for") &&
        gate_settings()->strict)
        gate_fatal(&(struct reason){ "the gate cannot charge all work without that thread" });
}

void monitor_wake(void)
{
    if (gate.monitor.sleeping && atomic_exchange(&gate.monitor.sleeping, false))
        futex_wake(&gate.monitor.sleeping);
}
