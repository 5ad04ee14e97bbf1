/* Workloads that exercise memory: memory_copy and random_walk. */
#include "base/hash.h"
#include "client/lab/scenario/workload.h"

#define WORD sizeof(uint64_t)

enum {
    BUFFER,
    RESULTS, /* a word for each thread */
};

enum {
    BUFFER_SIZE,
    SUBDIVISIONS,
    SYNC_EVERY_COPY,
};

static int read_memory_copy(struct work *work, struct reason *why)
{
    int r = work_read_settings(work, why);

    if (r == 0 && work->values[BUFFER_SIZE] < work->values[SUBDIVISIONS])
        return fail(why, -EINVAL,
                    "\"additional_info\": \"buffer_size\" is less than \"copy_subdivisions\"");
    return r;
}

/* The uploads are the real work, and the kernel is trivial. */
static void plan_memory_copy(struct script *script, const struct work *work)
{
    uint64_t pieces = (uint64_t)work->values[SUBDIVISIONS];
    uint64_t piece = divide_up((uint64_t)work->values[BUFFER_SIZE], pieces);
    uint64_t words = MIN(work_threads(work), pieces * piece / WORD);

    script_array(script, BUFFER, "buffer", pieces * piece);
    script_array(script, RESULTS, "copied words", MAX(words, 1) * WORD);
    script->phase = PHASE_COPY_IN;
    for (uint64_t i = 0; i < pieces; i++) {
        script_transfer(script, OP_UPLOAD, BUFFER, i * piece, piece);
        if (work->values[SYNC_EVERY_COPY])
            script_wait(script);
    }
    script->phase = PHASE_EXECUTE;
    SCRIPT_LAUNCH(script, "scenario_copy_words", "memory_copy", WORK_GRID(work),
                  .arguments = { ARRAY(RESULTS), ARRAY(BUFFER), U64(words) });
}

static double cost_of_memory_copy(const struct work *work)
{
    return 0.5 * (double)work->values[BUFFER_SIZE] + 20000 * (double)work->values[SUBDIVISIONS] +
           3 * (double)work_threads(work);
}

const struct workload memory_copy_workload = {
    .library = "memory_copy",
    .title = "Memory Copy",
    .shape = SHAPE_GRID,
    .settings = {
        [BUFFER_SIZE] = { "buffer_size", SETTING_SIZE, .max = JSON_INTEGER_MAX },
        [SUBDIVISIONS] = { "copy_subdivisions", SETTING_SIZE, .max = 1 << 20 },
        [SYNC_EVERY_COPY] = { "sync_every_copy", SETTING_FLAG },
    },
    .read = read_memory_copy,
    .cost_ns = cost_of_memory_copy,
    .plan = plan_memory_copy,
};

enum {
    STEPS = BUFFER_SIZE + 1
};

static void shuffle_links(struct script *script, unsigned array)
{
    uint64_t *links = script_data(script, array);

    for (uint64_t i = 0; i < script->arrays[array].bytes / WORD; i++) {
        uint64_t other = random_below(&script->random, i + 1);

        links[i] = links[other];
        links[other] = i;
    }
}

static void plan_random_walk(struct script *script, const struct work *work)
{
    uint64_t length = divide_up((uint64_t)work->values[BUFFER_SIZE], WORD);

    script_array(script, BUFFER, "links", length * WORD);
    script_array(script, RESULTS, "ends", work_threads(work) * WORD);
    script_call(script, shuffle_links, BUFFER);
    script_upload(script, BUFFER);
    /* One pass over the buffer brings it into the device's caches. */
    SCRIPT_LAUNCH(script, "scenario_copy_words", .blocks = divide_up(length, BLOCK_THREADS_MAX),
                  .threads = { BLOCK_THREADS_MAX },
                  .arguments = { ARRAY(BUFFER), ARRAY(BUFFER), U64(length) });
    script->phase = PHASE_EXECUTE;
    SCRIPT_LAUNCH(
        script, "scenario_random_walk", "random_walk", WORK_GRID(work),
        .arguments = { ARRAY(RESULTS), ARRAY(BUFFER), U64(length), U32(work->values[STEPS]) });
}

/* Includes the shuffle, which runs only once but is slow for a large buffer. */
static double cost_of_random_walk(const struct work *work)
{
    return 10 * (double)work_threads(work) * (double)work->values[STEPS] +
           0.5 * (double)work->values[BUFFER_SIZE];
}

const struct workload random_walk_workload = {
    .library = "random_walk",
    .title = "Random Walk",
    .shape = SHAPE_GRID,
    .settings = {
        [BUFFER_SIZE] = { "buffer_size", SETTING_SIZE, .max = JSON_INTEGER_MAX },
        [STEPS] = { "iterations", SETTING_SIZE },
    },
    .cost_ns = cost_of_random_walk,
    .plan = plan_random_walk,
};
