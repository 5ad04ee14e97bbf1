/* Workloads that combine two arrays of floats: matrix_multiply, vector_add and stream_actions. */
#include <stdio.h>

#include "client/ctl/command.h"
#include "client/lab/scenario/fields.h"
#include "client/lab/scenario/workload.h"

enum {
    A,
    B,
    RESULT,
};

enum {
    SIZE,
    SKIP_COPY,
};

static void plan_operands(struct script *script, uint64_t floats, bool skip_copy)
{
    script_array(script, A, "a", floats * sizeof(float));
    script_array(script, B, "b", floats * sizeof(float));
    script_array(script, RESULT, "result", floats * sizeof(float));
    script_call(script, script_randomise, A);
    script_call(script, script_randomise, B);
    script_upload(script, A);
    script_upload(script, B);
    if (!skip_copy) {
        script->phase = PHASE_COPY_IN;
        script_upload(script, A);
        script_upload(script, B);
        script->phase = PHASE_COPY_OUT;
        script_download(script, RESULT);
    }
    script->phase = PHASE_EXECUTE;
}

static uint64_t tile_count(uint64_t width, const int64_t *tile)
{
    return divide_up(width, (uint64_t)tile[0]) * divide_up(width, (uint64_t)tile[1]);
}

static double cost_of_product(int64_t width)
{
    return 1.2 * (double)width * (double)width * (double)width;
}

static int read_matrix_multiply(struct work *work, struct reason *why)
{
    if (work->threads[1] == 1)
        notice("matrix_multiply's blocks are %jd by 1 threads; write thread_count as [x, y] for "
               "more rows",
               (intmax_t)work->threads[0]);
    return work_read_settings(work, why);
}

static void plan_matrix_multiply(struct script *script, const struct work *work)
{
    uint64_t width = (uint64_t)work->values[SIZE];

    plan_operands(script, width * width, work->values[SKIP_COPY]);
    SCRIPT_LAUNCH(script, "scenario_matrix_multiply", "matrix_multiply",
                  .blocks = tile_count(width, work->threads),
                  .threads = { work->threads[0], work->threads[1] },
                  .arguments = { ARRAY(RESULT), ARRAY(A), ARRAY(B), U32(width) });
}

static double cost_of_matrix_multiply(const struct work *work)
{
    return cost_of_product(work->values[SIZE]);
}

const struct workload matrix_multiply_workload = {
    .library = "matrix_multiply",
    .title = "Matrix Multiply",
    .shape = SHAPE_TILE,
    .settings = {
        [SIZE] = { "matrix_width", SETTING_SIZE },
        [SKIP_COPY] = { "skip_copy", SETTING_FLAG },
    },
    .read = read_matrix_multiply,
    .cost_ns = cost_of_matrix_multiply,
    .plan = plan_matrix_multiply,
};

/* Rounds the block count down, as the stock plugin does. The first blocks add the remainder. */
static void plan_vector_add(struct script *script, const struct work *work)
{
    uint64_t length = (uint64_t)work->values[SIZE], threads = (uint64_t)work->threads[0];
    uint64_t blocks = MAX(length / threads, 1);

    plan_operands(script, length, work->values[SKIP_COPY]);
    SCRIPT_LAUNCH(
        script, "scenario_vector_add", "vector_add", .blocks = blocks,
        .threads = { work->threads[0] },
        .arguments = { ARRAY(RESULT), ARRAY(A), ARRAY(B), U64(length), U64(blocks * threads) });
}

static double cost_of_vector_add(const struct work *work)
{
    return (double)work->values[SIZE] * (5 + 500 / (double)work->threads[0]);
}

const struct workload vector_add_workload = {
    .library = "vector_add",
    .title = "Vector Add",
    .shape = SHAPE_ROW,
    .settings = {
        [SIZE] = { "vector_length", SETTING_SIZE, .max = JSON_INTEGER_MAX },
        [SKIP_COPY] = { "skip_copy", SETTING_FLAG },
    },
    .cost_ns = cost_of_vector_add,
    .plan = plan_vector_add,
};

/*
 * The two settings of stream_actions hold the largest width and size among its actions. They limit
 * every action, so --fit can shrink all the actions by lowering them.
 */
enum {
    WIDEST,
    LONGEST,
};

enum stream_action_kind {
    ACTION_KERNEL,
    ACTION_COPY_IN,
    ACTION_COPY_OUT,
    ACTION_SYNCHRONIZE,
};

struct stream_action {
    int kind;
    int64_t width, tile[3];
    int64_t bytes;
};

static int read_kernel_action(const cJSON *object, struct stream_action *action, struct reason *why)
{
    const cJSON *tile = NULL;
    const struct json_field fields[] = {
        { "matrix_width", JSON_INTEGER, &action->width, 1, 1 << 30, .required = true },
        { "block_dims", JSON_ARRAY, &tile, .required = true },
    };
    int r = fields_read_info(object, fields, ARRAY_SIZE(fields), why);

    if (r == 0 && cJSON_GetArraySize(tile) != 2)
        r = fail(why, -EINVAL, "\"block_dims\": expected two numbers");
    if (r == 0)
        r = fields_read_shape(tile, "block_dims", action->tile, why);
    if (r == 0 && action->tile[0] * action->tile[1] > BLOCK_THREADS_MAX)
        r = fail(why, -ERANGE, "\"block_dims\": a block has at most %d threads", BLOCK_THREADS_MAX);
    return r;
}

static int read_action(const cJSON *object, struct stream_action *action, struct reason *why)
{
    static const char *const kinds[] = { "kernel", "copy_in", "copy_out", "synchronize", NULL };
    const struct json_field kind = { "action", JSON_CHOICE, &action->kind, .required = true,
                                     .choices = kinds };
    const struct json_field size = { "size", JSON_INTEGER, &action->bytes, .required = true };
    int r;

    *action = (struct stream_action){ .tile = { 1, 1, 1 } };
    r = fields_read_info(object, &kind, 1, why);
    if (r < 0 || action->kind == ACTION_SYNCHRONIZE)
        return r;
    if (action->kind == ACTION_KERNEL)
        return read_kernel_action(object, action, why);
    return fields_read_info(object, &size, 1, why);
}

static int read_stream_actions(struct work *work, struct reason *why)
{
    struct stream_action action;
    size_t index = 0;

    if (!cJSON_IsArray(work->info) || !work->info->child)
        return fail(why, -EINVAL, "\"additional_info\": expected an array of actions");
    for (const cJSON *object = work->info->child; object; object = object->next, index++) {
        int r = read_action(object, &action, why);

        if (r < 0)
            return fail_in(why, r, "\"additional_info\"[%zu]", index);
        work->values[WIDEST] = MAX(work->values[WIDEST], action.width);
        work->values[LONGEST] = MAX(work->values[LONGEST], action.bytes);
    }
    return 0;
}

/* Reads an action that is known to be valid, and limits it to the workload's settings. */
static struct stream_action bounded_action(const struct work *work, const cJSON *object)
{
    struct stream_action action;
    struct reason none;

    read_action(object, &action, &none);
    action.width = MIN(action.width, work->values[WIDEST]);
    action.bytes = (int64_t)round_up((uint64_t)MIN(action.bytes, work->values[LONGEST]), 4);
    return action;
}

/* The two operands and their product lie one after another in the buffer. */
static void plan_kernel_action(struct script *script, const struct stream_action *action,
                               unsigned number)
{
    uint64_t width = (uint64_t)action->width, bytes = width * width * sizeof(float);
    struct script_launch launch = {
        .kernel = "scenario_matrix_multiply",
        .blocks = tile_count(width, action->tile),
        .threads = { action->tile[0], action->tile[1] },
        .arguments = { ARRAY_AT(A, 2 * bytes), ARRAY(A), ARRAY_AT(A, bytes), U32(width) },
    };

    snprintf(launch.title, sizeof(launch.title), "Kernel #%u", number);
    script_launch(script, &launch);
}

static void plan_stream_actions(struct script *script, const struct work *work)
{
    uint64_t widest = (uint64_t)work->values[WIDEST];
    unsigned kernels = 0;

    script->untimed_waits = true;
    script_array(script, A, "buffer",
                 MAX(3 * widest * widest, (uint64_t)work->values[LONGEST] / 4 + 1) * sizeof(float));
    script_call(script, script_randomise, A);
    script_upload(script, A);
    script->phase = PHASE_EXECUTE;
    for (const cJSON *object = work->info->child; object; object = object->next) {
        struct stream_action action = bounded_action(work, object);

        if (action.kind == ACTION_KERNEL)
            plan_kernel_action(script, &action, kernels++);
        else if (action.kind == ACTION_SYNCHRONIZE)
            script_wait(script);
        else
            script_transfer(script, action.kind == ACTION_COPY_IN ? OP_UPLOAD : OP_DOWNLOAD, A, 0,
                            (uint64_t)action.bytes);
    }
}

static double cost_of_stream_actions(const struct work *work)
{
    double sum = 0;

    for (const cJSON *object = work->info->child; object; object = object->next) {
        struct stream_action action = bounded_action(work, object);

        sum += cost_of_product(action.width) + (double)action.bytes;
    }
    return sum;
}

const struct workload stream_actions_workload = {
    .library = "stream_actions",
    .title = "Stream Actions",
    .settings = {
        [WIDEST] = { "largest matrix_width", SETTING_COUNT },
        [LONGEST] = { "largest size", SETTING_COUNT },
    },
    .read = read_stream_actions,
    .cost_ns = cost_of_stream_actions,
    .plan = plan_stream_actions,
};
