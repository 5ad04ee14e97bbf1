#include "daemon/hosted/assignment.h"

#include "base/units.h"
#include "daemon/hosted/resource.h"
#include "daemon/hosted/stream_budget.h"

/* The daemon must count this, because the CPU back end has no driver that sees all workers. */
static uint64_t unreserved_bytes(struct daemon *daemon, const struct device *device)
{
    uint64_t left = device->info.memory_bytes;

    list_for_each (worker, &daemon->workers, struct worker, in_daemon)
        if (worker->runner.device == device)
            left -= MIN(left, worker->pool.reserved + device->info.context_bytes);
    return left;
}

static bool is_crowded(struct daemon *daemon, const struct device *device, uint64_t bytes)
{
    uint64_t for_other_programs = device->info.memory_bytes / 10;

    return bytes + for_other_programs > unreserved_bytes(daemon, device);
}

static bool is_over_quota(const struct tenant *tenant, uint64_t bytes)
{
    return !quota_has_room(tenant, QUOTA_DEVICE_MEMORY, bytes);
}

uint64_t assignment_make_room(struct tenant *tenant, struct device *device, uint64_t bytes)
{
    struct daemon *daemon = tenant->daemon;
    bool crowded = is_crowded(daemon, device, bytes), over_quota = is_over_quota(tenant, bytes);

    /* A rule can put the tenant's slabs in a worker of another tenant. */
    list_for_each (worker, &daemon->workers, struct worker, in_daemon)
        if ((crowded && worker->runner.device == device) ||
            (over_quota && (worker->key.tenant == tenant || !worker->key.tenant)))
            resources_shed_slabs(worker, 0);

    crowded = is_crowded(daemon, device, bytes);
    list_for_each (worker, &daemon->workers, struct worker, in_daemon)
        if (worker->refs == 0 && worker->runner.device->info.context_bytes &&
            ((crowded && worker->runner.device == device) ||
             (worker->runner.tenant == tenant && is_over_quota(tenant, bytes))))
            worker_retire(worker);
    return unreserved_bytes(daemon, device);
}

/* Stops unused workers where a new worker needs their quota or their hardware queues. */
static void retire_unused_workers(struct tenant *tenant, const struct device *device)
{
    list_for_each (worker, &tenant->daemon->workers, struct worker, in_daemon)
        if (worker->refs == 0 &&
            ((worker->runner.tenant == tenant && quota_left(tenant, QUOTA_WORKERS) == 0) ||
             (worker->runner.device == device && device->info.stream_budget)))
            worker_retire(worker);
}

static int check_room_for_worker(struct tenant *tenant, struct device *device, struct reason *why)
{
    uint64_t bytes = device->info.context_bytes, left;
    int r;

    retire_unused_workers(tenant, device);
    r = quota_check(tenant, QUOTA_WORKERS, 1, why);
    if (r < 0 || bytes == 0)
        return r;
    left = assignment_make_room(tenant, device, bytes);
    if (bytes <= left || is_over_quota(tenant, bytes))
        r = quota_check(tenant, QUOTA_DEVICE_MEMORY, bytes, why);
    else
        r = fail(why, -ENOMEM, "out of device memory: %s wanted, %s free", format_bytes(bytes).text,
                 format_bytes(left).text);
    return r < 0 ? fail_in(why, r, "no room for a new context") : 0;
}

int assignment_find_worker(struct client *client, struct device *device, struct worker **found,
                           struct reason *why)
{
    const struct context_key key = context_key_of(client);
    int r;

    if (*device->info.cannot_host.text)
        return fail(why, -ENOTSUP, "%s", device->info.cannot_host.text);
    list_for_each (worker, &client->daemon->workers, struct worker, in_daemon) {
        if (worker->runner.device == device && !worker->retiring &&
            context_keys_equal(&worker->key, &key)) {
            *found = worker_ref(worker);
            return 0;
        }
    }
    r = check_room_for_worker(client->tenant, device, why);
    if (r < 0)
        return fail(why, r, "%s; " HOW_TO_SHARE_A_CONTEXT, why->text);
    *found = worker_new(client->tenant, device, &key);
    return *found ? 0 : fail_no_memory(why);
}

void assignment_forget_client(const struct client *client)
{
    bool process_has_left;

    if (!client->process_id)
        return;
    process_has_left = context_process_has_left(client);
    list_for_each (worker, &client->daemon->workers, struct worker, in_daemon) {
        const struct context_key *key = &worker->key;

        if ((key->scope == CONTEXT_OF_CONNECTION && key->owner == client->id) ||
            (key->scope == CONTEXT_OF_PROCESS && key->owner == client->process_id &&
             process_has_left))
            worker_retire(worker);
        else if (process_has_left && *key->name)
            resources_abandon_slabs(worker, client->process_id);
    }
}

static bool has_disjoint_queue_in_another_worker(const struct queue *queue)
{
    const struct cu_set cus = arbiter_cus(&queue->scheduled);

    if (cu_set_count(&cus) == queue->device->info.cus.count)
        return false;
    list_for_each (worker, &worker_of(queue)->daemon->workers, struct worker, in_daemon) {
        if (worker == worker_of(queue) || worker->runner.device != queue->device)
            continue;
        list_for_each (other, &worker->runner.queues, struct queue, in_runner) {
            const struct cu_set others = arbiter_cus(&other->scheduled);

            if (!other->closed && !cu_set_intersects(&cus, &others))
                return true;
        }
    }
    return false;
}

void assignment_warn(struct queue *queue)
{
    const struct device_info *info = &queue->device->info;
    unsigned wanted = stream_budget_wanted(worker_of(queue)->daemon, queue->device);
    struct reason *warning = &queue->warning, loss;

    if (wanted > info->stream_budget)
        reason_set(&loss,
                   "the device's workers may want %u hardware queues of its %u, and then take "
                   "turns whatever their priority",
                   wanted, info->stream_budget);
    else if (!info->contexts_overlap && has_disjoint_queue_in_another_worker(queue))
        reason_set(&loss, "it takes turns with a queue on other CUs, because this GPU runs one "
                          "context at a time");
    else
        return;
    reason_set(warning, "%s; " HOW_TO_SHARE_A_CONTEXT "%s%s", loss.text, *warning->text ? "; " : "",
               warning->text);
}
