#include "client/lib/encode.h"

#include <stdbool.h>

#include "client/lib/api.h"
#include "proto/job_label.h"
#include "proto/limits.h"

struct encoded_argument {
    Gpuarb__Argument argument;
    Gpuarb__Place place;
};

struct encoded_step {
    Gpuarb__Step step;
    union {
        struct {
            Gpuarb__Launch launch;
            uint32_t grid[3], block[3];
        };
        struct {
            Gpuarb__Copy copy;
            Gpuarb__Fill fill;
            Gpuarb__Place to, from;
        };
    };
};

static int check_count(const void *items, size_t count, size_t most, const char *name,
                       struct reason *why)
{
    if (count > most)
        return fail(why, -E2BIG, "%zu %s are too many; the limit is %zu", count, name, most);
    if (count && !items)
        return fail(why, -EINVAL, "the %s are NULL, but their count is %zu", name, count);
    return 0;
}

/* Fills *storage and returns it, or returns NULL if there is no mask. */
static Gpuarb__CuMask *encode_mask(const struct gpuarb_cu_mask *mask, Gpuarb__CuMask *storage)
{
    if (!mask)
        return NULL;
    gpuarb__cu_mask__init(storage);
    storage->words = (uint64_t *)mask->words;
    storage->n_words = GPUARB_MASK_WORDS;
    while (storage->n_words && !mask->words[storage->n_words - 1])
        storage->n_words--;
    return storage;
}

static Gpuarb__Place *encode_place(gpuarb_buffer buffer, uint64_t offset, Gpuarb__Place *storage)
{
    gpuarb__place__init(storage);
    storage->buffer = buffer.id;
    storage->offset = offset;
    return storage;
}

static Gpuarb__Argument *encode_argument(const struct gpuarb_arg *arg,
                                         struct encoded_argument *storage)
{
    Gpuarb__Argument *argument = &storage->argument;

    gpuarb__argument__init(argument);
    if (arg->value) {
        argument->kind_case = GPUARB__ARGUMENT__KIND_VALUE;
        argument->value = (ProtobufCBinaryData){ arg->value_bytes, (uint8_t *)arg->value };
    } else {
        argument->kind_case = GPUARB__ARGUMENT__KIND_POINTER;
        argument->pointer = encode_place(arg->buffer, arg->offset, &storage->place);
    }
    return argument;
}

static int encode_arguments(const struct gpuarb_step *step, struct arena *arena,
                            Gpuarb__Launch *launch, struct reason *why)
{
    struct encoded_argument *storage;
    int r = check_count(step->args, step->arg_count, ARGUMENT_BYTES_MAX, "arguments", why);

    if (r < 0 || step->arg_count == 0)
        return r;
    storage = arena_alloc(arena, step->arg_count * sizeof(*storage));
    launch->arguments = arena_alloc(arena, step->arg_count * sizeof(Gpuarb__Argument *));
    if (!storage || !launch->arguments)
        return fail_no_memory(why);
    launch->n_arguments = step->arg_count;
    for (size_t i = 0; i < step->arg_count; i++) {
        if (step->args[i].value_bytes > ARGUMENT_BYTES_MAX)
            return fail(why, -E2BIG, "argument %zu has %zu bytes; the limit is %d", i,
                        step->args[i].value_bytes, ARGUMENT_BYTES_MAX);
        launch->arguments[i] = encode_argument(&step->args[i], &storage[i]);
    }
    return 0;
}

/* Returns how many sizes to send: up to the last that is set. An unset size before it becomes 1. */
static size_t encode_sizes(const uint32_t sizes[3], uint32_t storage[3])
{
    size_t count = 0;

    for (size_t axis = 0; axis < 3; axis++) {
        storage[axis] = MAX(sizes[axis], 1);
        if (sizes[axis])
            count = axis + 1;
    }
    return count;
}

static int encode_launch(const struct gpuarb_step *step, struct arena *arena,
                         struct encoded_step *storage, struct reason *why)
{
    Gpuarb__Launch *launch = &storage->launch;

    if (!step->kernel)
        return fail(why, -EINVAL, "the launch names no kernel");
    if (step->to.id || step->from.id || step->bytes || step->value)
        return fail(why, -EINVAL, "a launch takes no to, from, bytes or value");
    gpuarb__launch__init(launch);
    launch->module = step->module.id;
    launch->kernel = (char *)step->kernel;
    launch->grid = storage->grid;
    launch->n_grid = encode_sizes(step->grid, storage->grid);
    if (!launch->n_grid && !step->elements)
        launch->n_grid = 1;
    launch->block = storage->block;
    launch->n_block = encode_sizes(step->block, storage->block);
    launch->elements = step->elements;
    launch->shared_bytes = step->shared_bytes;
    if (step->flags & GPUARB_SLICEABLE) {
        launch->sliceable_case = GPUARB__LAUNCH__SLICEABLE_OFFSET_ARGUMENT;
        launch->offset_argument = step->offset_arg;
    }
    storage->step.kind_case = GPUARB__STEP__KIND_LAUNCH;
    storage->step.launch = launch;
    return encode_arguments(step, arena, launch, why);
}

static int encode_copy(const struct gpuarb_step *step, struct encoded_step *storage,
                       struct reason *why)
{
    if (step->kernel || step->arg_count || step->value)
        return fail(why, -EINVAL, "a copy takes no kernel, args or value");
    gpuarb__copy__init(&storage->copy);
    storage->copy.target = encode_place(step->to, step->to_offset, &storage->to);
    storage->copy.source = encode_place(step->from, step->from_offset, &storage->from);
    storage->copy.bytes = step->bytes;
    storage->step.kind_case = GPUARB__STEP__KIND_COPY;
    storage->step.copy = &storage->copy;
    return 0;
}

static int encode_fill(const struct gpuarb_step *step, struct encoded_step *storage,
                       struct reason *why)
{
    if (step->kernel || step->arg_count || step->from.id)
        return fail(why, -EINVAL, "a fill takes no kernel, args or from");
    if (step->value > UINT8_MAX)
        return fail(why, -EINVAL, "a fill's value is one byte, not %ju", (uintmax_t)step->value);
    gpuarb__fill__init(&storage->fill);
    storage->fill.target = encode_place(step->to, step->to_offset, &storage->to);
    storage->fill.bytes = step->bytes;
    storage->fill.value = (uint32_t)step->value;
    storage->step.kind_case = GPUARB__STEP__KIND_FILL;
    storage->step.fill = &storage->fill;
    return 0;
}

static int check_step_flags(const struct gpuarb_step *step, struct reason *why)
{
    bool sliceable = step->flags & GPUARB_SLICEABLE;

    if (sliceable && step->kind != GPUARB_STEP_LAUNCH)
        return fail(why, -EINVAL, "only a launch takes GPUARB_SLICEABLE");
    if (step->offset_arg && !sliceable)
        return fail(why, -EINVAL, "offset_arg needs the flag GPUARB_SLICEABLE");
    return api_check_flags(step->flags, GPUARB_SLICEABLE, "gpuarb_step", why);
}

/*
 * The caller may have been compiled with another version of struct gpuarb_step, so the array's
 * stride is the size in its first step.
 */
static int encode_step(const struct gpuarb_step *steps, size_t index, struct arena *arena,
                       struct encoded_step *storage, struct reason *why)
{
    const uint32_t *theirs = (const void *)((const char *)steps + index * steps->size);
    struct gpuarb_step step;
    int r;

    if (*theirs != steps->size)
        return fail(why, -EINVAL, "its size is %u, but the first's is %u", *theirs, steps->size);
    r = api_struct_import(&step, sizeof(step), theirs, "gpuarb_step", why);
    if (r == 0)
        r = check_step_flags(&step, why);
    if (r < 0)
        return r;
    gpuarb__step__init(&storage->step);
    switch (step.kind) {
    case GPUARB_STEP_LAUNCH:
        return encode_launch(&step, arena, storage, why);
    case GPUARB_STEP_COPY:
        return encode_copy(&step, storage, why);
    case GPUARB_STEP_FILL:
        return encode_fill(&step, storage, why);
    default:
        return fail(why, -EINVAL, "%u is no kind of step", step.kind);
    }
}

int encode_steps(const struct gpuarb_step *steps, size_t count, struct arena *arena,
                 Gpuarb__Step ***messages, struct reason *why)
{
    struct encoded_step *storage;
    int r = check_count(steps, count, STEPS_MAX, "steps", why);

    if (r < 0)
        return r;
    storage = arena_alloc(arena, count * sizeof(*storage));
    *messages = arena_alloc(arena, count * sizeof(Gpuarb__Step *));
    if (!storage || !*messages)
        return fail_no_memory(why);
    for (size_t i = 0; i < count; i++) {
        r = encode_step(steps, i, arena, &storage[i], why);
        if (r < 0)
            return fail_in(why, r, "step %zu", i);
        (*messages)[i] = &storage[i].step;
    }
    return 0;
}

/* Within these limits a Start message fits in one packet, so it keeps its order in the ring. */
static int encode_patches(const struct gpuarb_patch *patches, size_t count, struct arena *arena,
                          struct encoded_job *encoded, struct reason *why)
{
    Gpuarb__Patch *storage;
    size_t room = ARGUMENT_BYTES_MAX;
    int r = check_count(patches, count, PATCHES_MAX, "patches", why);

    if (r < 0 || count == 0)
        return r;
    storage = arena_alloc(arena, count * sizeof(*storage));
    encoded->patches = arena_alloc(arena, count * sizeof(Gpuarb__Patch *));
    if (!storage || !encoded->patches)
        return fail_no_memory(why);
    encoded->patch_count = count;
    for (size_t i = 0; i < count; i++) {
        const struct gpuarb_patch *patch = &patches[i];

        if (!patch->value)
            return fail(why, -EINVAL, "patch %zu has no value", i);
        if (patch->value_bytes > room)
            return fail(why, -E2BIG, "the patches pass the limit of %d bytes", ARGUMENT_BYTES_MAX);
        room -= patch->value_bytes;
        gpuarb__patch__init(&storage[i]);
        storage[i].step = patch->step;
        storage[i].argument = patch->arg;
        storage[i].value = (ProtobufCBinaryData){ patch->value_bytes, (uint8_t *)patch->value };
        encoded->patches[i] = &storage[i];
    }
    return 0;
}

int64_t encode_deadline_at(int64_t instant, int64_t clock_offset_ns)
{
    int64_t converted = CLAMP(instant, INT64_MIN / 2, INT64_MAX / 2) + clock_offset_ns;

    return instant ? MAX(converted, 1) : 0;
}

int encode_job(const struct gpuarb_job_options *options, int64_t clock_offset_ns,
               struct arena *arena, struct encoded_job *encoded, struct reason *why)
{
    const char *type = "gpuarb_job_options";
    Gpuarb__Job *job = &encoded->job;
    struct gpuarb_job_options ours;
    int r = api_struct_import(&ours, sizeof(ours), options, type, why);

    if (r == 0)
        r = api_check_flags(ours.flags, GPUARB_OWN_PRIORITY | GPUARB_STEP_TIMES, type, why);
    if (r == 0)
        r = check_count(ours.after, ours.after_count, AFTER_MAX, "jobs in after", why);
    if (r == 0)
        r = job_label_check(ours.label, why);
    if (r < 0)
        return r;

    *encoded = (struct encoded_job){ .job = GPUARB__JOB__INIT };
    job->after = (uint64_t *)ours.after;
    job->n_after = ours.after_count;
    job->step_times = (ours.flags & GPUARB_STEP_TIMES) != 0;
    if (ours.priority || ours.flags & GPUARB_OWN_PRIORITY) {
        job->own_priority_case = GPUARB__JOB__OWN_PRIORITY_PRIORITY;
        job->priority = ours.priority;
    }
    job->deadline_ns = ours.deadline_ns;
    job->deadline_at_ns = encode_deadline_at(ours.deadline_at_ns, clock_offset_ns);
    if (ours.label)
        job->label = (char *)ours.label;
    job->cus = ours.cus;
    job->cu_mask = encode_mask(ours.cu_mask, &encoded->mask);
    return encode_patches(ours.patches, ours.patch_count, arena, encoded, why);
}
