#include "client/lab/playback/run.h"

#include <sys/mman.h>

int run_create(struct run *run, const struct replay_plan *plan, struct reason *why)
{
    const struct trace *trace = &plan->trace;
    size_t bytes = MAX(trace->queue_count, 1) * sizeof(struct queue_result) +
                   trace->job_count * sizeof(struct job_result);
    void *shared = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    struct job_result *jobs;

    if (shared == MAP_FAILED)
        return fail_errno(why, "cannot make room for the results");
    *run = (struct run){ .queues = shared, .shared_bytes = bytes };
    jobs = (void *)(run->queues + trace->queue_count);
    for (size_t i = 0; i < trace->queue_count; i++) {
        run->queues[i].jobs = jobs;
        jobs += trace->queues[i].job_count;
    }
    return 0;
}

void run_destroy(struct run *run)
{
    if (run->queues)
        munmap(run->queues, run->shared_bytes);
    *run = (struct run){ 0 };
}
