#include "daemon/sched/runner.h"

#include "base/text.h"
#include "daemon/sched/job.h"

void runner_init(struct runner *runner, const struct runner_ops *ops, struct tenant *tenant,
                 struct device *device, const char *unsettable)
{
    *runner = (struct runner){ .ops = ops, .tenant = tenant_ref(tenant), .device = device };
    list_init(&runner->queues);
    list_append(&device->runners, &runner->in_device);
    arbiter_add_context(&device->arbiter, &runner->scheduled);
    runner_slice_unsettable(runner, unsettable);
}

void runner_destroy(struct runner *runner)
{
    arbiter_remove_context(&runner->scheduled);
    list_remove(&runner->in_device);
    tenant_unref(runner->tenant);
}

struct runner *runner_find(const struct device *device, const struct tenant *tenant, pid_t pid)
{
    list_for_each (runner, &device->runners, struct runner, in_device)
        if (pid && runner->pid == pid && runner->tenant == tenant)
            return runner;
    return NULL;
}

void runner_slice_unsettable(struct runner *runner, const char *reason)
{
    reason_set(&runner->unsettable, "%s", reason);
    text_make_plain(runner->unsettable.text);
    arbiter_slice_applied(&runner->scheduled, false, 0);
}

static void configure_runners(struct device *device)
{
    struct arbiter_context *context;

    while ((context = arbiter_next_reconfigured(&device->arbiter))) {
        struct runner *runner = container_of(context, struct runner, scheduled);

        runner->ops->configure(runner);
    }
}

int64_t runners_dispatch(struct daemon *daemon)
{
    int64_t now = clock_now(), wake;
    bool acted;

    /*
     * The end of a job can unblock a job on an earlier device, so this repeats until nothing acts.
     */
    do {
        acted = false;
        wake = NEVER;
        for (size_t i = 0; i < daemon->device_count; i++) {
            struct arbiter *arbiter = &daemon->devices[i].arbiter;
            struct arbiter_job *scheduled;
            enum action action;

            for (; (scheduled = arbiter_next(arbiter, now, &action)); acted = true) {
                struct runner *runner = job_of(scheduled)->queue->runner;

                runner->scheduled_ns = now;
                runner->ops->act(job_of(scheduled), action);
            }
            configure_runners(&daemon->devices[i]);
            wake = MIN(wake, arbiter->wake_ns);
        }
    } while (acted);
    return wake;
}

const char *runner_explain_slice(const struct runner *runner)
{
    static const char *const causes[] = {
        [SLICE_BELOW] = "a higher queue is open in another context",
        [SLICE_TOP] = "it outranks every other context",
        [SLICE_UNRANKED] = "no other context outranks it",
        [SLICE_NO_GAIN] = "letting its short launches end is quicker than preempting them",
        [SLICE_MIDDLE] = "it needs this slice to preempt a lower context",
        [SLICE_BESIDE_UNSETTABLE] = "a busy context that is no higher cannot set its own slice",
        [SLICE_BESIDE_UNMANAGED] = "a busy unmanaged process would starve it",
        [SLICE_BESIDE_UNDRAINED] = "work below the top ran on for over a second after it was held",
    };

    if (device_explain_no_preemption(runner->device))
        return "";
    return runner->scheduled.settable ? causes[runner->scheduled.cause] : runner->unsettable.text;
}
