#include "daemon/sched/job.h"

#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/units.h"
#include "daemon/hosted/compile.h"
#include "daemon/hosted/worker.h"
#include "daemon/lease/lease_paged.h"
#include "daemon/sched/polling.h"
#include "daemon/sched/receipt.h"
#include "daemon/state/device.h"

#define OLDEST_RELEASE_NS SEC

static struct client *client_of(const struct job *job)
{
    return job->queue->object.client;
}

/* What it keeps alive. A plan keeps its queue. */
static struct object *holding_of(const struct job *job)
{
    return job->plan ? &job->plan->object : &job->queue->object;
}

static void free_job(struct job *job)
{
    struct tenant *tenant = client_of(job)->tenant;

    quota_refund(tenant, QUOTA_JOBS, 1);
    quota_refund(tenant, QUOTA_JOB_MEMORY, job->charged_bytes);
    object_unref(holding_of(job));
    free(job->reason);
    free(job);
}

void job_set_error(struct job *job, int error, const char *reason)
{
    if (job->error)
        return;
    job->error = error;
    job->reason = strdup(reason);
}

/* Admission took it on trust that no launch is longer than max_blocking, unless it is preempted. */
static void log_blocking(struct queue *queue, int64_t launch_ns)
{
    const struct arbiter *arbiter = &queue->device->arbiter;

    if (launch_ns <= arbiter->settings.max_blocking_ns || queue->blocking_logged ||
        context_is_preemptible(queue->scheduled.context) ||
        !another_has_a_reservation(&queue->scheduled))
        return;
    queue->blocking_logged = true;
    log_warning("queue \"%s\" of tenant %s ran a launch of %s, more than the max_blocking of %s: "
                "reservations on device %u may miss",
                queue->name, queue->object.client->tenant->name, format_duration(launch_ns).text,
                format_duration(arbiter->settings.max_blocking_ns).text, queue->device->index);
}

void job_take_usage(struct job *job, const struct usage *usage)
{
    arbiter_used(&job->scheduled, usage);
    job->queue->device->used_ns += usage->used_ns;
    log_blocking(job->queue, usage->longest_ns);
    recorder_look_in(job);
}

void job_conclude(struct job *job)
{
    const struct arbiter_job *scheduled = &job->scheduled;
    struct queue *queue = job->queue;

    if (!job->unreceipted)
        receipt_send(job);
    recorder_add(job);
    queue->pending--;
    queue_count_job(queue, scheduled->outcome, job->span.start_ns - scheduled->release_ns,
                    job->span.end_ns - job->span.start_ns);
    if (!ran_to_end(scheduled->outcome))
        failures_add(&client_of(job)->failures, job->number, scheduled->outcome);
    map_remove(&client_of(job)->jobs, job->number);
    free_job(job);
}

/*
 * One allocation holds the job and, after it, its edges, its steps' times and its patches. Its
 * receipt is no larger, so the charge for it also reserves room for that.
 */
static int allocate_job(struct queue *queue, struct plan *plan, const Gpuarb__Job *terms,
                        size_t patch_bytes, struct job **job, struct reason *why)
{
    struct tenant *tenant = queue->object.client->tenant;
    size_t edge_bytes = terms->n_after * (sizeof(struct arbiter_edge) + sizeof(*terms->after));
    size_t span_bytes =
        plan && terms->step_times ? plan->program->step_count * sizeof(struct span) : 0;
    size_t bytes = sizeof(**job) + edge_bytes + span_bytes + patch_bytes;
    char *tail;
    int r = quota_take(tenant, QUOTA_JOBS, 1, why);

    if (r < 0)
        return r;
    r = quota_take(tenant, QUOTA_JOB_MEMORY, bytes, why);
    *job = r < 0 ? NULL : calloc(1, bytes);
    if (!*job) {
        quota_refund(tenant, QUOTA_JOB_MEMORY, r < 0 ? 0 : bytes);
        quota_refund(tenant, QUOTA_JOBS, 1);
        return r < 0 ? r : fail_no_memory(why);
    }
    tail = (char *)(*job + 1);
    (*job)->plan = plan;
    (*job)->queue = queue;
    object_ref(holding_of(*job));
    (*job)->number = terms->number;
    (*job)->charged_bytes = bytes;
    (*job)->scheduled.after = (struct arbiter_edge *)tail;
    (*job)->after = (uint64_t *)((*job)->scheduled.after + terms->n_after);
    (*job)->step_spans = span_bytes ? (struct span *)(tail + edge_bytes) : NULL;
    (*job)->patches = tail + edge_bytes + span_bytes;
    (*job)->patch_bytes = patch_bytes;
    return 0;
}

static int place_job(struct arbiter_job *scheduled, const Gpuarb__Job *terms, struct reason *why)
{
    const Gpuarb__CuMask *given = terms->cu_mask;
    struct cu_set mask;
    int r = given ? cu_set_from_words(&mask, given->words, given->n_words, why) : 0;

    if (r < 0)
        return r;
    return arbiter_place_job(scheduled->queue, terms->cus, given ? &mask : NULL, &scheduled->cus,
                             why);
}

static int set_terms(struct job *job, const Gpuarb__Job *terms, int64_t oldest_ns, int64_t now,
                     struct reason *why)
{
    struct queue *queue = job->queue;
    struct arbiter_job *scheduled = &job->scheduled;
    bool own_priority = terms->own_priority_case == GPUARB__JOB__OWN_PRIORITY_PRIORITY;
    bool plausible = terms->release_ns <= now && terms->release_ns >= oldest_ns;
    int64_t deadline_ns =
        terms->deadline_ns ? terms->deadline_ns : queue->terms.contract.deadline_ns;
    int r = term_check(&contract_terms[TERM_DEADLINE], deadline_ns, why);

    if (r == 0 && own_priority)
        r = terms_check_priority(client_of(job), terms->priority, why);
    if (r < 0)
        return r;
    scheduled->queue = &queue->scheduled;
    scheduled->release_ns = plausible && terms->release_ns ? terms->release_ns : now;
    scheduled->deadline_ns = deadline_ns ? scheduled->release_ns + deadline_ns : NEVER;
    scheduled->has_priority = own_priority;
    scheduled->priority = own_priority ? terms->priority : 0;
    scheduled->has_cus = terms->cus || terms->cu_mask;
    return scheduled->has_cus ? place_job(scheduled, terms, why) : 0;
}

/* Links it to those still pending. *doom is the outcome of one that already failed to run. */
static int find_prerequisites(struct job *job, const Gpuarb__Job *terms,
                              struct failure *failed_dependency, struct reason *why)
{
    struct client *client = client_of(job);
    struct arbiter_job *scheduled = &job->scheduled;

    for (size_t i = 0; i < terms->n_after; i++) {
        uint64_t number = terms->after[i];
        struct job *pending = map_get(&client->jobs, number);
        enum outcome outcome;

        job->after[job->after_count++] = number;
        if (pending) {
            scheduled->after[scheduled->after_count++].prerequisite = &pending->scheduled;
            continue;
        }
        if (number == 0 || number > client->highest_job || number == job->number)
            return fail(why, -ENOENT, "it comes after job %ju, which was never submitted",
                        (uintmax_t)number);
        outcome = failures_recall(&client->failures, number);
        if (outcome == OUTCOME_NONE)
            return fail(why, -ESTALE, "it comes after job %ju, whose outcome is forgotten",
                        (uintmax_t)number);
        if (!ran_to_end(outcome))
            *failed_dependency = (struct failure){ number, outcome };
    }
    return 0;
}

static int check_number(const struct client *client, const Gpuarb__Job *terms, struct reason *why)
{
    if (!terms || terms->number == 0)
        return fail(why, -EINVAL, "a job needs a number other than 0");
    if (map_get(&client->jobs, terms->number))
        return fail(why, -EEXIST, "job number %ju is in use", (uintmax_t)terms->number);
    return 0;
}

static int check_welcome(const struct client *client, const Gpuarb__Job *terms, struct reason *why)
{
    int r = check_number(client, terms, why);

    if (r == 0 && client->daemon->draining)
        return fail(why, -ESHUTDOWN, "gpuarbd is stopping");
    return r;
}

static int release_job(struct job *job, int64_t now, struct reason *why)
{
    struct client *client = client_of(job);

    if (map_put(&client->jobs, job->number, job) < 0)
        return fail_no_memory(why);
    client->highest_job = MAX(client->highest_job, job->number);
    failures_retract(&client->failures, job->number);
    job->queue->pending++;
    job->scheduled.id = daemon_new_id(client->daemon);
    job->scheduled.label = job->number;
    arbiter_release(&job->scheduled, now);
    return 0;
}

int job_accept_lease(struct queue *queue, const Gpuarb__Job *terms, int64_t oldest_ns,
                     struct job **job, struct reason *why)
{
    int64_t now = clock_now();
    int r = check_welcome(queue->object.client, terms, why);

    if (r == 0)
        r = allocate_job(queue, NULL, terms, 0, job, why);
    if (r != 0)
        return r;
    r = set_terms(*job, terms, oldest_ns, now, why);
    if (r == 0)
        r = release_job(*job, now, why);
    if (r < 0)
        free_job(*job);
    return r;
}

static int accept_job(struct plan *plan, const Gpuarb__Job *terms, Gpuarb__Patch *const *patches,
                      size_t patch_count, struct reason *why)
{
    struct client *client = plan->object.client;
    struct failure failed_dependency = { 0 };
    int64_t now = clock_now();
    size_t patch_bytes;
    struct job *job;
    int r;

    if (terms && terms->n_after)
        pages_catch_up(client);
    r = check_welcome(client, terms, why);
    if (r == 0)
        r = crash_history_check(client, plan->object.worker, why);
    if (r == 0 && terms->n_after > AFTER_MAX)
        r = fail(why, -E2BIG, "a job can come after at most %d others", AFTER_MAX);
    if (r == 0)
        r = compile_measure_patches(patches, patch_count, &patch_bytes, why);
    if (r == 0)
        r = allocate_job(plan->queue, plan, terms, patch_bytes, &job, why);
    if (r != 0)
        return r;

    r = set_terms(job, terms, now - OLDEST_RELEASE_NS, now, why);
    if (r == 0)
        r = compile_patches(plan, patches, patch_count, job->patches, why);
    if (r == 0)
        r = find_prerequisites(job, terms, &failed_dependency, why);
    if (r == 0)
        r = release_job(job, now, why);
    if (r < 0) {
        free_job(job);
        return r;
    }
    if (failed_dependency.number) {
        job->scheduled.culprit = failed_dependency.number;
        arbiter_finish(&job->scheduled, failed_dependency.outcome);
    }
    polling_note_release(plan->queue, job->scheduled.rank.priority, now);
    worker_demand(plan->object.worker);
    return 0;
}

int hosted_job_handle_submit(struct request *request)
{
    const Gpuarb__Submit *submit = request->message->submit;
    struct queue *queue;
    struct plan *plan;
    int r = queue_find(request, submit->queue, &queue);

    if (r == 0)
        r = plan_new(request, queue, submit->steps, submit->n_steps, &plan);
    if (r != 0)
        return r;
    r = accept_job(plan, submit->job, NULL, 0, &request->why);
    object_unref(&plan->object);
    if (r == 0)
        client_send_done(request->client, request->tag);
    return r;
}

int hosted_job_handle_start(struct request *request)
{
    const Gpuarb__Start *start = request->message->start;
    struct object *object;
    struct plan *plan;
    int r =
        object_find(request->client, start->prepared, &prepared_type, NULL, &object, &request->why);

    if (r < 0)
        return r;
    plan = (struct plan *)object;
    if (plan->queue->closed)
        return fail(&request->why, -ESTALE, "the prepared job's queue is closed");
    return accept_job(plan, start->job, start->patches, start->n_patches, &request->why);
}

static void note_refusal(struct client *client, uint64_t number)
{
    client->highest_job = MAX(client->highest_job, number);
    failures_add(&client->failures, number, OUTCOME_FAILED);
}

void job_refuse_by_receipt(struct client *client, uint64_t number, int error, struct reason *why)
{
    note_refusal(client, number);
    receipt_send_refusal(client, number, error, why);
}

bool job_refuse(struct request *request, int error)
{
    const Gpuarb__Request *message = request->message;
    bool start = message->body_case == GPUARB__REQUEST__BODY_START;
    struct client *client = request->client;
    const Gpuarb__Job *terms;
    struct reason unused;

    if (!start && message->body_case != GPUARB__REQUEST__BODY_SUBMIT)
        return false;

    /* With no number of its own, a receipt would be mistaken for another job's. */
    terms = start ? message->start->job : message->submit->job;
    if (check_number(client, terms, &unused) < 0)
        return false;
    if (start)
        job_refuse_by_receipt(client, terms->number, error, &request->why);
    else
        note_refusal(client, terms->number);
    return start;
}

int job_handle_cancel(struct request *request)
{
    uint64_t number = request->message->cancel->job;
    struct job *job;

    pages_catch_up(request->client);
    job = map_get(&request->client->jobs, number);
    if (number == 0 || number > request->client->highest_job)
        return fail(&request->why, -ENOENT, "job %ju was never submitted", (uintmax_t)number);
    if (job)
        arbiter_cancel(&job->scheduled);
    client_send_done(request->client, request->tag);
    return 0;
}
