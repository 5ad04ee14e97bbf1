#include "client/lab/scenario/script.h"

#include <stdlib.h>

#include "base/array.h"
#include "base/hash.h"
#include "client/lab/scenario/workload.h"

static void add(struct script *script, const struct script_op *op)
{
    struct script_op_list *list = &script->phases[script->phase];

    if (!script->error)
        script->error =
            array_append((void *)&list->ops, &list->count, op, sizeof(*op), script->why);
}

void script_array(struct script *script, unsigned array, const char *name, uint64_t bytes)
{
    script->arrays[array].name = name;
    script->arrays[array].bytes = MAX(script->arrays[array].bytes, bytes);
}

void script_transfer(struct script *script, enum script_op_kind kind, unsigned array,
                     uint64_t offset, uint64_t bytes)
{
    if (bytes == 0)
        return;
    script->arrays[array].on_device = true;
    script->arrays[array].transferred |= kind != OP_CLEAR;
    add(script, &(struct script_op){ kind, .part = { array, offset, bytes } });
}

void script_upload(struct script *script, unsigned array)
{
    script_transfer(script, OP_UPLOAD, array, 0, script->arrays[array].bytes);
}

void script_download(struct script *script, unsigned array)
{
    script_transfer(script, OP_DOWNLOAD, array, 0, script->arrays[array].bytes);
}

/* The stamps of the set-up phase are never read, so later launches may overwrite them. */
static void make_room_for_stamps(struct script *script, struct script_launch *launch)
{
    if (script->phase != PHASE_SET_UP) {
        launch->first_stamp = script->stamp_count;
        script->stamp_count += launch->blocks;
    }
    script_array(script, STAMPS_ARRAY, "block times",
                 (launch->first_stamp + launch->blocks) * sizeof(struct block_stamp));
    script->arrays[STAMPS_ARRAY].on_device = true;
}

void script_launch(struct script *script, const struct script_launch *launch)
{
    struct script_op op = { OP_LAUNCH, .launch = *launch };

    if (launch->blocks > INT32_MAX)
        script->error = fail(script->why, -E2BIG, "%s would have %ju blocks, and %d is the most",
                             launch->title, (uintmax_t)launch->blocks, INT32_MAX);
    for (size_t i = 0; i < LAUNCH_ARGUMENTS_MAX; i++)
        if (launch->arguments[i].kind == ARGUMENT_ARRAY)
            script->arrays[launch->arguments[i].array].on_device = true;
    op.launch.threads[1] = MAX(launch->threads[1], 1);
    if (launch->kernel)
        make_room_for_stamps(script, &op.launch);
    add(script, &op);
}

void script_wait(struct script *script)
{
    add(script, &(struct script_op){ .kind = OP_WAIT });
}

void script_call(struct script *script, script_function *function, unsigned value)
{
    add(script, &(struct script_op){ OP_CALL, .call = { function, value } });
}

int script_write(struct script *script, const struct work *work, struct reason *why)
{
    *script = (struct script){ .phase = PHASE_SET_UP, .why = why };
    work->workload->plan(script, work);
    script->phase = PHASE_COPY_OUT;
    script_transfer(script, OP_DOWNLOAD, STAMPS_ARRAY, 0,
                    script->stamp_count * sizeof(struct block_stamp));
    return script->error;
}

void script_free(struct script *script)
{
    for (size_t i = 0; i < PHASES; i++)
        free(script->phases[i].ops);
}

double script_random(struct script *script)
{
    enum {
        STEPS = 1 << 24 /* a float's 24 bits of precision */
    };

    return (double)random_below(&script->random, STEPS) / STEPS;
}

void script_randomise(struct script *script, unsigned array)
{
    float *values = script_data(script, array);

    for (uint64_t i = 0; i < script->arrays[array].bytes / sizeof(*values); i++)
        values[i] = (float)script_random(script);
}
