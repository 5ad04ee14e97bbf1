#include "daemon/hosted/plan.h"

#include <stdlib.h>

#include "daemon/hosted/dispatch.h"
#include "daemon/hosted/hosted_object.h"
#include "daemon/hosted/worker_link.h"

static bool is_loaded(const struct plan *plan)
{
    return plan->loaded_into == plan->worker->generation + 1;
}

static void destroy_plan(struct object *object)
{
    struct plan *plan = (struct plan *)object;
    struct object *used;

    if (plan->prepared && is_loaded(plan))
        worker_send_command(plan->worker,
                            &(struct worker_command){ .kind = COMMAND_FORGET, .id = object->id },
                            NULL, 0);
    for (size_t cursor = 0; (used = map_next(&plan->uses, &cursor));)
        object_unref(used);
    map_clear(&plan->uses);
    free((void *)plan->kernels);
    free(plan->packed);
    note_unref(plan->note);
    quota_refund(object->client->tenant, QUOTA_JOB_MEMORY, plan->charged_bytes);
    object_unref(&plan->queue->object);
}

const struct object_type prepared_type = {
    .name = "prepared job",
    .quota = QUOTA_OBJECTS,
    .destroy = destroy_plan,
};

int plan_new(struct request *request, uint64_t queue_handle, Gpuarb__Step *const *steps,
             size_t count, struct plan **plan)
{
    struct object *object;
    struct queue *queue;
    int r = hosted_queue_find(request, queue_handle, &queue);

    if (r == 0)
        r = object_new(request, &prepared_type, sizeof(**plan), &object);
    if (r != 0)
        return r;
    *plan = (struct plan *)object;
    (*plan)->queue = (struct queue *)object_ref(&queue->object);
    (*plan)->worker = worker_of(queue);
    r = compile_steps(*plan, steps, count, &request->why);
    if (r < 0)
        object_unref(object);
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
    r = check_survivors(plan, why);
    if (r < 0)
        return r;
    for (size_t at = 0; at < plan->packed_bytes; at += PLAN_PIECE_BYTES) {
        command.chunk.offset = at;
        worker_send_command(plan->worker, &command, packed_at(plan->packed, at),
                            MIN(PLAN_PIECE_BYTES, plan->packed_bytes - at));
    }
    plan->loaded_into = plan->worker->generation + 1;
    return 0;
}
