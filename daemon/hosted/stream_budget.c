#include "daemon/hosted/stream_budget.h"

#include "core/pacing/launcher.h"
#include "daemon/hosted/worker_link.h"

enum {
    FEWEST_STREAMS = 2, /* one stream can then be kept for the highest priority */
};

static bool is_on(const struct worker *worker, const struct device *device)
{
    return worker->runner.device == device && !worker->retiring;
}

/* Without stream priorities there are no priority queues, and each stream has its own queue. */
static bool has_share(const struct worker *worker)
{
    return worker->needs_own_queues || worker->runner.device->info.priority_levels == 1;
}

static unsigned share_of_budget(struct daemon *daemon, const struct device *device)
{
    const struct device_info *info = &device->info;
    unsigned left = info->stream_budget, sharers = 0;

    list_for_each (worker, &daemon->workers, struct worker, in_daemon) {
        if (is_on(worker, device)) {
            left -= MIN(left, info->stream_overhead);
            sharers += has_share(worker);
        }
    }
    return MAX(left / MAX(sharers, 1), FEWEST_STREAMS);
}

void stream_budget_divide(struct daemon *daemon, const struct device *device)
{
    const struct device_info *info = &device->info;
    unsigned share = info->stream_budget ? share_of_budget(daemon, device) : info->max_streams;

    list_for_each (worker, &daemon->workers, struct worker, in_daemon) {
        if (!is_on(worker, device))
            continue;
        /* Streams that take turns on a priority queue cost nothing, so each use can have one. */
        worker->max_streams =
            MIN(has_share(worker) ? share : MAX(share, STREAM_USES), info->max_streams);
        worker_send_settings(worker);
    }
}

void stream_budget_note_need(struct worker *worker)
{
    if (worker->needs_own_queues)
        return;
    worker->needs_own_queues = true;
    stream_budget_divide(worker->daemon, worker->runner.device);
}

void stream_budget_note_terms(const struct queue *queue)
{
    const struct contract *contract = &queue->terms.contract;
    const struct list *queues = &queue->runner->queues;

    if (queues->next != queues->prev || contract->out_of_order || contract->cu_count ||
        contract->has_mask)
        stream_budget_note_need(worker_of(queue));
}

unsigned stream_budget_wanted(struct daemon *daemon, const struct device *device)
{
    unsigned wanted = 0;

    list_for_each (worker, &daemon->workers, struct worker, in_daemon)
        if (device->info.stream_budget && is_on(worker, device))
            wanted += device->info.stream_overhead + (has_share(worker) ? worker->max_streams : 0);
    return wanted;
}
