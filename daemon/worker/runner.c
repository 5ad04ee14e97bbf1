/*
 * The runner's own bookkeeping cannot be allowed to fail half-way, so without memory for it the
 * worker exits, and the daemon hands the waiting jobs to a new one.
 */
#include "daemon/worker/runner.h"

#include <stdlib.h>
#include <string.h>

#include "base/map.h"
#include "base/spin.h"
#include "daemon/worker/mailbox.h"
#include "daemon/worker/quiesce.h"
#include "daemon/worker/task.h"
#include "daemon/worker/worker.h"

struct runner {
    struct map programs, strands, tasks;
    struct list granted; /* tasks with more to launch, best first */
    bool busy_poll;
    int64_t preload_ns; /* NEVER if none is due */
    struct launcher launcher;
};

static void *keep(struct map *map, uint64_t id, void *item)
{
    if (!item || map_put(map, id, item) < 0)
        worker_fault(&(struct reason){ "the worker is out of memory" });
    return item;
}

static void take_program(struct runner *runner, const struct command *command, size_t bytes)
{
    struct loaded_program *loaded = map_get(&runner->programs, command->id);
    struct reason why;

    if (!loaded)
        loaded = keep(&runner->programs, command->id,
                      loaded_program_new(command->id, command->piece.total));
    memcpy(program_at(loaded->program, command->piece.offset), command + 1, bytes);
    if (command->piece.offset + bytes == command->piece.total &&
        loaded_program_resolve(loaded, &why) < 0)
        worker_fault(&why);
}

static void forget_program(struct runner *runner, uint64_t id)
{
    loaded_program_free(map_remove(&runner->programs, id));
}

static void set_grant(struct runner *runner, struct task *task, const struct grant *grant)
{
    struct list *position = &runner->granted;

    task->run.grant = *grant;
    task->cu_count = cu_set_count(&grant->cus);
    task->awaits_grant = false;
    task->owes_drain = !grant->go;
    task->preemptions += !grant->go && grant->preemptible;
    task_report(task);
    list_remove(&task->in_granted);
    if (!grant->go || !task_has_more(task))
        return;
    list_for_each (other, &runner->granted, struct task, in_granted) {
        int order = rank_compare(grant->rank, other->run.grant.rank);

        if (order < 0 || (order == 0 && task->id < other->id)) {
            position = &other->in_granted;
            break;
        }
    }
    list_insert_before(position, &task->in_granted);
}

/* Queues and jobs take their ids from one series, so either can name a strand. */
static struct strand *strand_for(struct runner *runner, uint64_t id)
{
    struct strand *strand = map_get(&runner->strands, id);

    if (!strand) {
        strand = keep(&runner->strands, id, calloc(1, sizeof(*strand)));
        strand->id = id;
        list_init(&strand->tasks);
    }
    return strand;
}

static void take_job(struct runner *runner, const struct command *command, size_t patch_bytes)
{
    const struct run_command *run = &command->run;
    struct task *task = keep(&runner->tasks, command->id, malloc(sizeof(*task) + patch_bytes));

    *task = (struct task){
        .id = command->id,
        .run = *run,
        .loaded = map_get(&runner->programs, run->program),
        .strand = strand_for(runner, run->out_of_order ? command->id : run->queue),
        .patch_bytes = patch_bytes,
    };
    memcpy(task->patch_data, command + 1, patch_bytes);
    list_append(&task->strand->tasks, &task->in_strand);
    list_init(&task->in_granted);
    set_grant(runner, task, &run->grant);
}

static void end_task(struct runner *runner, struct task *task)
{
    struct event event = {
        .kind = EVENT_ENDED,
        .job = task->id,
        .outcome = task->stopped ? task->stopped : OUTCOME_OK,
        .error = task->error,
        .span = task->span,
        .usage = task->usage,
        .counters = runner->launcher.lanes.counters,
    };

    event.usage.drained = true;
    mailbox_post(&event, task->error ? task->why.text : NULL);
    list_remove(&task->in_strand);
    if (list_empty(&task->strand->tasks))
        free(map_remove(&runner->strands, task->strand->id));
    if (!task->run.prepared)
        forget_program(runner, task->run.program);
    free(map_remove(&runner->tasks, task->id));
}

static void settle(struct runner *runner, struct task *task)
{
    if (!task_has_more(task))
        list_remove(&task->in_granted);
    if (!task_has_more(task) && task->in_flight == 0)
        end_task(runner, task);
    else
        task_report(task);
}

static void recall(struct runner *runner, struct task *task, enum outcome outcome)
{
    if (outcome == OUTCOME_SKIPPED && task->started)
        return;
    task_stop(task, outcome);
    settle(runner, task);
}

static void post_counters(const struct lanes *lanes)
{
    mailbox_post(&(struct event){ .kind = EVENT_COUNTERS, .counters = lanes->counters }, NULL);
}

static void obey(struct runner *runner, const struct command *command, size_t extra)
{
    struct task *task = map_get(&runner->tasks, command->id); /* it may just have ended */

    switch (command->kind) {
    case COMMAND_PROGRAM:
        take_program(runner, command, extra);
        break;
    case COMMAND_FORGET:
        forget_program(runner, command->id);
        break;
    case COMMAND_RUN:
        take_job(runner, command, extra);
        break;
    case COMMAND_GRANT:
        if (task)
            set_grant(runner, task, &command->grant);
        break;
    case COMMAND_RECALL:
        if (task)
            recall(runner, task, command->recall);
        break;
    case COMMAND_SETTINGS:
        runner->launcher.lanes.limit = command->settings.max_streams;
        runner->busy_poll = command->settings.busy_poll;
        runner->preload_ns =
            command->settings.preload_ns > clock_now() ? command->settings.preload_ns : NEVER;
        break;
    case COMMAND_PING:
        post_counters(&runner->launcher.lanes);
        break;
    }
}

static bool take_commands(struct runner *runner)
{
    const struct command *command;
    bool any = false;
    size_t extra;

    for (; (command = mailbox_take(&extra)); any = true)
        obey(runner, command, extra);
    return any;
}

static bool collect(struct runner *runner)
{
    struct lanes *lanes = &runner->launcher.lanes;
    bool any = false;

    list_for_each_safe (lane, &lanes->busy, struct lane, in_pool) {
        struct flight flight;
        struct span span = { 0 };
        bool landed = true;

        while (landed && lane->pacer.count) {
            landed = lane_poll(lanes, lane, &flight, &span);
            if (landed)
                task_landed(&runner->launcher, &flight, span);
            settle(runner, flight.task);
            any |= landed;
        }
    }
    if (lanes_shrink(lanes))
        post_counters(lanes);
    return any;
}

/* The highest priority that must wait for the service thread's call. */
static int32_t kept_waiting(struct runner *runner)
{
    const struct lanes *lanes = &runner->launcher.lanes;
    int32_t top;

    if (!quiesce_is_requested())
        return INT32_MIN;
    top = lanes_top_priority(lanes);
    list_for_each (task, &runner->granted, struct task, in_granted)
        top = MAX(top, task_priority(task));
    return quiesce_consider(top, !list_empty(&lanes->busy));
}

/* Each lane goes to the best task that wants it, for one launch. A waiting command may be a hold.
 */
static bool launch(struct runner *runner)
{
    int32_t waiting = kept_waiting(runner);
    bool any = false;

    runner->launcher.pass++;
    list_for_each_safe (task, &runner->granted, struct task, in_granted) {
        if (mailbox_has_commands())
            return true;
        if (task_priority(task) > waiting && task_advance(task, &runner->launcher)) {
            settle(runner, task);
            any = true;
        }
    }
    return any;
}

static void preload_if_due(struct runner *runner, int64_t now)
{
    if (now < runner->preload_ns)
        return;
    runner->preload_ns = NEVER;
    if (list_empty(&runner->launcher.lanes.busy))
        device.backend->preload();
}

static int64_t next_look(struct runner *runner, int64_t now)
{
    int64_t look = runner->preload_ns;

    list_for_each (lane, &runner->launcher.lanes.busy, struct lane, in_pool) {
        const struct task *task = lane->flights[lane->pacer.first].task;

        look = MIN(look, time_after(now, task->run.grant.report_ns - task->usage.used_ns));
        if (!device.backend->notifies)
            look = MIN(look, pacer_next_poll(&lane->pacer, now));
    }
    return look;
}

_Noreturn void runner_run(void)
{
    static struct runner runner;
    struct spinner spinner = { 0 };
    int64_t active_ns = 0;

    list_init(&runner.granted);
    runner.preload_ns = NEVER;
    lanes_init(&runner.launcher.lanes, device.info.max_streams);
    for (;;) {
        /* A new job is launched before anything else is looked at. */
        bool progress = take_commands(&runner);
        int64_t now, look;

        progress |= launch(&runner);
        progress |= collect(&runner);
        now = clock_now();
        if (progress) {
            active_ns = now;
            continue;
        }
        preload_if_due(&runner, now);
        look = next_look(&runner, now);
        if ((runner.busy_poll || look <= now || now - active_ns < SPIN_WINDOW_NS) &&
            spinner_pause(&spinner, now))
            continue;
        mailbox_sleep(MAX(look, now + LAUNCH_LEAD_NS));
    }
}
