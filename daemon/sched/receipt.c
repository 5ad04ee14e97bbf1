#include "daemon/sched/receipt.h"

#include <assert.h>

#include "daemon/sched/job_sharing.h"

static_assert((int)OUTCOME_OK == GPUARB__OUTCOME__OUTCOME_OK &&
                  (int)OUTCOME_FAILED == GPUARB__OUTCOME__OUTCOME_FAILED,
              "outcomes go on the wire as they are");
static_assert(sizeof(struct span) == 2 * sizeof(int64_t), "so do spans");

static void post_receipt(struct client *client, Gpuarb__Receipt receipt, int code,
                         struct reason *why)
{
    Gpuarb__Error error;

    if (code) {
        error = client_describe_error(code, why);
        receipt.error = &error;
    }
    client_send_at_once(client, REPLY(0, RECEIPT, .receipt = &receipt));
}

int receipt_explain_outcome(const struct job *job, struct reason *why)
{
    static const struct {
        int code;
        const char *as_prerequisite, *own;
    } endings[] = {
        [OUTCOME_SKIPPED] = { -ETIME, "was skipped", "it had not started by its deadline" },
        [OUTCOME_CANCELLED] = { -ECANCELED, "was cancelled", "it was cancelled" },
        [OUTCOME_FAILED] = { -EIO, "failed", "it failed" },
    };
    enum outcome outcome = job->scheduled.outcome;
    uint64_t prerequisite = job->scheduled.failed_prerequisite;
    struct job_origin origin;
    bool imported;

    if (ran_to_end(outcome))
        return 0;
    if (outcome == OUTCOME_FAILED && job->error)
        return fail(why, job->error, "%s", job->reason ? job->reason : endings[outcome].own);
    if (!prerequisite)
        return fail(why, endings[outcome].code, "%s", endings[outcome].own);
    imported = job_find_origin(job->queue->object.client, prerequisite, &origin);
    if (imported && origin.abandoned && outcome == OUTCOME_FAILED)
        return fail(why, -EOWNERDEAD,
                    "it comes after imported job %ju, whose producer died or disconnected",
                    (uintmax_t)prerequisite);
    return fail(why, endings[outcome].code, "it comes after %sjob %ju, which %s",
                imported ? "imported " : "", (uintmax_t)prerequisite,
                endings[outcome].as_prerequisite);
}

void receipt_send(struct job *job, Gpuarb__Receipt *receipt)
{
    struct arbiter_job *scheduled = &job->scheduled;
    struct client *client = job->queue->object.client;
    Gpuarb__CuMask mask;
    struct reason why;

    receipt->job = job->number;
    receipt->id = scheduled->id;
    receipt->queue = scheduled->queue->id;
    receipt->outcome = (Gpuarb__Outcome)scheduled->outcome;
    receipt->release_ns = scheduled->release_ns;
    receipt->grant_ns = scheduled->grant_ns;
    receipt->start_ns = job->span.start_ns;
    receipt->end_ns = job->span.end_ns;
    if (scheduled->deadline_ns != NEVER)
        receipt->deadline_ns = scheduled->deadline_ns;
    receipt->cu_mask = cu_set_to_message(&scheduled->grant.cus, &mask);
    receipt->held_ns = scheduled->held_ns;
    if (scheduled->held_by)
        receipt->held_by = queue_name_for(client, scheduled->held_by);
    if (job->label)
        receipt->label = job->label;
    receipt->polled = job->queue->polled;
    post_receipt(client, *receipt, receipt_explain_outcome(job, &why), &why);
}

void receipt_send_refusal(struct client *client, uint64_t number, int error, struct reason *why)
{
    Gpuarb__Receipt receipt = GPUARB__RECEIPT__INIT;

    job_note_refusal(client, number);
    receipt.job = number;
    receipt.outcome = GPUARB__OUTCOME__OUTCOME_FAILED;
    post_receipt(client, receipt, error, why);
}
