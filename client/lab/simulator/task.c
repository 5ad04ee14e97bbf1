#include "client/lab/simulator/task.h"

#include "base/hash.h"

static bool uses_transfer_lanes(const struct task *task)
{
    const struct trace_series *series = task->series;
    size_t transfers = 0;

    for (size_t i = 0; i < series->step_count; i++)
        transfers += is_transfer(&series->steps[i]);
    return transfers && (task_contract(task)->out_of_order || transfers == series->step_count);
}

enum lane_use task_lane_use(const struct task *task)
{
    const struct trace_step *next = &task->series->steps[task->next_step];

    if (!is_transfer(next) || !uses_transfer_lanes(task))
        return LANE_COMPUTE;
    return next->kind == TRACE_UPLOAD ? LANE_UPLOAD : LANE_DOWNLOAD;
}

static struct work_key key_of(const struct task *task, const struct trace_step *steps, size_t count)
{
    uint64_t seed = hash_mix(task->track->context->id << 16, task->cu_count);

    return (struct work_key){ .shape = hash_bytes(seed, steps, count * sizeof(*steps)) };
}

/* The gate cannot slice a kernel. It cuts up a transfer only if the hardware cannot preempt. */
static bool gate_divides(const struct task *task, const struct trace_step *step)
{
    return is_transfer(step) && task_is_paced(task) && !task->grant.preemptible;
}

static int64_t most_at_once(const struct task *task, const struct machine *machine,
                            struct costs *costs, const struct trace_step *step)
{
    int64_t wave = (int64_t)task->cu_count * BLOCKS_PER_CU;

    if (task_is_gated(task) && !gate_divides(task, step))
        return INT64_MAX;
    if (step->kind != TRACE_KERNEL)
        return pacer_piece_bytes(&task->grant, is_transfer(step) ? TRANSFER_PIECE_BYTES
                                                                 : machine->copy_piece_bytes);
    if (task->grant.allowance_ns == NEVER || !step->sliceable)
        return INT64_MAX;
    if (machine->ideal)
        return wave;
    return wave *
           (int64_t)pacer_slice_waves(costs, key_of(task, step, 1), (uint64_t)wave, &task->grant);
}

static struct piece step_piece(const struct task *task, const struct machine *machine,
                               struct costs *costs, const struct trace_step *step, int64_t offset)
{
    int64_t left = machine_extent(machine, step).count - offset;
    struct step_extent extent = { offset, MIN(left, most_at_once(task, machine, costs, step)) };
    struct piece piece = {
        .launch = { .step = step, .extent = extent },
        .key = pacer_slice_key(key_of(task, step, 1), (uint64_t)extent.count),
        .ends_step = extent.count == left,
    };

    if (machine->ideal)
        piece.cost_ns = MAX(machine_duration(machine, step, extent, task->cu_count), 1);
    else
        piece.cost_ns = task_is_paced(task) ? costs_estimate(costs, piece.key) : UNMEASURED;
    return piece;
}

static int64_t sum_of_steps(const struct task *task, const struct machine *machine,
                            struct costs *costs)
{
    int64_t sum = 0;

    for (size_t i = 0; i < task->series->step_count; i++) {
        struct piece piece = step_piece(task, machine, costs, &task->series->steps[i], 0);

        if (piece.cost_ns == UNMEASURED || !piece.ends_step)
            return UNMEASURED;
        sum += piece.cost_ns * piece.launch.step->count;
    }
    return sum;
}

/* The whole job as one graph, if it may go as one. */
static bool whole_piece(const struct task *task, const struct machine *machine, struct costs *costs,
                        int64_t now, struct piece *piece)
{
    const struct trace_step *steps = task->series->steps;
    size_t count = task->series->step_count;
    bool one_launch =
        count == 1 && steps->kind == TRACE_KERNEL && steps->count == 1 && !steps->sliceable;

    if (task->started || machine->ideal || task_is_gated(task) || uses_transfer_lanes(task))
        return false;
    *piece = (struct piece){
        .launch = { .step = steps, .graph_steps = count },
        .key = key_of(task, steps, count),
    };
    piece->cost_ns = costs_estimate(costs, piece->key);
    if (piece->cost_ns == UNMEASURED)
        piece->cost_ns = sum_of_steps(task, machine, costs);
    if (!one_launch && now + piece->cost_ns > task->grant.gap.ends_ns)
        return false;
    return one_launch || pacer_admits_whole(&task->grant, piece->cost_ns);
}

struct piece task_next_piece(const struct task *task, const struct machine *machine,
                             struct costs *costs, int64_t now)
{
    struct piece whole;

    if (whole_piece(task, machine, costs, now, &whole))
        return whole;
    return step_piece(task, machine, costs, &task->series->steps[task->next_step],
                      task->next_offset);
}

void task_move_past(struct task *task, const struct piece *piece)
{
    task->started = true;
    task->next_step += piece->launch.graph_steps;
    task->next_offset = piece->ends_step ? 0 : task->next_offset + piece->launch.extent.count;
    if (piece->ends_step && ++task->repeats == piece->launch.step->count) {
        task->repeats = 0;
        task->next_step++;
    }
}
