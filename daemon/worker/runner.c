/*
 * The runner's bookkeeping cannot be left half done. If there is no memory for it, the worker
 * exits, and the daemon hands the waiting jobs to a new worker.
 */
#include "daemon/worker/runner.h"

#include <stdlib.h>
#include <string.h>

#include "base/map.h"
#include "base/pin.h"
#include "base/spin.h"
#include "daemon/worker/job.h"
#include "daemon/worker/mailbox.h"
#include "daemon/worker/quiesce.h"
#include "daemon/worker/stream_pool.h"
#include "daemon/worker/worker.h"

/* A worker has one runner, and only the main thread uses it. */
static struct {
    struct map plans, chains, jobs; /* by id */
    bool busy_poll;
    int shared_cpu;
    int64_t preload_ns; /* NEVER if no preload is due */
    struct stream_pool pool;
} runner;

static void *put_or_exit(struct map *map, uint64_t id, void *item)
{
    if (!item || map_put(map, id, item) < 0)
        worker_fault(&(struct reason){ "the worker is out of memory" });
    return item;
}

static void take_plan(const struct worker_command *command, size_t bytes)
{
    struct loaded_plan *loaded = map_get(&runner.plans, command->id);
    struct reason why;

    if (!loaded)
        loaded = put_or_exit(&runner.plans, command->id,
                             loaded_plan_new(command->id, command->chunk.total));
    memcpy(packed_at(loaded->plan, command->chunk.offset), command + 1, bytes);
    if (command->chunk.offset + bytes == command->chunk.total &&
        loaded_plan_resolve(loaded, &why) < 0)
        worker_fault(&why);
}

static void forget_plan(uint64_t id)
{
    loaded_plan_free(map_remove(&runner.plans, id));
}

/* Queues and jobs take their ids from one series, so either kind of id can name a chain. */
static uint64_t chain_id(bool out_of_order, uint64_t job, uint64_t queue)
{
    return out_of_order ? job : queue;
}

static void take_job(const struct worker_command *command, size_t patch_bytes)
{
    const struct run_command *run = &command->run;
    uint64_t id = chain_id(run->out_of_order, command->id, run->queue);
    struct ordered_chain *chain = map_get(&runner.chains, id);
    struct worker_job *job;

    if (!chain) {
        chain = put_or_exit(&runner.chains, id, calloc(1, sizeof(*chain)));
        list_init(&chain->jobs);
    }
    job = worker_job_new(command, patch_bytes, map_get(&runner.plans, run->plan), chain);
    put_or_exit(&runner.jobs, command->id, job);
    launcher_add(&runner.pool.launcher, &job->paced);
    launcher_set_grant(&job->paced, &run->grant);
}

static void end_job(struct paced_job *paced)
{
    struct worker_job *job = container_of(paced, struct worker_job, paced);
    struct event event = {
        .kind = EVENT_ENDED,
        .job = paced->id,
        .outcome = paced->stopped ? paced->stopped : OUTCOME_OK,
        .error = job->error,
        .span = paced->span,
        .usage = paced->usage,
        .counters = runner.pool.counters,
    };

    mailbox_post(&event, job->error ? job->why.text : NULL);
    if (list_empty(&paced->chain->jobs))
        free(map_remove(&runner.chains, chain_id(paced->out_of_order, paced->id, job->queue)));
    if (!job->prepared)
        forget_plan(job->loaded->id);
    free(map_remove(&runner.jobs, paced->id));
}

static void post_usage(struct paced_job *job)
{
    mailbox_post(&(struct event){ .kind = EVENT_USAGE, .job = job->id, .usage = job->usage }, NULL);
}

static void post_step(struct paced_job *job, struct span span)
{
    mailbox_post(&(struct event){ .kind = EVENT_STEP, .job = job->id, .span = span }, NULL);
}

static void post_counters(void)
{
    mailbox_post(&(struct event){ .kind = EVENT_COUNTERS, .counters = runner.pool.counters }, NULL);
}

static int64_t read_clock(const struct launcher *launcher)
{
    (void)launcher;
    return clock_now();
}

static const struct launcher_ops worker_ops = {
    .now = read_clock,
    .describe_step = worker_job_describe_step,
    .find_stream = worker_job_find_stream,
    .prepare_graph = worker_job_prepare_graph,
    .submit = worker_job_submit,
    .poll = stream_pool_poll,
    .step_ended = post_step,
    .report = post_usage,
    .ended = end_job,
};

static void handle_command(const struct worker_command *command, size_t extra)
{
    struct worker_job *job = map_get(&runner.jobs, command->id); /* NULL if it has just ended */

    switch (command->kind) {
    case COMMAND_PLAN:
        take_plan(command, extra);
        break;
    case COMMAND_FORGET:
        forget_plan(command->id);
        break;
    case COMMAND_RUN:
        take_job(command, extra);
        break;
    case COMMAND_GRANT:
        if (job)
            launcher_set_grant(&job->paced, &command->grant);
        break;
    case COMMAND_RECALL:
        if (job)
            launcher_recall(&job->paced, command->recall);
        break;
    case COMMAND_SETTINGS:
        runner.pool.limit = command->settings.max_streams;
        runner.busy_poll = command->settings.busy_poll;
        thread_pin_set_patient(!runner.busy_poll);
        runner.shared_cpu = command->settings.shared_cpu;
        if (runner.shared_cpu == NO_CPU)
            thread_leave_pinned_cpu();
        runner.preload_ns =
            command->settings.preload_ns > clock_now() ? command->settings.preload_ns : NEVER;
        break;
    case COMMAND_PING:
        post_counters();
        break;
    }
}

static bool take_commands(void)
{
    const struct worker_command *command;
    bool any = false;
    size_t extra;

    for (; (command = mailbox_take(&extra)); any = true)
        handle_command(command, extra);
    return any;
}

/* The highest priority that must wait for a driver call of the service thread; or INT32_MIN. */
static int32_t quiesced_priority(const struct launcher *launcher)
{
    int32_t top;

    if (!quiesce_is_requested())
        return INT32_MIN;
    top = stream_pool_top_priority(&runner.pool);
    list_for_each (job, &launcher->granted, struct paced_job, in_granted)
        top = MAX(top, worker_job_priority(job));
    return quiesce_consider(top, !list_empty(&launcher->busy));
}

/* Makes one pass over the granted jobs. A new command cuts the pass short, for it may be a hold. */
static bool launch(struct launcher *launcher)
{
    int32_t quiesced = quiesced_priority(launcher);
    bool any = false;

    launcher->pass++;
    list_for_each_safe (job, &launcher->granted, struct paced_job, in_granted) {
        if (mailbox_has_commands())
            return true;
        if (worker_job_priority(job) > quiesced)
            any |= launcher_advance(job);
    }
    return any;
}

static void preload_if_due(const struct launcher *launcher, int64_t now)
{
    if (now < runner.preload_ns)
        return;
    runner.preload_ns = NEVER;
    if (list_empty(&launcher->busy))
        device.backend->preload();
}

/* When the runner must next preload, report usage, or poll a back end that does not notify it. */
static int64_t next_wakeup(const struct launcher *launcher, int64_t now)
{
    int64_t wake_ns = runner.preload_ns;

    list_for_each (stream, &launcher->busy, struct paced_stream, in_launcher) {
        const struct paced_job *job = paced_stream_job(stream);

        wake_ns = MIN(wake_ns, time_after(now, job->grant.report_ns - job->usage.used_ns));
        if (!device.backend->notifies)
            wake_ns = MIN(wake_ns, pacer_next_poll(&stream->pacer, now));
    }
    return wake_ns;
}

/*
 * A runner with nothing in flight waits only for commands. On the daemon's CPU a wake-up is about
 * as quick as a poll, so it sleeps there, and idle workers add nothing to the others' wait.
 */
static bool expects_work_soon(const struct launcher *launcher, int64_t idle_ns)
{
    if (runner.shared_cpu != NO_CPU && list_empty(&launcher->busy))
        return false;
    return runner.busy_poll || idle_ns < SPIN_WINDOW_NS;
}

_Noreturn void runner_run(void)
{
    struct launcher *launcher = &runner.pool.launcher;
    struct spinner spinner = { 0 };
    int64_t active_ns = 0;

    runner.shared_cpu = NO_CPU;
    runner.preload_ns = NEVER;
    runner.pool.limit = device.info.max_streams;
    launcher_init(launcher, &worker_ops);
    for (;;) {
        /* Launching comes before polling, so that a new job starts as early as it can. */
        bool progress = take_commands();
        int64_t now, wake_ns;

        progress |= launch(launcher);
        progress |= launcher_collect(launcher);
        if (stream_pool_shrink(&runner.pool))
            post_counters();
        now = clock_now();
        if (progress) {
            active_ns = now;
            spinner_note_work(&spinner, now);
            continue;
        }
        if (!thread_pin(runner.shared_cpu))
            runner.shared_cpu = NO_CPU;
        spinner.shares_cpu = runner.shared_cpu != NO_CPU;
        preload_if_due(launcher, now);
        wake_ns = next_wakeup(launcher, now);
        if ((wake_ns <= now || expects_work_soon(launcher, now - active_ns)) &&
            spinner_pause(&spinner, now))
            continue;
        mailbox_sleep(MAX(wake_ns, now + LAUNCH_LEAD_NS));
        spinner_note_sleep(&spinner);
    }
}
