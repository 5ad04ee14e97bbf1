#include "daemon/worker/loaded_plan.h"

#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "base/pin.h"
#include "daemon/worker/service.h"
#include "daemon/worker/worker.h"

struct loaded_plan *loaded_plan_new(uint64_t id, size_t plan_bytes)
{
    struct loaded_plan *loaded = calloc(1, sizeof(*loaded));

    if (!loaded)
        return NULL;
    loaded->id = id;
    loaded->plan = malloc(plan_bytes);
    if (!loaded->plan) {
        free(loaded);
        return NULL;
    }
    return loaded;
}

static void discard_graph(struct cached_graph *cached)
{
    if (cached->graph) {
        thread_leave_pinned_cpu();
        device.backend->graph_destroy(cached->graph);
    }
    free(cached->patches);
}

void loaded_plan_free(struct loaded_plan *loaded)
{
    for (size_t i = 0; i < loaded->graph_count; i++)
        discard_graph(&loaded->graphs[i]);
    free(loaded->steps);
    free(loaded->plan);
    free(loaded);
}

static int resolve_launch(struct packed_plan *plan, const struct packed_step *from,
                          struct loaded_step *step, struct reason *why)
{
    const struct packed_pointer *pointers = packed_at(plan, from->launch.pointers_at);
    char *arguments = packed_at(plan, from->launch.arguments_at);
    struct operation *to = &step->operation;
    struct work_key *key = &step->traits.key;
    int r = service_find_kernel(from->launch.module, from->launch.kernel, &to->launch.kernel, why);

    if (r < 0)
        return r;
    memcpy(to->launch.grid, from->launch.grid, sizeof(to->launch.grid));
    memcpy(to->launch.block, from->launch.block, sizeof(to->launch.block));
    to->launch.shared_bytes = from->launch.shared_bytes;
    to->launch.arguments = arguments;
    step->traits.division = from->launch.sliceable ? DIVIDE_BY_COST : DIVIDE_NEVER;
    step->traits.size = to->launch.grid[0];
    step->block_offset_at = from->launch.block_offset_at;

    /* The pointers are still zero here, because the same work on other buffers costs the same. */
    key->detail = hash_bytes(0, arguments, to->launch.kernel->argument_bytes);
    key->shape = hash_mix(hash_mix(0, from->launch.module), from->launch.kernel);
    key->shape = hash_bytes(key->shape, to->launch.grid, sizeof(to->launch.grid));
    key->shape = hash_bytes(key->shape, to->launch.block, sizeof(to->launch.block));
    key->shape = hash_mix(key->shape, to->launch.shared_bytes);

    for (size_t i = 0; i < from->launch.pointer_count; i++) {
        struct location location;

        r = service_find_location(pointers[i].place, &location, why);
        if (r < 0)
            return r;
        memcpy(arguments + pointers[i].argument_offset, &location.address, sizeof(uint64_t));
    }
    return 0;
}

/* Describes a copy or a fill. on_the_bus says that it reads or writes host memory. */
static struct step_traits memory_traits(uint64_t shape, uint64_t bytes, bool on_the_bus)
{
    return (struct step_traits){
        .key.shape = shape,
        .division = DIVIDE_BY_SIZE,
        .size = bytes,
        .unit = on_the_bus ? TRANSFER_PIECE_BYTES : device.info.copy_piece_bytes,
    };
}

static int resolve_copy(const struct packed_step *from, struct loaded_step *step,
                        struct reason *why)
{
    struct operation *to = &step->operation;
    int r = service_find_location(from->memory.to, &to->copy.to, why);
    uint64_t shape;

    if (r == 0)
        r = service_find_location(from->memory.from, &to->copy.from, why);
    to->copy.bytes = from->memory.bytes;
    shape = hash_mix(hash_mix(OPERATION_COPY, !to->copy.to.host), !to->copy.from.host);
    step->traits = memory_traits(shape, to->copy.bytes, to->copy.to.host || to->copy.from.host);
    if (to->copy.to.host)
        step->traits.use = STREAM_DOWNLOAD;
    else if (to->copy.from.host)
        step->traits.use = STREAM_UPLOAD;
    return r;
}

static int resolve_fill(const struct packed_step *from, struct loaded_step *step,
                        struct reason *why)
{
    struct operation *to = &step->operation;
    int r = service_find_location(from->memory.to, &to->fill.to, why);
    uint64_t shape = hash_mix(hash_mix(0, OPERATION_FILL), !to->fill.to.host);

    to->fill.bytes = from->memory.bytes;
    to->fill.value = from->memory.value;
    step->traits = memory_traits(shape, to->fill.bytes, to->fill.to.host);
    return r;
}

int loaded_plan_resolve(struct loaded_plan *loaded, struct reason *why)
{
    loaded->step_count = loaded->plan->step_count;
    loaded->steps = calloc(loaded->step_count, sizeof(*loaded->steps));
    if (!loaded->steps)
        return fail_no_memory(why);

    for (size_t i = 0; i < loaded->step_count; i++) {
        const struct packed_step *from = &loaded->plan->steps[i];
        struct loaded_step *step = &loaded->steps[i];
        int r;

        step->operation.kind = from->kind;
        if (from->kind == OPERATION_LAUNCH)
            r = resolve_launch(loaded->plan, from, step, why);
        else if (from->kind == OPERATION_COPY)
            r = resolve_copy(from, step, why);
        else
            r = resolve_fill(from, step, why);
        if (r < 0)
            return r;
        loaded->transfer_count += step->traits.use != STREAM_COMPUTE;
    }
    return 0;
}

/* Takes the first patch off *rest, and returns the patch's value; NULL if there is none. */
static const char *next_patch(struct patches *rest, struct packed_patch *patch)
{
    const char *first = rest->data;

    if (rest->bytes == 0)
        return NULL;
    memcpy(patch, first, sizeof(*patch));
    rest->data += patch_size(patch->bytes);
    rest->bytes -= patch_size(patch->bytes);
    return first + sizeof(*patch);
}

/* Copies the launch's arguments into the block, unless they are there, so that they can change. */
static char *own_arguments(struct operation *launch, struct argument_block *block)
{
    if (launch->launch.arguments != block->bytes)
        launch->launch.arguments =
            memcpy(block->bytes, launch->launch.arguments, launch->launch.kernel->argument_bytes);
    return block->bytes;
}

struct work_key loaded_plan_key(const struct loaded_plan *loaded, size_t index,
                                struct patches patches)
{
    struct work_key key = loaded->steps[index].traits.key;
    struct packed_patch patch;
    const char *value;

    while ((value = next_patch(&patches, &patch)))
        if (patch.step == index)
            key.detail =
                hash_bytes(hash_mix(key.detail, patch.argument_offset), value, patch.bytes);
    return key;
}

static struct operation patched_step(const struct loaded_plan *loaded, size_t index,
                                     struct patches patches, struct argument_block *block)
{
    struct operation operation = loaded->steps[index].operation;
    struct packed_patch patch;
    const char *value;

    while ((value = next_patch(&patches, &patch)))
        if (patch.step == index)
            memcpy(own_arguments(&operation, block) + patch.argument_offset, value, patch.bytes);
    return operation;
}

static void advance_location(struct location *location, uint64_t offset)
{
    location->address += offset;
    if (location->host)
        location->host = (char *)location->host + offset;
}

struct operation loaded_plan_piece(const struct loaded_plan *loaded, size_t index,
                                   const struct piece *piece, struct patches patches,
                                   struct argument_block *block)
{
    const struct loaded_step *step = &loaded->steps[index];
    struct operation operation = patched_step(loaded, index, patches, block);

    if (operation.kind == OPERATION_COPY) {
        advance_location(&operation.copy.to, piece->offset);
        advance_location(&operation.copy.from, piece->offset);
        operation.copy.bytes = piece->size;
    } else if (operation.kind == OPERATION_FILL) {
        advance_location(&operation.fill.to, piece->offset);
        operation.fill.bytes = piece->size;
    } else if (step->traits.division != DIVIDE_NEVER) {
        /* A sliceable kernel adds one of its arguments to the index of each block. */
        char *argument = own_arguments(&operation, block) + step->block_offset_at;
        uint32_t first_block;

        memcpy(&first_block, argument, sizeof(first_block));
        first_block += (uint32_t)piece->offset;
        memcpy(argument, &first_block, sizeof(first_block));
        operation.launch.grid[0] = (uint32_t)piece->size;
    }
    return operation;
}

static struct graph *create_graph(const struct loaded_plan *loaded, struct stream *stream)
{
    struct operation *operations = calloc(loaded->step_count, sizeof(*operations));
    struct graph *graph = NULL;
    struct reason why;

    if (!operations)
        return NULL;
    for (size_t i = 0; i < loaded->step_count; i++)
        operations[i] = loaded->steps[i].operation;
    thread_leave_pinned_cpu();
    if (device.backend->graph_create(stream, operations, loaded->step_count, &graph, &why) < 0)
        graph = NULL;
    free(operations);
    return graph;
}

/* Updates each step of the graph that `touched` names to the arguments that `patches` give it. */
static bool update_steps(const struct loaded_plan *loaded, struct graph *graph,
                         struct patches touched, struct patches patches)
{
    struct packed_patch patch;

    while (next_patch(&touched, &patch)) {
        struct argument_block block;
        struct operation launch = patched_step(loaded, patch.step, patches, &block);
        struct reason why;

        if (device.backend->graph_update(graph, patch.step, &launch, &why) < 0)
            return false;
    }
    return true;
}

static bool apply_patches(const struct loaded_plan *loaded, struct cached_graph *cached,
                          struct patches patches)
{
    struct patches held = { cached->patches, cached->patch_bytes };
    char *copy;

    if (held.bytes == patches.bytes &&
        (!held.bytes || memcmp(held.data, patches.data, held.bytes) == 0))
        return true;
    if (!update_steps(loaded, cached->graph, held, patches))
        return false;
    copy = realloc(cached->patches, patches.bytes + 1);
    if (!copy)
        return false;
    cached->patches = memcpy(copy, patches.data, patches.bytes);
    cached->patch_bytes = patches.bytes;
    return update_steps(loaded, cached->graph, patches, patches);
}

struct graph *loaded_plan_graph(struct loaded_plan *loaded, struct stream *stream,
                                const struct cu_set *cus, struct patches patches)
{
    struct cached_graph *cached = loaded->graphs, *end = cached + loaded->graph_count;

    while (cached < end && !cu_set_equal(&cached->cus, cus))
        cached++;
    if (cached == end) {
        /* A cached graph may be in flight, so none is evicted. Further CU sets get no graph. */
        if (loaded->graph_count == CACHED_GRAPHS_MAX)
            return NULL;
        *cached = (struct cached_graph){ .graph = create_graph(loaded, stream), .cus = *cus };
        loaded->graph_count++;
    }
    if (cached->graph && !cached->unusable)
        cached->unusable = !apply_patches(loaded, cached, patches);
    return cached->unusable ? NULL : cached->graph;
}
