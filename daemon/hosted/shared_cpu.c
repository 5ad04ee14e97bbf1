#include "daemon/hosted/shared_cpu.h"

#include <sched.h>

#include "base/pin.h"
#include "daemon/hosted/worker_link.h"

static void do_nothing(uv_work_t *work)
{
    (void)work;
}

/* libuv starts its threads for the first piece of work, and they must not inherit a pin. */
void shared_cpu_init(struct daemon *daemon)
{
    static uv_work_t first;

    daemon->shared_cpu = NO_CPU;
    uv_queue_work(&daemon->loop, &first, do_nothing, NULL);
}

static bool any_worker_polls(const struct daemon *daemon)
{
    list_for_each (worker, &daemon->workers, struct worker, in_daemon)
        if ((worker->jobs.count || worker->runner.polled_queues) && !worker_keeps_own_cpu(worker))
            return true;
    return false;
}

static void update_own_pin(struct cpu_sharing *sharing)
{
    int cpu = thread_pinned_cpu();

    if (sharing->is_on) {
        if (!thread_pin(cpu == NO_CPU ? sched_getcpu() : cpu))
            cpu_sharing_end(sharing, clock_now());
    } else if (cpu_sharing_is_disturbed(sharing)) {
        thread_leave_pinned_cpu();
    } else {
        thread_pin(NO_CPU);
    }
}

static void apply(struct daemon *daemon)
{
    update_own_pin(&daemon->cpu_sharing);
    if (daemon->shared_cpu == thread_pinned_cpu())
        return;
    daemon->shared_cpu = thread_pinned_cpu();
    list_for_each (worker, &daemon->workers, struct worker, in_daemon)
        worker_send_settings(worker);
    workers_flush(daemon);
}

void shared_cpu_note_turn(struct daemon *daemon, int64_t began_ns, bool has_more_work, int64_t now)
{
    bool had_work = has_more_work || daemon->active_ns > began_ns;

    if (!daemon->cpu_sharing.is_on && !any_worker_polls(daemon))
        return;
    cpu_sharing_note_turn(&daemon->cpu_sharing, now - began_ns, had_work, now);
    apply(daemon);
}

void shared_cpu_note_sleep(struct daemon *daemon)
{
    if (any_worker_polls(daemon))
        return;
    cpu_sharing_reset(&daemon->cpu_sharing);
    apply(daemon);
}
