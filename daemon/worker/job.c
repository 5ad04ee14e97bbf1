#include "daemon/worker/job.h"

#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "daemon/worker/mailbox.h"
#include "daemon/worker/stream_pool.h"
#include "daemon/worker/worker.h"

/* The most that a GPU's CU runs at once. Slices of other sizes would end in a half-empty wave. */
#define WAVE_THREADS 2048
#define WAVE_BLOCKS 32

static struct worker_job *job_of(const struct paced_job *paced)
{
    return container_of(paced, struct worker_job, paced);
}

static struct patches patches_of(const struct worker_job *job)
{
    return (struct patches){ job->patch_data, job->patch_bytes };
}

struct worker_job *worker_job_new(const struct worker_command *command, size_t patch_bytes,
                                  struct loaded_plan *loaded, struct ordered_chain *chain)
{
    const struct run_command *run = &command->run;
    struct worker_job *job = malloc(sizeof(*job) + patch_bytes);

    if (!job)
        return NULL;
    *job = (struct worker_job){
        .paced = {
            .id = command->id,
            .chain = chain,
            .step_count = loaded->step_count,
            .transfer_count = loaded->transfer_count,
            .out_of_order = run->out_of_order,
            .start_by_ns = run->start_by_ns,
            .timing = run->step_times ? TIMING_STEPS : TIMING_JOB,
            .allows_graph = run->prepared && !run->step_times && device.backend->graph_create,
        },
        .queue = run->queue,
        .loaded = loaded,
        .prepared = run->prepared,
        .patch_bytes = patch_bytes,
    };
    memcpy(job->patch_data, command + 1, patch_bytes);
    if (job->paced.allows_graph)
        job->paced.graph_key = (struct work_key){ hash_mix(OPERATION_GRAPH, loaded->id),
                                                  hash_bytes(0, job->patch_data, patch_bytes) };
    return job;
}

/* How many blocks along x fill that many CUs once. */
static uint64_t wave_blocks(const struct operation *launch, unsigned cu_count)
{
    const uint32_t *grid = launch->launch.grid, *block = launch->launch.block;
    uint64_t per_cu =
        CLAMP(WAVE_THREADS / ((uint64_t)block[0] * block[1] * block[2]), 1, WAVE_BLOCKS);

    if (device.info.runs_host_code)
        per_cu = 1;
    return MAX(cu_count * per_cu / ((uint64_t)grid[1] * grid[2]), 1);
}

struct step_traits worker_job_describe_step(const struct paced_job *paced, size_t index)
{
    const struct worker_job *job = job_of(paced);
    const struct loaded_step *step = &job->loaded->steps[index];
    struct step_traits traits = step->traits;

    traits.key = loaded_plan_key(job->loaded, index, patches_of(job));
    if (traits.division == DIVIDE_BY_COST)
        traits.unit = wave_blocks(&step->operation, paced->cu_count);
    return traits;
}

int worker_job_find_stream(struct paced_job *paced, enum stream_use use,
                           struct paced_stream **stream)
{
    struct worker_job *job = job_of(paced);
    bool masked = use == STREAM_COMPUTE && paced->cu_count < device.info.cus.count;
    struct stream_request request = {
        .queue = job->queue,
        .use = use,
        .level = paced->grant.level,
        .priority = worker_job_priority(paced),
        .cus = masked ? &paced->grant.cus : NULL,
    };
    int r = stream_pool_find(stream_pool_of(paced->launcher), request, stream, &job->why);

    if (r != -EAGAIN)
        job->error = r;
    return r;
}

bool worker_job_prepare_graph(struct paced_job *paced, struct paced_stream *stream)
{
    struct worker_job *job = job_of(paced);

    job->graph = loaded_plan_graph(job->loaded, pooled_stream_of(stream)->stream, &paced->grant.cus,
                                   patches_of(job));
    return job->graph;
}

int worker_job_submit(struct paced_job *paced, struct paced_stream *stream,
                      const struct piece *piece, const struct pending_piece *pending)
{
    struct worker_job *job = job_of(paced);
    struct operation operation = { .kind = OPERATION_GRAPH, .graph = job->graph };
    unsigned timing = (pending->times_start ? TIME_START : 0) | (pending->times_end ? TIME_END : 0);
    struct argument_block block;

    if (!piece->is_graph)
        operation =
            loaded_plan_piece(job->loaded, paced->next_step, piece, patches_of(job), &block);
    if (!paced->started)
        mailbox_post(&(struct event){ .kind = EVENT_STARTED, .job = paced->id }, NULL);
    job->error = stream_pool_submit(stream_pool_of(paced->launcher), pooled_stream_of(stream),
                                    &operation, timing, worker_job_priority(paced), &job->why);
    if (job->error < 0)
        reason_prefix(&job->why, "step %zu", paced->next_step);
    return job->error;
}
