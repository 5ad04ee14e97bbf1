#include "daemon/hosted/room.h"

#include "daemon/hosted/resource.h"
#include "daemon/state/gated_memory.h"
#include "daemon/swap/occupant.h"

/* What gated programs and workers have on the device. Other processes are unknown to the daemon. */
static uint64_t known_use(struct daemon *daemon, const struct device *device)
{
    uint64_t bytes = 0;

    list_for_each (tenant, &daemon->tenants, struct tenant, in_daemon)
        list_for_each (memory, &tenant->gated_memory, struct gated_memory, in_tenant)
            bytes += memory->device == device ? gated_memory_resident(memory) : 0;
    list_for_each (worker, &daemon->workers, struct worker, in_daemon)
        if (worker->runner.device == device)
            bytes += worker->pool.reserved + device->info.context_bytes;
    return bytes;
}

/* The known use includes the memory that the worker is asking for. */
static struct room_reply ask(struct worker *worker)
{
    const struct device *device = worker->runner.device;
    uint64_t used = known_use(worker->daemon, device);
    uint64_t excess = used - MIN(used, device->info.memory_bytes);

    return occupant_ask(worker->runner.occupant,
                        (struct room_request){ MAX(MIN(excess, worker->wanted_bytes), 1), false });
}

/* After a refusal the worker tries once more, so that its client gets the driver's own error. */
static void ask_again(struct runner *runner)
{
    struct worker *worker = container_of(runner, struct worker, runner);
    struct room_reply answer = ask(worker);

    if (!answer.refused && (!answer.take || answer.evicting))
        return;
    runner->occupant->ask_again = NULL;
    if (list_empty(&worker->resource_ops)) /* the client has given up */
        worker_stop_asking(worker);
    worker_demand(worker);
    resources_send_op(worker);
}

bool worker_await_room(struct worker *worker, uint64_t bytes)
{
    if (worker->retiring || !occupant_get(&worker->runner))
        return false;
    worker->wanted_bytes = bytes;
    if (ask(worker).refused) {
        worker_stop_asking(worker);
        return false;
    }
    worker->runner.occupant->ask_again = ask_again;
    return true;
}

bool worker_awaits_room(const struct worker *worker)
{
    return worker->runner.occupant && worker->runner.occupant->ask_again;
}

void worker_stop_asking(struct worker *worker)
{
    struct occupant *occupant = worker->runner.occupant;

    if (!occupant)
        return;
    occupant_stop_asking(occupant);
    occupant_put(occupant);
}
