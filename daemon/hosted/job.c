#include "daemon/hosted/job.h"

#include "daemon/hosted/worker.h"
#include "daemon/sched/job_sharing.h"
#include "daemon/sched/receipt.h"
#include "proto/recording.h"

#define OLDEST_RELEASE_NS SEC

/*
 * One allocation holds the job, followed by its dependency edges, its step times and its patches.
 * The job's receipt is no larger, so the tenant's charge also reserves room for the receipt.
 */
static int allocate_job(struct plan *plan, const Gpuarb__Job *terms, size_t patch_bytes,
                        struct job **job, struct reason *why)
{
    size_t edge_bytes = terms->n_after * (sizeof(struct arbiter_edge) + 2 * sizeof(uint64_t));
    size_t span_bytes = terms->step_times ? plan->packed->step_count * sizeof(struct span) : 0;
    size_t bytes = sizeof(struct hosted_job) + edge_bytes + span_bytes + patch_bytes;
    struct hosted_job *hosted;
    char *tail;
    int r = job_new(plan->queue, &plan->object, bytes, job, why);

    if (r < 0)
        return r;
    hosted = hosted_job_of(*job);
    tail = (char *)(hosted + 1);
    hosted->plan = plan;
    hosted->job.scheduled.after = (struct arbiter_edge *)tail;
    hosted->after = (uint64_t *)(hosted->job.scheduled.after + terms->n_after);
    hosted->after_connections = hosted->after + terms->n_after;
    hosted->step_spans = span_bytes ? (struct span *)(tail + edge_bytes) : NULL;
    hosted->patches = tail + edge_bytes + span_bytes;
    hosted->patch_bytes = patch_bytes;
    return 0;
}

/*
 * Links the job to its prerequisites that are still pending. If a prerequisite has already ended
 * without running to its end, that prerequisite is stored in *failed_dependency.
 */
static int find_prerequisites(struct job *job, const Gpuarb__Job *terms,
                              struct failure *failed_dependency, struct reason *why)
{
    struct hosted_job *hosted = hosted_job_of(job);
    struct client *client = job->queue->object.client;
    struct arbiter_job *scheduled = &job->scheduled;

    for (size_t i = 0; i < terms->n_after; i++) {
        uint64_t number = terms->after[i];
        struct job *pending = map_get(&client->jobs, number);
        struct job_origin origin = { client->id, .number = number };
        bool imported = !pending && job_find_origin(client, number, &origin);
        enum outcome outcome;

        hosted->has_imports |= imported;
        hosted->after_connections[hosted->after_count] = origin.connection;
        hosted->after[hosted->after_count++] = origin.number;
        if (imported)
            pending = job_find_imported(client, number);
        if (pending) {
            scheduled->after[scheduled->after_count++] =
                (struct arbiter_edge){ &pending->scheduled, .alias = imported ? number : 0 };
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

static int accept_job(struct plan *plan, const Gpuarb__Job *terms, Gpuarb__Patch *const *patches,
                      size_t patch_count, struct reason *why)
{
    struct client *client = plan->object.client;
    struct failure failed_dependency = { 0 };
    int64_t now = clock_now();
    size_t patch_bytes;
    struct job *job;
    int r = job_check_new(client, terms, why);

    if (r == 0 && client->daemon->refuses_hosted_jobs)
        r = fail(why, -ESHUTDOWN, "gpuarbd is restarting");
    if (r == 0 && terms->n_after > AFTER_MAX)
        r = fail(why, -E2BIG, "a job can come after at most %d others", AFTER_MAX);
    if (r == 0)
        r = compile_measure_patches(patches, patch_count, &patch_bytes, why);
    if (r == 0)
        r = allocate_job(plan, terms, patch_bytes, &job, why);
    if (r != 0)
        return r;

    if (list_empty(&plan->queue->scheduled.jobs))
        cpu_sharing_note_round_trip(&client->daemon->cpu_sharing);
    r = job_set_terms(job, terms, now - OLDEST_RELEASE_NS, now, why);
    if (r == 0)
        r = compile_patches(plan, patches, patch_count, hosted_job_of(job)->patches, why);
    if (r == 0)
        r = find_prerequisites(job, terms, &failed_dependency, why);
    if (r == 0)
        r = job_release(job, now, why);
    if (r < 0) {
        job_free(job);
        return r;
    }
    client->hosted_jobs++;
    client->hosted_ns = now;
    if (failed_dependency.number) {
        job->scheduled.failed_prerequisite = failed_dependency.number;
        arbiter_finish(&job->scheduled, failed_dependency.outcome);
    }
    polling_note_release(plan->queue, job->scheduled.rank.priority, now);
    worker_demand(plan->worker);
    return 0;
}

int hosted_job_handle_submit(struct request *request)
{
    const Gpuarb__Submit *submit = request->message->submit;
    struct plan *plan;
    int r = plan_new(request, submit->queue, submit->steps, submit->n_steps, &plan);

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
    int r = object_find(request->client, start->prepared, &prepared_type, &object, &request->why);

    if (r < 0)
        return r;
    plan = (struct plan *)object;
    if (plan->queue->closed)
        return fail(&request->why, -ESTALE, "the prepared job's queue is closed");
    return accept_job(plan, start->job, start->patches, start->n_patches, &request->why);
}

bool hosted_job_refuse(struct request *request, int error)
{
    const Gpuarb__Request *message = request->message;
    bool start = message->body_case == GPUARB__REQUEST__BODY_START;
    struct client *client = request->client;
    const Gpuarb__Job *terms;
    struct reason unused;

    if (!start && message->body_case != GPUARB__REQUEST__BODY_SUBMIT)
        return false;

    /*
     * No receipt is sent if the job's number is missing or in use, because the client would mistake
     * it for another job's receipt.
     */
    terms = start ? message->start->job : message->submit->job;
    if (job_check_number(client, terms, &unused) < 0)
        return false;
    if (start)
        receipt_send_refusal(client, terms->number, error, &request->why);
    else
        job_note_refusal(client, terms->number);
    return start;
}

void hosted_job_end(struct hosted_job *hosted)
{
    Gpuarb__Receipt receipt = GPUARB__RECEIPT__INIT;

    receipt.suspect = hosted->plan->suspect;
    receipt.step_ns = (int64_t *)hosted->step_spans;
    receipt.n_step_ns = 2 * hosted->steps_timed;
    receipt_send(&hosted->job, &receipt);
    hosted->job.queue->object.client->hosted_jobs--;
    job_conclude(&hosted->job);
}

static struct note *note_of_after(const struct hosted_job *hosted)
{
    Gpuarb__Note message;

    if (hosted->after_count == 0)
        return NULL;
    gpuarb__note__init(&message);
    message.after = hosted->after;
    message.n_after = hosted->after_count;
    message.after_connections = hosted->after_connections;
    message.n_after_connections = hosted->has_imports ? hosted->after_count : 0;
    return note_encode(&message);
}

struct job_details hosted_job_describe(struct job *job)
{
    const struct hosted_job *hosted = hosted_job_of(job);
    bool timed = hosted->steps_timed == hosted->plan->packed->step_count;

    return (struct job_details){
        .flags = hosted->plan->prepared && !hosted->patch_bytes ? JOB_FLAG(FIXED) : 0,
        .steps = plan_note(hosted->plan, timed ? hosted->step_spans : NULL),
        .after = note_of_after(hosted),
    };
}
