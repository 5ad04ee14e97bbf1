#include "daemon/sched/job_sharing.h"

#include <stdlib.h>

enum {
    IMPORTS_MAX = 64, /* of one pending job, whose end must reach them all in one turn */
    ENDED_IMPORTS_KEPT = 1024,
};

struct job_export {
    struct token token;
    struct list imports;
    unsigned import_count;
};

struct job_import {
    struct list in_export;
    struct job *job;
    struct client *client; /* a reference */
    uint64_t number;
};

/* Only receipts' reasons and the flight recorder read these, so a newer one may replace an older.
 */
struct ended_import {
    uint64_t number;
    struct job_origin origin;
};

static struct job_origin origin_of(const struct job *job)
{
    return (struct job_origin){ job->queue->object.client->id, job->number,
                                job->queue->scheduled.abandoned };
}

struct job *job_find_imported(const struct client *client, uint64_t number)
{
    const struct job_import *import = map_get(&client->imports, number);

    return import ? import->job : NULL;
}

bool job_find_origin(const struct client *client, uint64_t number, struct job_origin *origin)
{
    const struct job *pending = job_find_imported(client, number);
    const struct ended_import *ended =
        client->ended_imports ? &client->ended_imports[number % ENDED_IMPORTS_KEPT] : NULL;

    if (pending)
        *origin = origin_of(pending);
    else if (ended && ended->number == number)
        *origin = ended->origin;
    else
        return false;
    return true;
}

static void remember_ending(struct client *importer, uint64_t number, enum outcome outcome,
                            struct job_origin origin)
{
    if (!ran_to_end(outcome))
        failures_add(&importer->failures, number, outcome);
    if (!importer->ended_imports)
        importer->ended_imports = calloc(ENDED_IMPORTS_KEPT, sizeof(struct ended_import));
    if (importer->ended_imports)
        importer->ended_imports[number % ENDED_IMPORTS_KEPT] =
            (struct ended_import){ number, origin };
}

void job_end_export(struct job *job)
{
    enum outcome outcome = arbiter_outcome_for_others(&job->scheduled);
    struct job_import *import;

    while ((import = list_pop(&job->export->imports, struct job_import, in_export))) {
        map_remove(&import->client->imports, import->number);
        remember_ending(import->client, import->number, outcome, origin_of(job));
        quota_refund(import->client->tenant, QUOTA_JOB_MEMORY, sizeof(*import));
        client_unref(import->client);
        free(import);
    }
    token_retire(&job->export->token, outcome, origin_of(job));
    free(job->export);
}

/* The job is the client's own, because an imported job already has its export. */
static int add_export(struct request *request, struct job *job)
{
    struct tenant *tenant = request->client->tenant;
    struct job_export *export;
    int r = quota_check(tenant, QUOTA_JOB_MEMORY, sizeof(*export), &request->why);

    if (r < 0)
        return r;
    export = calloc(1, sizeof(*export));
    if (!export)
        return fail_no_memory(&request->why);
    r = token_issue(request, TOKEN_JOB, job, &export->token);
    if (r < 0) {
        free(export);
        return r;
    }
    list_init(&export->imports);
    quota_charge(tenant, QUOTA_JOB_MEMORY, sizeof(*export));
    job->charged_bytes += sizeof(*export);
    job->export = export;
    return 0;
}

static int export_ended(struct request *request, uint64_t number)
{
    struct client *client = request->client;
    enum outcome outcome = failures_recall(&client->failures, number);
    struct job_origin origin = { client->id, .number = number };
    struct token token;
    int r;

    if (number == 0 || number > client->highest_job)
        return fail(&request->why, -ENOENT, "job %ju was never submitted", (uintmax_t)number);
    if (outcome == OUTCOME_NONE)
        return fail(&request->why, -ESTALE, "the outcome of job %ju is forgotten",
                    (uintmax_t)number);
    r = token_issue(request, TOKEN_JOB, NULL, &token);
    if (r < 0)
        return r;
    token_send(request, &token);
    job_find_origin(client, number, &origin);
    token_retire(&token, outcome, origin);
    return 0;
}

int job_handle_export(struct request *request)
{
    uint64_t number = request->message->export_job;
    struct job *job = map_get(&request->client->jobs, number);
    int r;

    if (!job)
        job = job_find_imported(request->client, number);
    if (!job)
        return export_ended(request, number);
    r = job->export ? 0 : add_export(request, job);
    if (r == 0)
        token_send(request, &job->export->token);
    return r;
}

static int add_import(struct client *client, uint64_t number, struct job *job, struct reason *why)
{
    struct job_import *import;
    int r = quota_check(client->tenant, QUOTA_JOB_MEMORY, sizeof(*import), why);

    if (r < 0)
        return r;
    if (job->export->import_count == IMPORTS_MAX)
        return fail(why, -E2BIG, "a pending job can be imported at most %d times", IMPORTS_MAX);
    import = malloc(sizeof(*import));
    if (!import || map_put(&client->imports, number, import) < 0) {
        free(import);
        return fail_no_memory(why);
    }
    *import = (struct job_import){ .job = job, .client = client_ref(client), .number = number };
    quota_charge(client->tenant, QUOTA_JOB_MEMORY, sizeof(*import));
    list_append(&job->export->imports, &import->in_export);
    job->export->import_count++;
    return 0;
}

int job_handle_import(struct request *request)
{
    const Gpuarb__ImportJob *message = request->message->import_job;
    struct client *client = request->client;
    Gpuarb__Job terms = GPUARB__JOB__INIT;
    const struct token *token;
    int r;

    terms.number = message->number;
    r = job_check_number(client, &terms, &request->why);
    if (r == 0)
        r = token_find(request, TOKEN_JOB, message->token, &token);
    if (r == 0 && token->subject)
        r = add_import(client, message->number, token->subject, &request->why);
    if (r != 0)
        return r;
    client->highest_job = MAX(client->highest_job, message->number);
    failures_retract(&client->failures, message->number);
    if (!token->subject)
        remember_ending(client, message->number, token->outcome, token->origin);
    client_send_done(client, request->tag);
    return 0;
}
