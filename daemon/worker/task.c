#include "daemon/worker/task.h"

#include "base/hash.h"
#include "daemon/worker/mailbox.h"
#include "daemon/worker/worker.h"

/* The most that a GPU's CU runs at once. Slices of other sizes would end in a half-empty wave. */
#define WAVE_THREADS 2048
#define WAVE_BLOCKS 32

/* What goes to the device next: a step, part of one, or all of them. */
struct piece {
    struct operation operation;
    struct work_key key;
    int64_t cost_ns;
    size_t steps;  /* that it completes */
    uint64_t part; /* bytes or blocks, of a step that it leaves unfinished */
};

static struct patches patches_of(const struct task *task)
{
    return (struct patches){ task->patch_data, task->patch_bytes };
}

void task_stop(struct task *task, enum outcome outcome)
{
    if (task_has_more(task))
        task->stopped = outcome;
}

static bool task_fail(struct task *task, int error)
{
    task->error = error;
    task_stop(task, OUTCOME_FAILED);
    return true;
}

static struct location moved(struct location location, uint64_t offset)
{
    location.address += offset;
    location.host = location.host ? (char *)location.host + offset : NULL;
    return location;
}

/* Narrows a copy or a fill to the piece that starts at offset. */
static void cut(struct piece *piece, const struct grant *grant, uint64_t offset)
{
    struct operation *operation = &piece->operation;
    bool copies = operation->kind == OPERATION_COPY;
    struct location *to = copies ? &operation->copy.to : &operation->fill.to;
    uint64_t *bytes = copies ? &operation->copy.bytes : &operation->fill.bytes;
    bool on_the_bus = to->host || operation_is_transfer(operation);
    int64_t unit = on_the_bus ? TRANSFER_PIECE_BYTES : (int64_t)device.info.copy_piece_bytes;
    uint64_t most = (uint64_t)pacer_piece_bytes(grant, unit);

    *to = moved(*to, offset);
    if (copies)
        operation->copy.from = moved(operation->copy.from, offset);
    *bytes -= offset;
    if (*bytes > most) {
        *bytes = piece->part = most;
        piece->steps = 0;
    }
    piece->key.shape = hash_mix(piece->key.shape, *bytes);
}

/* How many blocks along x fill the task's CUs once. */
static uint64_t wave_of(const struct task *task, const struct operation *launch)
{
    const uint32_t *grid = launch->launch.grid, *block = launch->launch.block;
    uint64_t per_cu =
        CLAMP(WAVE_THREADS / ((uint64_t)block[0] * block[1] * block[2]), 1, WAVE_BLOCKS);

    if (device.info.runs_host_code)
        per_cu = 1;
    return MAX(task->cu_count * per_cu / ((uint64_t)grid[1] * grid[2]), 1);
}

static void slice(struct piece *piece, const struct task *task, struct costs *costs,
                  struct loaded_step *step, struct argument_block *block)
{
    const struct grant *grant = &task->run.grant;
    uint64_t wave = wave_of(task, &step->operation);
    uint64_t blocks = step->operation.launch.grid[0] - task->next_offset, most = blocks;

    if (grant->allowance_ns != NEVER)
        most = wave * pacer_slice_waves(costs, piece->key, wave, grant);
    if (blocks > most) {
        blocks = piece->part = most;
        piece->steps = 0;
    }
    loaded_step_slice(step, (uint32_t)task->next_offset, (uint32_t)blocks, block);
    piece->operation = step->operation;
    piece->key = pacer_slice_key(piece->key, blocks);
}

static struct piece step_piece(const struct task *task, struct costs *costs, size_t index,
                               struct argument_block *block)
{
    struct loaded_step step = loaded_program_step(task->loaded, index, patches_of(task), block);
    struct piece piece = { .operation = step.operation, .key = step.key, .steps = 1 };

    piece.key.shape = hash_mix(piece.key.shape, task->cu_count);
    if (step.operation.kind != OPERATION_LAUNCH)
        cut(&piece, &task->run.grant, task->next_offset);
    else if (step.sliceable)
        slice(&piece, task, costs, &step, block);
    piece.cost_ns = costs_estimate(costs, piece.key);
    return piece;
}

static bool uses_transfer_lanes(const struct task *task)
{
    return task->loaded->transfers && (task->run.out_of_order || !task->loaded->computes);
}

static int64_t sum_of_steps(const struct task *task, struct costs *costs)
{
    int64_t sum = 0;

    for (size_t i = 0; i < task->loaded->step_count; i++) {
        struct argument_block block;
        struct piece piece = step_piece(task, costs, i, &block);

        if (piece.cost_ns == UNMEASURED || piece.steps == 0)
            return UNMEASURED;
        sum += piece.cost_ns;
    }
    return sum;
}

/* The whole job as one graph, if it may go as one. The caller supplies the graph itself. */
static bool whole_piece(const struct task *task, struct costs *costs, struct piece *piece)
{
    const struct loaded_program *loaded = task->loaded;
    bool one_launch = loaded->step_count == 1 &&
                      loaded->steps->operation.kind == OPERATION_LAUNCH &&
                      !loaded->steps->sliceable;

    if (task->started || !task->run.prepared || task->run.step_times ||
        !device.backend->graph_create || uses_transfer_lanes(task))
        return false;
    *piece = (struct piece){
        .operation.kind = OPERATION_GRAPH,
        .key = { hash_mix(loaded->shape, task->cu_count),
                 hash_bytes(0, task->patch_data, task->patch_bytes) },
        .steps = loaded->step_count,
    };
    piece->cost_ns = costs_estimate(costs, piece->key);
    if (piece->cost_ns == UNMEASURED)
        piece->cost_ns = sum_of_steps(task, costs);
    if (!one_launch && clock_now() + piece->cost_ns > task->run.grant.gap.ends_ns)
        return false;
    return one_launch || pacer_admits_whole(&task->run.grant, piece->cost_ns);
}

/* An in-order job keeps its copies on its compute lane, where they need no hand-over. */
static struct lane_key lane_wanted(const struct task *task)
{
    const struct operation *next = &task->loaded->steps[task->next_step].operation;
    struct lane_key key = { .level = task->run.grant.level, .priority = task_priority(task) };

    if (operation_is_transfer(next) && uses_transfer_lanes(task))
        key.use = next->copy.to.host ? LANE_DOWNLOAD : LANE_UPLOAD;
    else if (task->cu_count < device.info.cus.count)
        key.cus = &task->run.grant.cus;
    return key;
}

static bool has_its_turn(struct task *task)
{
    const struct strand *strand = task->strand;
    const struct task *before =
        list_at(&strand->tasks, task->in_strand.prev, struct task, in_strand);

    if (!before)
        return true;

    /* Launched early, a job that may be skipped could start after its deadline. */
    return before->started && !task_has_more(before) && task->run.start_by_ns == NEVER;
}

static bool launch(struct task *task, struct launcher *launcher, struct lane *lane,
                   const struct piece *piece)
{
    bool first = !task->started, last = task->next_step + piece->steps == task->loaded->step_count;
    struct flight flight = {
        .task = task,
        .usage = &task->usage,
        .queue = task->run.queue,
        .priority = task_priority(task),
        .key = piece->key,
        .sampled = costs_wants_sample(&launcher->costs, piece->key),
        .preemptions = task->preemptions,
        .starts_step = task->run.step_times && task->next_offset == 0,
        .ends_step = task->run.step_times && piece->steps,
    };
    unsigned timing = (first || flight.sampled || flight.starts_step ? TIME_START : 0) |
                      (last || flight.sampled || flight.ends_step ? TIME_END : 0);
    int r;

    flight.sampled = timing == (TIME_START | TIME_END);
    if (first)
        mailbox_post(&(struct event){ .kind = EVENT_STARTED, .job = task->id }, NULL);
    task->started = true;
    r = lane_submit(&launcher->lanes, lane, &piece->operation, timing, piece->cost_ns, &flight,
                    &task->why);
    if (r < 0) {
        reason_prefix(&task->why, "step %zu", task->next_step);
        return task_fail(task, r);
    }
    task->next_step += piece->steps;
    task->next_offset = piece->steps ? 0 : task->next_offset + piece->part;
    task->in_flight++;
    task->strand->in_flight++;
    task->strand->lane = lane;
    return true;
}

void task_report(struct task *task)
{
    struct usage *usage = &task->usage;

    usage->drained = task->owes_drain && task->in_flight == 0;
    if (!usage->drained && !usage->wanted_ns && usage->used_ns < task->run.grant.report_ns)
        return;
    mailbox_post(&(struct event){ .kind = EVENT_USAGE, .job = task->id, .usage = *usage }, NULL);
    task->owes_drain &= !usage->drained;
    *usage = (struct usage){ 0 };
}

static bool may_launch(struct task *task, const struct lane *lane, const struct piece *piece)
{
    const struct grant *grant = &task->run.grant;
    int64_t now = clock_now();

    if (!pacer_admits(&lane->pacer, grant, piece->cost_ns, !task->started, now))
        return false;
    task->awaits_grant = pacer_overspends(&lane->pacer, grant, piece->cost_ns, &task->usage, now);
    task_report(task);
    return !task->awaits_grant;
}

bool task_advance(struct task *task, struct launcher *launcher)
{
    struct argument_block block;
    struct piece piece;
    struct lane *lane;
    bool whole;
    int r;

    if (task->awaits_grant || !has_its_turn(task))
        return false;
    r = lanes_find(&launcher->lanes, task->run.queue, lane_wanted(task), &lane, &task->why);
    if (r < 0)
        return r != -EAGAIN && task_fail(task, r);
    if ((task->strand->in_flight && lane != task->strand->lane) || lane->pass == launcher->pass)
        return false;
    lane->pass = launcher->pass;
    if (!task->started && clock_now() >= task->run.start_by_ns) {
        task_stop(task, OUTCOME_SKIPPED);
        return true;
    }

    whole = whole_piece(task, &launcher->costs, &piece);
    if (whole) {
        piece.operation.graph = loaded_program_graph(task->loaded, lane->stream,
                                                     &task->run.grant.cus, patches_of(task));
        whole = piece.operation.graph;
    }
    if (!whole)
        piece = step_piece(task, &launcher->costs, task->next_step, &block);
    return may_launch(task, lane, &piece) && launch(task, launcher, lane, &piece);
}

void task_landed(struct launcher *launcher, const struct flight *flight, struct span span)
{
    struct task *task = flight->task;

    task->in_flight--;
    task->strand->in_flight--;
    if (flight->sampled && flight->preemptions == task->preemptions)
        costs_learn(&launcher->costs, flight->key, span.end_ns - span.start_ns);
    if (!task->span.start_ns)
        task->span.start_ns = span.start_ns;

    /* Only a job's last piece is sure to have been timed, and a stopped job never gets to it. */
    if (task->in_flight == 0)
        task->span.end_ns = task->next_step == task->loaded->step_count ? span.end_ns : clock_now();

    if (flight->starts_step)
        task->step_start_ns = span.start_ns;
    if (flight->ends_step) {
        span.start_ns = task->step_start_ns;
        mailbox_post(&(struct event){ .kind = EVENT_STEP, .job = task->id, .span = span }, NULL);
    }
}
