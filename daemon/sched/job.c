#include "daemon/sched/job.h"

#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/units.h"
#include "core/deadline.h"
#include "daemon/sched/job_sharing.h"
#include "proto/job_label.h"

static struct client *client_of(const struct job *job)
{
    return job->queue->object.client;
}

void job_free(struct job *job)
{
    struct tenant *tenant = client_of(job)->tenant;

    quota_refund(tenant, QUOTA_JOBS, 1);
    quota_refund(tenant, QUOTA_JOB_MEMORY, job->charged_bytes);
    object_unref(job->source);
    free(job->reason);
    free(job->label);
    free(job);
}

void job_set_error(struct job *job, int error, const char *reason)
{
    if (job->error)
        return;
    job->error = error;
    job->reason = strdup(reason);
}

/*
 * Admission of reservations assumes that a launch which cannot be preempted is no longer than
 * max_blocking. This warns, once for each queue, when a launch breaks that assumption.
 */
static void log_blocking(struct queue *queue, int64_t launch_ns)
{
    const struct arbiter *arbiter = &queue->device->arbiter;

    if (launch_ns <= arbiter->settings.max_blocking_ns || queue->blocking_logged ||
        context_is_preemptible(queue->scheduled.context) ||
        !arbiter_has_other_reservation(&queue->scheduled))
        return;
    queue->blocking_logged = true;
    log_warning("queue \"%s\" of tenant %s ran a launch of %s, more than the max_blocking of %s: "
                "reservations on device %u may miss",
                queue->name, queue->object.client->tenant->name, format_duration(launch_ns).text,
                format_duration(arbiter->settings.max_blocking_ns).text, queue->device->index);
}

struct usage job_clamp_usage(const struct usage *reported, int64_t earliest_ns, int64_t now)
{
    int64_t began = CLAMP(reported->began_ns, earliest_ns, now);
    unsigned char drained; /* an untrusted bool may hold any byte */

    memcpy(&drained, &reported->drained, sizeof(drained));
    return (struct usage){
        .began_ns = began,
        .until_ns = CLAMP(reported->until_ns, began, now),
        .used_ns = CLAMP(reported->used_ns, 0, now - earliest_ns),
        .longest_ns = CLAMP(reported->longest_ns, 0, now - earliest_ns),
        .drained = drained,
        .wanted_ns = CLAMP(reported->wanted_ns, 0, DEADLINE_MAX_NS),
    };
}

void job_take_usage(struct job *job, struct usage usage)
{
    struct queue *queue = job->queue;
    int64_t before_ns = queue->scheduled.used_ns;

    arbiter_used(&job->scheduled, &usage);
    usage_meter_count(&queue->meter)->gpu_ns += (uint64_t)(queue->scheduled.used_ns - before_ns);
    queue->device->used_ns += usage.used_ns;
    log_blocking(queue, usage.longest_ns);
}

static void count(const struct job *job, enum outcome outcome)
{
    struct client *client = client_of(job);
    struct queue *queue = job->queue;
    int64_t wait_ns = job->span.start_ns - job->scheduled.release_ns;
    int64_t run_ns = job->span.end_ns - job->span.start_ns;
    struct usage_amounts *amounts = usage_meter_count(&queue->meter);

    amounts->jobs++;
    amounts->misses += outcome == OUTCOME_LATE || outcome == OUTCOME_SKIPPED;
    job_counts_add(&queue->counts, outcome, wait_ns, run_ns);
    job_counts_add(&client->tenant->stats->on_device[queue->device->index].counts, outcome, wait_ns,
                   run_ns);
    if (ran_to_end(outcome)) {
        histogram_add(&queue->wait, wait_ns);
        histogram_add(&queue->gpu, run_ns);
    }
}

void job_next_request(struct job *job, int64_t release_ns)
{
    struct arbiter_job *scheduled = &job->scheduled;
    int64_t deadline_ns = job->queue->terms.contract.deadline_ns;

    client_of(job)->daemon->observer->request_ended(job);
    count(job, job->span.end_ns > scheduled->deadline_ns ? OUTCOME_LATE : OUTCOME_OK);
    job->span = (struct span){ .start_ns = release_ns };
    scheduled->release_ns = scheduled->grant_ns = release_ns;
    arbiter_renew_deadline(scheduled, deadline_ns ? release_ns + deadline_ns : NEVER);
}

void job_conclude(struct job *job)
{
    struct client *client = client_of(job);
    enum outcome outcome = job->scheduled.outcome;

    client->daemon->observer->ended(job);
    job->queue->pending--;
    count(job, outcome);
    if (!ran_to_end(outcome))
        failures_add(&client->failures, job->number, outcome);
    if (job->export)
        job_end_export(job);
    map_remove(&client->jobs, job->number);
    job_free(job);
}

int job_new(struct queue *queue, struct object *source, size_t bytes, struct job **job,
            struct reason *why)
{
    struct tenant *tenant = queue->object.client->tenant;
    int r = quota_check(tenant, QUOTA_JOBS, 1, why);

    if (r == 0)
        r = quota_check(tenant, QUOTA_JOB_MEMORY, bytes, why);
    return r < 0 ? r : job_new_beyond_quota(queue, source, bytes, job, why);
}

int job_new_beyond_quota(struct queue *queue, struct object *source, size_t bytes, struct job **job,
                         struct reason *why)
{
    struct tenant *tenant = queue->object.client->tenant;

    *job = calloc(1, bytes);
    if (!*job)
        return fail_no_memory(why);
    quota_charge(tenant, QUOTA_JOBS, 1);
    quota_charge(tenant, QUOTA_JOB_MEMORY, bytes);
    (*job)->queue = queue;
    (*job)->source = object_ref(source);
    (*job)->charged_bytes = bytes;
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

static int set_deadline(struct job *job, const Gpuarb__Job *terms, struct reason *why)
{
    struct arbiter_job *scheduled = &job->scheduled;
    int64_t within_ns =
        terms->deadline_ns ? terms->deadline_ns : job->queue->terms.contract.deadline_ns;
    int r = term_check(&contract_terms[TERM_DEADLINE], within_ns, why);

    if (r == 0)
        r = deadline_at_check(terms->deadline_at_ns, terms->deadline_ns, scheduled->release_ns,
                              why);
    if (r < 0)
        return r;
    if (terms->deadline_at_ns)
        scheduled->deadline_ns = MAX(terms->deadline_at_ns, 1); /* 0 would mean none */
    else
        scheduled->deadline_ns = within_ns ? scheduled->release_ns + within_ns : NEVER;
    return 0;
}

static int set_label(struct job *job, const char *label, struct reason *why)
{
    int r = job_label_check(label, why);

    if (r < 0 || !label || !*label)
        return r;
    job->label = strdup(label);
    return job->label ? 0 : fail_no_memory(why);
}

int job_set_terms(struct job *job, const Gpuarb__Job *terms, int64_t oldest_ns, int64_t now,
                  struct reason *why)
{
    struct queue *queue = job->queue;
    struct arbiter_job *scheduled = &job->scheduled;
    bool own_priority = terms->own_priority_case == GPUARB__JOB__OWN_PRIORITY_PRIORITY;
    bool plausible = terms->release_ns <= now && terms->release_ns >= oldest_ns;
    int r;

    scheduled->release_ns = plausible && terms->release_ns ? terms->release_ns : now;
    r = set_deadline(job, terms, why);
    if (r == 0)
        r = set_label(job, terms->label, why);
    if (r == 0 && own_priority)
        r = terms_check_priority(client_of(job), terms->priority, why);
    if (r < 0)
        return r;
    job->number = terms->number;
    scheduled->queue = &queue->scheduled;
    scheduled->has_priority = own_priority;
    scheduled->priority = own_priority ? terms->priority : 0;
    scheduled->has_cus = terms->cus || terms->cu_mask;
    return scheduled->has_cus ? place_job(scheduled, terms, why) : 0;
}

int job_check_number(const struct client *client, const Gpuarb__Job *terms, struct reason *why)
{
    if (!terms || terms->number == 0)
        return fail(why, -EINVAL, "a job needs a number other than 0");
    if (map_get(&client->jobs, terms->number) || map_get(&client->imports, terms->number))
        return fail(why, -EEXIST, "job number %ju is in use", (uintmax_t)terms->number);
    return 0;
}

int job_check_new(const struct client *client, const Gpuarb__Job *terms, struct reason *why)
{
    int r = job_check_number(client, terms, why);

    if (r == 0 && client->daemon->draining)
        return fail(why, -ESHUTDOWN, "gpuarbd is stopping");
    return r;
}

int job_release(struct job *job, int64_t now, struct reason *why)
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

void job_note_refusal(struct client *client, uint64_t number)
{
    client->highest_job = MAX(client->highest_job, number);
    failures_add(&client->failures, number, OUTCOME_FAILED);
}

int job_handle_cancel(struct request *request)
{
    uint64_t number = request->message->cancel->job;
    struct job *job = map_get(&request->client->jobs, number);

    if (number == 0 || number > request->client->highest_job)
        return fail(&request->why, -ENOENT, "job %ju was never submitted", (uintmax_t)number);
    if (job_find_imported(request->client, number))
        return fail(&request->why, -EPERM, "job %ju is imported, and only its owner can cancel it",
                    (uintmax_t)number);
    if (job)
        arbiter_cancel(&job->scheduled);
    client_send_done(request->client, request->tag);
    return 0;
}
