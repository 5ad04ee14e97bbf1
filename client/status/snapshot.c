#include "client/status/snapshot.h"

#include "client/status/query.h"

int status_check_queue(const Gpuarb__QueueStatus *queue, struct reason *why)
{
    if (!queue || !queue->asked || !queue->granted || !queue->totals)
        return fail(why, -EPROTO, "gpuarbd reported a queue without its contract or its totals");
    return 0;
}

int status_check_run(const Gpuarb__RunStatus *run, struct reason *why)
{
    return run->contract ? 0 : fail(why, -EPROTO, "gpuarbd reported a run without its contract");
}

int snapshot_take(struct snapshot *snapshot, const char *socket, struct reason *why)
{
    const struct process_source source = gpu_processes_source();
    const Gpuarb__Status *status;
    int r = query_status(socket, &snapshot->arena, &status, why);

    for (size_t i = 0; r == 0 && i < status->n_queues; i++)
        r = status_check_queue(status->queues[i], why);
    for (size_t i = 0; r == 0 && i < status->n_classes; i++)
        if (!status->classes[i]->contract)
            r = fail(why, -EPROTO, "gpuarbd reported a class without its terms");
    for (size_t i = 0; r == 0 && i < status->n_runs; i++)
        r = status_check_run(status->runs[i], why);
    if (r == 0)
        r = gpu_processes_list(&snapshot->processes, status, &source, why);
    snapshot->status = r == 0 ? status : NULL;
    return r;
}

void snapshot_free(struct snapshot *snapshot)
{
    gpu_processes_free(&snapshot->processes);
    arena_free(&snapshot->arena);
    snapshot->status = NULL;
}
