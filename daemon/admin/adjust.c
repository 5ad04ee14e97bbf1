#include "daemon/admin/adjust.h"

#include <string.h>

#include "base/text.h"
#include "daemon/admin/status.h"

static bool may_adjust(const struct client *client, const struct queue *queue)
{
    return queue && !queue->closed && client_oversees(client, queue->object.client->tenant);
}

static int find_by_name(const struct client *client, const char *name, struct queue **found,
                        struct reason *why)
{
    struct queue *queue;
    size_t count = 0;

    for (size_t cursor = 0; (queue = map_next(&client->daemon->queues, &cursor));) {
        if (may_adjust(client, queue) && strcmp(queue->name, name) == 0) {
            *found = queue;
            count++;
        }
    }
    if (count == 0)
        return fail(why, -ENOENT, "there is no queue %s", text_quote(name).text);
    if (count > 1)
        return fail(why, -ENOTUNIQ, "%zu queues are named %s: give the id of one", count,
                    text_quote(name).text);
    return 0;
}

static int find_queue(const struct client *client, const Gpuarb__Adjust *adjust,
                      struct queue **queue, struct reason *why)
{
    if (adjust->which_case == GPUARB__ADJUST__WHICH_NAME)
        return find_by_name(client, adjust->name, queue, why);
    if (adjust->which_case != GPUARB__ADJUST__WHICH_QUEUE)
        return fail(why, -EINVAL, "give a queue's id or its name");
    *queue = adjust->queue ? map_get(&client->daemon->queues, adjust->queue) : NULL;
    if (!may_adjust(client, *queue))
        return fail(why, -ENOENT, "there is no queue %ju", (uintmax_t)adjust->queue);
    return 0;
}

static int take_field(Gpuarb__Contract *to, const Gpuarb__Contract *from, const char *name,
                      struct reason *why)
{
    for_each_term (term) {
        if (!term->fixed && strcmp(term->key, name) == 0) {
            term_copy_in_message(term->id, to, from);
            return 0;
        }
    }
    if (protobuf_c_message_descriptor_get_field_by_name(&gpuarb__contract__descriptor, name))
        return fail(why, -EINVAL, "a queue's %s cannot change while it is open", name);
    return fail(why, -EINVAL, "a contract has no field %s", text_quote(name).text);
}

static int amend(struct request *request, struct queue *queue, const Gpuarb__Amendment *amendment)
{
    static const Gpuarb__Contract defaults = GPUARB__CONTRACT__INIT;
    const Gpuarb__Contract *given = amendment->contract ? amendment->contract : &defaults;
    struct reason *why = &request->why;
    Gpuarb__Contract wanted;
    Gpuarb__CuMask mask;
    struct terms terms;
    bool settled = queue->terms.overlap_is_settled;
    int r = 0;

    if (amendment->n_fields == 0)
        return fail(why, -EINVAL, "the amendment names no field to change");
    terms_describe(&queue->terms, &wanted, &mask);
    /* Automatic overlap is dropped here. queue_amend() restores it if the new terms allow. */
    wanted.overlap &= !queue->terms.overlap_is_automatic;
    for (size_t i = 0; r == 0 && i < amendment->n_fields; i++) {
        r = take_field(&wanted, given, amendment->fields[i], why);
        settled |= strcmp(amendment->fields[i], "overlap") == 0;
    }
    if (r == 0)
        r = terms_read(request->client, &wanted, &queue->terms, &terms, why);
    terms.overlap_is_settled = settled;
    return r != 0 ? r : queue_amend(queue, &terms, why);
}

/* Returns the number of jobs cancelled, not counting those that were already ending. */
static uint64_t cancel_jobs(struct queue *queue)
{
    uint64_t count = 0;

    list_for_each_safe (job, &queue->scheduled.jobs, struct arbiter_job, in_queue) {
        count += job->outcome == OUTCOME_NONE && job->recall == OUTCOME_NONE;
        arbiter_cancel(job);
    }
    return count;
}

static int act(struct request *request, struct queue *queue, Gpuarb__Adjusted *adjusted)
{
    const Gpuarb__Adjust *adjust = request->message->adjust;

    switch (adjust->action_case) {
    case GPUARB__ADJUST__ACTION_SET:
        return amend(request, queue, adjust->set);
    case GPUARB__ADJUST__ACTION_PAUSE:
    case GPUARB__ADJUST__ACTION_RESUME:
        arbiter_pause(&queue->scheduled, adjust->action_case == GPUARB__ADJUST__ACTION_PAUSE);
        return 0;
    case GPUARB__ADJUST__ACTION_CANCEL:
        adjusted->cancelled = cancel_jobs(queue);
        return 0;
    default:
        return fail(&request->why, -EINVAL, "give one of set, pause, resume and cancel");
    }
}

int adjust_handle_request(struct request *request)
{
    Gpuarb__Adjusted adjusted = GPUARB__ADJUSTED__INIT;
    struct queue_report report;
    struct queue *queue = NULL;
    int r = find_queue(request->client, request->message->adjust, &queue, &request->why);

    if (r == 0)
        r = act(request, queue, &adjusted);
    if (r != 0)
        return r;
    adjusted.queue = status_describe_queue(queue, &report);
    client_send(request->client, REPLY(request->tag, ADJUSTED, .adjusted = &adjusted));
    return 0;
}
