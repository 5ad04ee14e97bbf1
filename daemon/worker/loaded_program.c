#include "daemon/worker/loaded_program.h"

#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "daemon/worker/service.h"
#include "daemon/worker/worker.h"

struct routine *routine_new(uint64_t id, size_t program_bytes)
{
    struct routine *routine = calloc(1, sizeof(*routine));

    if (!routine)
        return NULL;
    routine->id = id;
    routine->program = malloc(program_bytes);
    if (!routine->program) {
        free(routine);
        return NULL;
    }
    return routine;
}

static void discard_graph(struct routine_graph *cached)
{
    if (cached->graph)
        device.backend->graph_destroy(cached->graph);
    free(cached->patches);
}

void routine_free(struct routine *routine)
{
    for (size_t i = 0; i < routine->graph_count; i++)
        discard_graph(&routine->graphs[i]);
    free(routine->steps);
    free(routine->program);
    free(routine);
}

bool is_transfer(const struct operation *operation)
{
    return operation->kind == OPERATION_COPY &&
           (operation->copy.to.host || operation->copy.from.host);
}

static int resolve_launch(struct program *program, const struct program_step *from,
                          struct routine_step *step, struct reason *why)
{
    const struct program_pointer *pointers = program_at(program, from->launch.pointers_at);
    char *arguments = program_at(program, from->launch.arguments_at);
    struct operation *to = &step->operation;
    int r = find_kernel(from->launch.module, from->launch.kernel, &to->launch.kernel, why);

    if (r < 0)
        return r;
    memcpy(to->launch.grid, from->launch.grid, sizeof(to->launch.grid));
    memcpy(to->launch.block, from->launch.block, sizeof(to->launch.block));
    to->launch.shared_bytes = from->launch.shared_bytes;
    to->launch.arguments = arguments;
    step->sliceable = from->launch.sliceable;
    step->block_offset_at = from->launch.block_offset_at;

    /* Taken while pointers are still zero: the same work on other buffers costs the same. */
    step->key.detail = hash_bytes(0, arguments, to->launch.kernel->argument_bytes);
    step->key.shape = hash_mix(hash_mix(0, from->launch.module), from->launch.kernel);
    step->key.shape = hash_bytes(step->key.shape, to->launch.grid, sizeof(to->launch.grid));
    step->key.shape = hash_bytes(step->key.shape, to->launch.block, sizeof(to->launch.block));
    step->key.shape = hash_mix(step->key.shape, to->launch.shared_bytes);

    for (size_t i = 0; i < from->launch.pointer_count; i++) {
        struct location location;

        r = find_location(pointers[i].place, &location, why);
        if (r < 0)
            return r;
        memcpy(arguments + pointers[i].argument_offset, &location.address, sizeof(uint64_t));
    }
    return 0;
}

static int resolve_copy(const struct program_step *from, struct routine_step *step,
                        struct reason *why)
{
    struct operation *to = &step->operation;
    int r = find_location(from->memory.to, &to->copy.to, why);

    if (r == 0)
        r = find_location(from->memory.from, &to->copy.from, why);
    to->copy.bytes = from->memory.bytes;
    step->key.shape = hash_mix(hash_mix(OPERATION_COPY, !to->copy.to.host), !to->copy.from.host);
    return r;
}

static int resolve_fill(const struct program_step *from, struct routine_step *step,
                        struct reason *why)
{
    struct operation *to = &step->operation;
    int r = find_location(from->memory.to, &to->fill.to, why);

    to->fill.bytes = from->memory.bytes;
    to->fill.value = from->memory.value;
    step->key.shape = hash_mix(hash_mix(0, OPERATION_FILL), !to->fill.to.host);
    return r;
}

int routine_resolve(struct routine *routine, struct reason *why)
{
    routine->step_count = routine->program->step_count;
    routine->shape = hash_mix(OPERATION_GRAPH, routine->id);
    routine->steps = calloc(routine->step_count, sizeof(*routine->steps));
    if (!routine->steps)
        return fail_no_memory(why);

    for (size_t i = 0; i < routine->step_count; i++) {
        const struct program_step *from = &routine->program->steps[i];
        struct routine_step *step = &routine->steps[i];
        int r;

        step->operation.kind = from->kind;
        if (from->kind == OPERATION_LAUNCH)
            r = resolve_launch(routine->program, from, step, why);
        else if (from->kind == OPERATION_COPY)
            r = resolve_copy(from, step, why);
        else
            r = resolve_fill(from, step, why);
        if (r < 0)
            return r;
        routine->transfers |= is_transfer(&step->operation);
        routine->computes |= !is_transfer(&step->operation);
    }
    return 0;
}

/* Takes the first patch off the run, and returns its value; NULL at the end. */
static const char *next_patch(struct patches *rest, struct program_patch *patch)
{
    const char *first = rest->data;

    if (rest->bytes == 0)
        return NULL;
    memcpy(patch, first, sizeof(*patch));
    rest->data += patch_size(patch->bytes);
    rest->bytes -= patch_size(patch->bytes);
    return first + sizeof(*patch);
}

static char *own_arguments(struct operation *launch, struct argument_block *block)
{
    if (launch->launch.arguments != block->bytes)
        launch->launch.arguments =
            memcpy(block->bytes, launch->launch.arguments, launch->launch.kernel->argument_bytes);
    return block->bytes;
}

void routine_slice(struct routine_step *step, uint32_t first, uint32_t blocks,
                   struct argument_block *block)
{
    char *argument = own_arguments(&step->operation, block) + step->block_offset_at;
    uint32_t offset;

    memcpy(&offset, argument, sizeof(offset));
    offset += first;
    memcpy(argument, &offset, sizeof(offset));
    step->operation.launch.grid[0] = blocks;
}

struct routine_step routine_step(const struct routine *routine, size_t index,
                                 struct patches patches, struct argument_block *block)
{
    struct routine_step step = routine->steps[index];
    struct program_patch patch;
    const char *value;

    while ((value = next_patch(&patches, &patch))) {
        if (patch.step != index)
            continue;
        memcpy(own_arguments(&step.operation, block) + patch.argument_offset, value, patch.bytes);
        step.key.detail =
            hash_bytes(hash_mix(step.key.detail, patch.argument_offset), value, patch.bytes);
    }
    return step;
}

static struct graph *create_graph(const struct routine *routine, struct stream *stream)
{
    struct operation *operations = calloc(routine->step_count, sizeof(*operations));
    struct graph *graph = NULL;
    struct reason why;

    if (!operations)
        return NULL;
    for (size_t i = 0; i < routine->step_count; i++)
        operations[i] = routine->steps[i].operation;
    if (device.backend->graph_create(stream, operations, routine->step_count, &graph, &why) < 0)
        graph = NULL;
    free(operations);
    return graph;
}

/* Brings each step that `touched` names into line with `patches`. */
static bool update_steps(const struct routine *routine, struct graph *graph, struct patches touched,
                         struct patches patches)
{
    struct program_patch patch;

    while (next_patch(&touched, &patch)) {
        struct argument_block block;
        struct routine_step step = routine_step(routine, patch.step, patches, &block);
        struct reason why;

        if (device.backend->graph_update(graph, patch.step, &step.operation, &why) < 0)
            return false;
    }
    return true;
}

static bool apply_patches(const struct routine *routine, struct routine_graph *cached,
                          struct patches patches)
{
    struct patches held = { cached->patches, cached->patch_bytes };
    char *copy;

    if (held.bytes == patches.bytes &&
        (!held.bytes || memcmp(held.data, patches.data, held.bytes) == 0))
        return true;
    if (!update_steps(routine, cached->graph, held, patches))
        return false;
    copy = realloc(cached->patches, patches.bytes + 1);
    if (!copy)
        return false;
    cached->patches = memcpy(copy, patches.data, patches.bytes);
    cached->patch_bytes = patches.bytes;
    return update_steps(routine, cached->graph, patches, patches);
}

struct graph *routine_graph(struct routine *routine, struct stream *stream,
                            const struct cu_set *cus, struct patches patches)
{
    struct routine_graph *cached = routine->graphs, *end = cached + routine->graph_count;

    while (cached < end && !cu_set_equal(&cached->cus, cus))
        cached++;
    if (cached == end) {
        /* None is ever evicted, since it may be in flight. Further sets get plain launches. */
        if (routine->graph_count == ROUTINE_GRAPHS)
            return NULL;
        *cached = (struct routine_graph){ .graph = create_graph(routine, stream), .cus = *cus };
        routine->graph_count++;
    }
    if (cached->graph && !cached->unusable)
        cached->unusable = !apply_patches(routine, cached, patches);
    return cached->unusable ? NULL : cached->graph;
}
