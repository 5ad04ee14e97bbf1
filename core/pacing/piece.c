#include "core/pacing/piece.h"

#include "base/hash.h"

/*
 * An in-order job that also computes keeps its transfers on its compute stream. Moving them to
 * another stream would make each step wait for the host to see the previous step finish.
 */
static bool uses_transfer_streams(const struct paced_job *job)
{
    return job->transfer_count && (job->out_of_order || job->transfer_count == job->step_count);
}

enum stream_use piece_stream_use(const struct paced_job *job)
{
    if (!uses_transfer_streams(job))
        return STREAM_COMPUTE;
    return job->launcher->ops->describe_step(job, job->next_step).use;
}

/* The same work takes a different time on a different number of CUs. */
static struct work_key key_on_cus(const struct paced_job *job, struct work_key key)
{
    return (struct work_key){ hash_mix(key.shape, job->cu_count), key.detail };
}

static uint64_t largest_piece(const struct paced_job *job, const struct step_traits *step,
                              struct work_key key)
{
    if (step->division == DIVIDE_NEVER || job->grant.allowance_ns == NEVER)
        return UINT64_MAX;
    if (step->division == DIVIDE_BY_SIZE)
        return (uint64_t)pacer_piece_bytes(&job->grant, (int64_t)step->unit);
    return step->unit * pacer_slice_waves(&job->launcher->costs, key, step->unit, &job->grant);
}

static struct piece piece_of_step(const struct paced_job *job, const struct step_traits *step)
{
    struct work_key key = key_on_cus(job, step->key);
    uint64_t left = step->size - job->next_offset, most = largest_piece(job, step, key);
    struct piece piece = { .offset = job->next_offset, .size = MIN(left, most) };

    piece.ends_step = piece.size == left;
    piece.ends_repeats = piece.ends_step && job->next_repeat == step->repeats;
    piece.ends_job = piece.ends_repeats && job->next_step + 1 == job->step_count;
    piece.key = pacer_slice_key(key, piece.size);
    piece.cost_ns = job->unmeasured ? job->launcher->ops->assumed_cost(job, &piece)
                                    : costs_estimate(&job->launcher->costs, piece.key);
    return piece;
}

/* For a job that has not started. UNMEASURED if any step is unmeasured or would be divided. */
static int64_t cost_of_all_steps(const struct paced_job *job)
{
    int64_t sum_ns = 0;

    for (size_t i = 0; i < job->step_count; i++) {
        struct step_traits step = job->launcher->ops->describe_step(job, i);
        struct piece piece = piece_of_step(job, &step);

        if (piece.cost_ns == UNMEASURED || !piece.ends_step)
            return UNMEASURED;
        sum_ns += piece.cost_ns * (1 + (int64_t)step.repeats);
    }
    return sum_ns;
}

/* Returns false if the graph, which cannot be stopped between steps, would be too long. */
static bool graph_piece(const struct paced_job *job, const struct step_traits *first,
                        struct piece *piece)
{
    struct launcher *launcher = job->launcher;

    *piece = (struct piece){ .is_graph = true, .ends_job = true };
    piece->key = key_on_cus(job, job->graph_key);
    piece->cost_ns = costs_estimate(&launcher->costs, piece->key);
    if (piece->cost_ns == UNMEASURED)
        piece->cost_ns = cost_of_all_steps(job);

    /* A single indivisible kernel holds up a rival equally long with or without a graph. */
    if (job->step_count == 1 && first->division == DIVIDE_NEVER && !first->repeats)
        return true;
    return launcher->ops->now(launcher) + piece->cost_ns <= job->grant.gap.ends_ns &&
           pacer_admits_whole(&job->grant, piece->cost_ns);
}

struct piece piece_next(struct paced_job *job, struct paced_stream *stream)
{
    const struct launcher_ops *ops = job->launcher->ops;
    struct step_traits step = ops->describe_step(job, job->next_step);
    struct piece graph;

    if (!job->started && job->allows_graph && !uses_transfer_streams(job) &&
        graph_piece(job, &step, &graph) && (!ops->prepare_graph || ops->prepare_graph(job, stream)))
        return graph;
    return piece_of_step(job, &step);
}

void piece_consume(struct paced_job *job, const struct piece *piece)
{
    job->next_offset = piece->ends_step ? 0 : job->next_offset + piece->size;
    job->next_repeat = piece->ends_repeats ? 0 : job->next_repeat + piece->ends_step;
    job->next_step = piece->ends_job ? job->step_count : job->next_step + piece->ends_repeats;
}
