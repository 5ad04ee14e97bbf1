#include "daemon/hosted/plan.h"

#include <stdlib.h>

#include "daemon/hosted/dispatch.h"
#include "daemon/hosted/hosted_object.h"
#include "daemon/hosted/worker_link.h"

static bool is_loaded(const struct plan *plan)
{
    return plan->loaded_into == plan->worker->generation + 1;
}

/* A plan can use as many buffers as a tenant may have, so it releases them in a chore. */
struct uses_release {
    struct chore chore;
    struct map uses;
    size_t cursor;
};

static bool release_next_use(struct chore *chore)
{
    struct uses_release *release = container_of(chore, struct uses_release, chore);
    struct object *used = map_next(&release->uses, &release->cursor);

    if (used) {
        object_unref(used);
        return true;
    }
    map_clear(&release->uses);
    free(release);
    return false;
}

static void release_uses(struct plan *plan)
{
    struct uses_release *release = plan->uses.count ? malloc(sizeof(*release)) : NULL;
    struct object *used;

    if (release) {
        *release = (struct uses_release){ .uses = plan->uses };
        chore_start(&release->chore, plan->object.client->tenant, release_next_use);
        return;
    }
    for (size_t cursor = 0; (used = map_next(&plan->uses, &cursor));)
        object_unref(used);
    map_clear(&plan->uses);
}

static void destroy_plan(struct object *object)
{
    struct plan *plan = (struct plan *)object;

    if (plan->prepared && is_loaded(plan))
        worker_send_command(plan->worker,
                            &(struct worker_command){ .kind = COMMAND_FORGET, .id = object->id },
                            NULL, 0);
    release_uses(plan);
    free((void *)plan->kernels);
    payload_unref(plan->payload);
    note_unref(plan->note);
    quota_refund(object->client->tenant, QUOTA_JOB_MEMORY, plan->charged_bytes);
    object_unref(&plan->queue->object);
}

const struct object_type prepared_type = {
    .name = "prepared job",
    .quota = QUOTA_OBJECTS,
    .destroy = destroy_plan,
};

static int begin_plan(struct request *request, uint64_t queue_handle)
{
    struct queue *queue;
    struct plan *plan;
    int r = hosted_queue_find(request, queue_handle, &queue);

    if (r == 0)
        r = object_new(request, &prepared_type, sizeof(*plan), &request->unfinished);
    if (r != 0)
        return r;
    plan = (struct plan *)request->unfinished;
    plan->queue = (struct queue *)object_ref(&queue->object);
    plan->worker = worker_of(queue);
    return 0;
}

int plan_new(struct request *request, uint64_t queue_handle, Gpuarb__Step *const *steps,
             size_t count, struct plan **plan)
{
    int r = request->unfinished ? 0 : begin_plan(request, queue_handle);

    if (r != 0)
        return r;
    *plan = (struct plan *)request->unfinished;
    do
        r = compile_steps(*plan, steps, count, &request->why);
    while (r == REQUEST_UNFINISHED && !request->may_take_steps);
    if (r < 0)
        object_unref(request->unfinished);
    return r;
}

int plan_handle_prepare(struct request *request)
{
    const Gpuarb__Prepare *prepare = request->message->prepare;
    struct plan *plan;
    int r = plan_new(request, prepare->queue, prepare->steps, prepare->n_steps, &plan);

    if (r != 0)
        return r;
    plan->prepared = true;
    object_settle(&plan->object, 0, NULL);
    return 0;
}

static int check_survivors(struct plan *plan, struct reason *why)
{
    const struct object *used;

    for (size_t cursor = 0; (used = map_next(&plan->uses, &cursor));) {
        if (((const struct hosted_object *)used)->resource->lost)
            return fail(why, -ESTALE, "%s %ju was lost when its worker died", used->type->name,
                        (uintmax_t)used->id);
        plan->suspect |= used->type == &buffer_type &&
                         ((const struct buffer *)used)->generation != plan->worker->generation;
    }
    return 0;
}

int plan_load(struct plan *plan, struct reason *why)
{
    struct worker_command command = {
        .kind = COMMAND_PLAN,
        .id = plan->object.id,
        .chunk.total = plan->packed_bytes,
    };
    int r;

    if (is_loaded(plan))
        return 0;
    r = plan->worker->generation ? check_survivors(plan, why) : 0;
    if (r < 0)
        return r;
    for (size_t at = 0; at < plan->packed_bytes; at += PLAN_PIECE_BYTES) {
        size_t bytes = MIN(PLAN_PIECE_BYTES, plan->packed_bytes - at);

        /* A packet that refers to the plan takes a turn of the loop, so the first is a copy. */
        command.chunk.offset = at;
        if (at == 0)
            worker_send_command(plan->worker, &command, plan->packed, bytes);
        else
            worker_send_with_payload(plan->worker, &command, plan->payload, at, bytes);
    }
    plan->loaded_into = plan->worker->generation + 1;
    return 0;
}
