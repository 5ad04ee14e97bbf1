#include "daemon/hosted/dispatch.h"

#include "base/units.h"
#include "daemon/hosted/assignment.h"
#include "daemon/hosted/job.h"
#include "daemon/hosted/resource.h"
#include "daemon/hosted/stream_budget.h"
#include "daemon/hosted/worker_link.h"

#define COMMAND_BACKLOG_BYTES MIB

static void fail_job(struct job *job, int error, const struct reason *why)
{
    job_set_error(job, error, why->text);
    arbiter_finish(&job->scheduled, OUTCOME_FAILED);
}

static void hand_over(struct job *job)
{
    const struct hosted_job *hosted = hosted_job_of(job);
    const struct arbiter_job *scheduled = &job->scheduled;
    const struct arbiter_queue *queue = scheduled->queue;
    struct worker *worker = worker_of(job->queue);
    struct worker_command command = {
        .kind = COMMAND_RUN,
        .id = scheduled->id,
        .run = {
            .queue = queue->id,
            .plan = hosted->plan->object.id,
            .out_of_order = queue->contract.out_of_order,
            .prepared = hosted->plan->prepared,
            .step_times = hosted->step_spans,
            .start_by_ns = queue->contract.skip_late ? scheduled->deadline_ns : NEVER,
            .grant = scheduled->grant,
        },
    };
    struct reason why;
    int r = map_put(&worker->jobs, scheduled->id, job) < 0 ? fail_no_memory(&why)
                                                           : plan_load(hosted->plan, &why);

    if (r < 0) {
        map_remove(&worker->jobs, scheduled->id);
        fail_job(job, r, &why);
        return;
    }
    worker_send_command(worker, &command, hosted->patches, hosted->patch_bytes);
}

static void stop_overdue(struct job *job)
{
    const struct queue *queue = job->queue;
    struct reason why;

    reason_set(&why,
               "a job of queue \"%s\" ran past its timeout of %s, so gpuarbd killed its worker",
               queue->name, format_duration(queue->terms.contract.timeout_ns).text);
    job_set_error(job, -ETIMEDOUT, why.text);
    worker_kill(worker_of(job->queue), &why);
}

/* Sends a command about the job, with nothing after the command. */
static void send_about(const struct job *job, struct worker_command command)
{
    command.id = job->scheduled.id;
    worker_send_command(worker_of(job->queue), &command, NULL, 0);
}

static void send_grant(struct job *job)
{
    send_about(job, (struct worker_command){ COMMAND_GRANT, .grant = job->scheduled.grant });
}

/*
 * Other queues can change a job's grant any number of times. Once a worker's backlog is large, the
 * changes are dropped, and dispatch_grants_anew() later sends only the current grants.
 */
static void update_grant(struct job *job)
{
    struct worker_process *process = worker_of(job->queue)->process;

    process->grants_are_stale |= process->commands.bytes > COMMAND_BACKLOG_BYTES;
    if (!process->grants_are_stale)
        send_grant(job);
}

void dispatch_grants_anew(struct worker *worker)
{
    struct job *job;

    worker->process->grants_are_stale = false;
    for (size_t cursor = 0; (job = map_next(&worker->jobs, &cursor));)
        send_grant(job);
}

static void act(struct job *job, enum action action)
{
    switch (action) {
    case ACTION_END:
        hosted_job_end(hosted_job_of(job));
        break;
    case ACTION_OVERDUE:
        stop_overdue(job);
        break;
    case ACTION_GRANT:
        if (!job->scheduled.whole_device)
            stream_budget_note_need(worker_of(job->queue));
        if (map_get(&worker_of(job->queue)->jobs, job->scheduled.id))
            update_grant(job);
        else
            hand_over(job);
        break;
    case ACTION_RECALL:
        send_about(job, (struct worker_command){ COMMAND_RECALL, .recall = job->scheduled.recall });
        break;
    }
}

/* GPU timestamps can be off by a few microseconds. Clamping keeps grant, start and end in order. */
static struct span plausible(const struct job *job, struct span span)
{
    span.start_ns = CLAMP(span.start_ns, job->scheduled.grant_ns, NEVER / 2);
    span.end_ns = CLAMP(span.end_ns, span.start_ns, NEVER / 2);
    return span;
}

static void take_usage(struct job *job, const struct event *event)
{
    job_take_usage(job, job_clamp_usage(&event->usage, job->scheduled.grant_ns, clock_now()));
}

static int take_ending(struct job *job, const struct event *event, const char *text)
{
    enum outcome outcome = event->outcome;

    if (outcome < OUTCOME_OK || outcome > OUTCOME_FAILED || event->error > 0 ||
        event->error < -UINT16_MAX)
        return -EPROTO;
    if (event->span.start_ns)
        job->span = plausible(job, event->span);
    if (outcome == OUTCOME_OK && job->span.end_ns > job->scheduled.deadline_ns)
        outcome = OUTCOME_LATE;
    if (outcome == OUTCOME_FAILED)
        job_set_error(job, event->error, text);
    map_remove(&worker_of(job->queue)->jobs, event->job);
    take_usage(job, event);
    if (ran_to_end(outcome))
        arbiter_completed(&job->scheduled, job->span.start_ns, job->span.end_ns);
    arbiter_finish(&job->scheduled, outcome);
    return 0;
}

static int take_step(struct hosted_job *hosted, const struct event *event)
{
    if (!hosted->step_spans || hosted->steps_timed == hosted->plan->packed->step_count)
        return -EPROTO;
    hosted->step_spans[hosted->steps_timed++] = plausible(&hosted->job, event->span);
    return 0;
}

int dispatch_event(struct worker *worker, const struct event *event, const char *text)
{
    struct job *job = map_get(&worker->jobs, event->job);

    if (!job)
        return -EPROTO;
    if (event->kind == EVENT_ENDED)
        return take_ending(job, event, text);
    if (event->kind == EVENT_USAGE) {
        take_usage(job, event);
        return 0;
    }
    if (event->kind == EVENT_STARTED) {
        worker->failed_starts = 0;
        arbiter_started(&job->scheduled);
        return 0;
    }
    return take_step(hosted_job_of(job), event);
}

static bool has_job(const struct queue *queue, bool overdue)
{
    list_for_each (scheduled, &queue->scheduled.jobs, struct arbiter_job, in_queue)
        if (overdue ? job_of(scheduled)->error == -ETIMEDOUT : scheduled->started)
            return true;
    return false;
}

/* A GPU fault does not identify its kernel, so every running queue is named, unless one timed out.
 */
void dispatch_name_running_queues(const struct worker *worker, struct reason *exit_reason)
{
    const char *separator = "; it was running";
    bool overdue = false;

    list_for_each (queue, &worker->runner.queues, struct queue, in_runner)
        overdue |= has_job(queue, true);
    list_for_each (queue, &worker->runner.queues, struct queue, in_runner) {
        const struct client *client = queue->object.client;

        if (!has_job(queue, overdue))
            continue;
        reason_set(exit_reason, "%s%s %s (pid %d) on queue \"%s\"", exit_reason->text, separator,
                   client->name, client->pid, queue->name);
        separator = ",";
    }
}

void dispatch_worker_lost(struct worker *worker, const struct reason *exit_reason)
{
    size_t handed = worker->jobs.count;

    map_clear(&worker->jobs);
    list_for_each (queue, &worker->runner.queues, struct queue, in_runner) {
        list_for_each_safe (scheduled, &queue->scheduled.jobs, struct arbiter_job, in_queue) {
            /* A long backlog is not walked, since the worker had none of its jobs. */
            if (!handed || (!scheduled->handed && !queue->scheduled.contract.out_of_order))
                break;
            handed -= scheduled->handed;
            if (worker->retiring && scheduled->recall)
                arbiter_finish(scheduled, scheduled->recall);
            else if (scheduled->started || job_of(scheduled)->error)
                fail_job(job_of(scheduled), -EIO, exit_reason);
            else if (scheduled->handed)
                arbiter_take_back(scheduled);
        }
    }
}

void dispatch_fail_waiting(struct worker *worker, const struct reason *why)
{
    list_for_each (queue, &worker->runner.queues, struct queue, in_runner)
        list_for_each_safe (scheduled, &queue->scheduled.jobs, struct arbiter_job, in_queue)
            fail_job(job_of(scheduled), -EIO, why);
}

static void attach(struct queue *queue)
{
    struct worker *worker = worker_ref(worker_of(queue));
    uint64_t context_bytes = queue->device->info.context_bytes;

    if (context_bytes && !worker->meter.tenant && queue->meter.tenant == worker->runner.tenant)
        usage_meter_hold(&worker->meter, &queue->meter, context_bytes);
    arbiter_suspend(&queue->scheduled, worker->state != WORKER_READY);
    arbiter_stall(&queue->scheduled, worker_is_silent(worker));
}

static void detach(struct queue *queue)
{
    worker_unref(worker_of(queue));
}

static void configure(struct runner *runner)
{
    worker_send_settings(container_of(runner, struct worker, runner));
}

/* A wait for the worker to start does not count as a stop; the worker's own state shows that. */
static void describe_queue(struct queue *queue, Gpuarb__QueueStatus *status)
{
    const struct device_info *info = &queue->device->info;
    struct cu_set cus = arbiter_cus(&queue->scheduled);
    bool masked = cu_set_count(&cus) < info->cus.count;

    status->worker = worker_of(queue)->id;
    if (info->priority_levels > 1 && (!masked || info->masks_keep_priority))
        status->stream_priority = (int32_t)arbiter_level(&queue->scheduled);
    if (worker_is_silent(worker_of(queue)))
        status->stopped = "silent";
}

static void take_terms(struct queue *queue)
{
    stream_budget_note_terms(queue);
    assignment_warn(queue);
}

const struct runner_ops dispatch_worker_ops = {
    .attach = attach,
    .detach = detach,
    .act = act,
    .configure = configure,
    .describe_queue = describe_queue,
    .describe_job = hosted_job_describe,
    .take_terms = take_terms,
};

int hosted_queue_handle_open(struct request *request)
{
    struct worker *worker;
    struct queue *queue;
    int r = queue_new(request, request->message->open_queue, sizeof(*queue), &queue);

    if (r != 0)
        return r;
    request->client->hosted_ns = clock_now();
    r = assignment_find_worker(request->client, queue->device, &worker, &request->why);
    if (r == 0) {
        r = queue_admit(queue, &worker->runner, &request->why);
        worker_unref(worker);
    }
    if (r < 0)
        object_unref(&queue->object);
    else
        resource_await(worker->builtins, &queue->object);
    return r;
}

int hosted_queue_find(struct request *request, uint64_t handle, struct queue **queue)
{
    int r = queue_find(request, handle, queue);

    if (r == 0 && (*queue)->terms.runner != GPUARB__RUNNER__RUNNER_WORKER)
        return fail(&request->why, -EINVAL,
                    "queue \"%s\" is for leases, and has no worker to hold jobs, memory or modules",
                    (*queue)->name);
    return r;
}
