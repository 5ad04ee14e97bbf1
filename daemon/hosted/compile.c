#include "daemon/hosted/plan.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "daemon/hosted/hosted_object.h"

enum {
    DEFAULT_BLOCK = 256
};

/* Finds a buffer or a module in the plan's worker, and keeps it alive for as long as the plan. */
static int use_object(struct plan *plan, uint64_t handle, const struct object_type *type,
                      struct hosted_object **hosted, struct reason *why)
{
    struct object *object;
    int r = object_find(plan->object.client, handle, type, &object, why);

    if (r < 0)
        return r;
    *hosted = (struct hosted_object *)object;
    if ((*hosted)->worker != plan->worker)
        return fail(why, -EXDEV, "%s %ju is on device %u, and the queue on device %u", type->name,
                    (uintmax_t)handle, (*hosted)->worker->runner.device->index,
                    plan->queue->device->index);
    if (map_get(&plan->uses, handle))
        return 0;
    if (map_put(&plan->uses, handle, object) < 0)
        return fail_no_memory(why);
    object_ref(object);
    return 0;
}

static int compile_place(struct plan *plan, const Gpuarb__Place *place, uint64_t bytes,
                         struct packed_place *out, struct reason *why)
{
    const struct buffer *buffer;
    struct hosted_object *object;
    int r = place ? use_object(plan, place->buffer, &buffer_type, &object, why)
                  : fail(why, -EINVAL, "no buffer was given");

    if (r < 0)
        return r;
    buffer = (const struct buffer *)object;
    if (!range_fits(place->offset, bytes, buffer->bytes))
        return fail(why, -ERANGE, "%ju bytes at offset %ju are out of range: the buffer has %ju",
                    (uintmax_t)bytes, (uintmax_t)place->offset, (uintmax_t)buffer->bytes);
    out->resource = object->resource->id;
    out->in_host = !buffer->extent;
    out->offset = place->offset + (buffer->extent ? buffer->extent->offset : 0);
    return 0;
}

static int compile_copy(struct plan *plan, const Gpuarb__Copy *copy, struct packed_step *out,
                        struct reason *why)
{
    const struct packed_place *to = &out->memory.to, *from = &out->memory.from;
    int r;

    out->kind = OPERATION_COPY;
    out->memory.bytes = copy->bytes;
    if (copy->bytes == 0)
        return fail(why, -EINVAL, "a copy of 0 bytes");
    r = compile_place(plan, copy->target, copy->bytes, &out->memory.to, why);
    if (r < 0)
        return fail_in(why, r, "the copy's destination");
    r = compile_place(plan, copy->source, copy->bytes, &out->memory.from, why);
    if (r < 0)
        return fail_in(why, r, "the copy's source");
    if (to->resource == from->resource &&
        MAX(to->offset, from->offset) - MIN(to->offset, from->offset) < copy->bytes)
        return fail(why, -EINVAL, "the copy's source and destination overlap");
    return 0;
}

static int compile_fill(struct plan *plan, const Gpuarb__Fill *fill, struct packed_step *out,
                        struct reason *why)
{
    out->kind = OPERATION_FILL;
    out->memory.bytes = fill->bytes;
    out->memory.value = (uint8_t)fill->value;
    if (fill->bytes == 0)
        return fail(why, -EINVAL, "a fill of 0 bytes");
    if (fill->value > UINT8_MAX)
        return fail(why, -ERANGE, "a fill's value is one byte, not %u", fill->value);
    return compile_place(plan, fill->target, fill->bytes, &out->memory.to, why);
}

static int read_dimensions(const char *what, const uint32_t *given, size_t count,
                           const uint32_t most[3], uint32_t out[3], struct reason *why)
{
    if (count > 3)
        return fail(why, -EINVAL, "a %s has at most three dimensions", what);
    for (size_t i = 0; i < 3; i++) {
        out[i] = i < count ? given[i] : 1;
        if (out[i] == 0 || out[i] > most[i])
            return fail(why, -ERANGE, "the %s's %c is %u, and the device takes 1 to %u", what,
                        "xyz"[i], out[i], most[i]);
    }
    return 0;
}

static int compile_shape(const struct device_info *device, const struct kernel *kernel,
                         const Gpuarb__Launch *launch, struct packed_step *out, struct reason *why)
{
    uint32_t *grid = out->launch.grid, *block = out->launch.block;
    uint64_t threads, blocks;
    int r = read_dimensions("grid", launch->grid, launch->n_grid, device->max_grid, grid, why);

    if (r == 0)
        r = read_dimensions("block", launch->block, launch->n_block, device->max_block, block, why);
    if (r < 0)
        return r;
    if (!launch->n_block)
        block[0] = MIN(DEFAULT_BLOCK, kernel->max_threads);
    threads = (uint64_t)block[0] * block[1] * block[2];
    if (threads > kernel->max_threads)
        return fail(why, -ERANGE, "a block of %ju threads is more than its most, %u",
                    (uintmax_t)threads, kernel->max_threads);
    if ((uint64_t)launch->shared_bytes + kernel->static_shared_bytes > device->max_shared_bytes)
        return fail(why, -ERANGE, "%u bytes of shared memory and its own %u are more than %u",
                    launch->shared_bytes, kernel->static_shared_bytes, device->max_shared_bytes);
    out->launch.shared_bytes = launch->shared_bytes;

    if (!launch->elements == !launch->n_grid)
        return fail(why, -EINVAL, "give either a grid or a count of elements");
    blocks = divide_up(launch->elements, threads);
    if (blocks > device->max_grid[0])
        return fail(why, -ERANGE, "%ju elements need a grid of more than %u blocks",
                    (uintmax_t)launch->elements, device->max_grid[0]);
    if (blocks)
        grid[0] = (uint32_t)blocks;
    return 0;
}

static int check_value(const struct parameter *parameter, size_t bytes, struct reason *why)
{
    if (bytes != parameter->size)
        return fail(why, -EINVAL, "the parameter takes %u bytes, not %zu", parameter->size, bytes);
    return 0;
}

static bool is_zero(const ProtobufCBinaryData *value)
{
    for (size_t i = 0; i < value->len; i++)
        if (value->data[i])
            return false;
    return true;
}

static int compile_argument(struct plan *plan, const struct parameter *parameter,
                            const Gpuarb__Argument *argument, struct packed_step *out,
                            struct reason *why)
{
    struct packed_pointer *pointer = packed_at(plan->packed, out->launch.pointers_at);
    int r;

    if (argument->kind_case == GPUARB__ARGUMENT__KIND_POINTER) {
        if (parameter->kind == PARAMETER_VALUE || parameter->size != sizeof(uint64_t))
            return fail(why, -EINVAL, "the parameter takes a value of %u bytes, not a pointer",
                        parameter->size);
        pointer += out->launch.pointer_count++;
        pointer->argument_offset = parameter->offset;
        return compile_place(plan, argument->pointer, 0, &pointer->place, why);
    }
    if (argument->kind_case != GPUARB__ARGUMENT__KIND_VALUE)
        return fail(why, -EINVAL, "it is neither a pointer nor a value");
    if (parameter->kind == PARAMETER_POINTER && !is_zero(&argument->value))
        return fail(why, -EINVAL, "the parameter takes a pointer into a buffer, not a value");
    r = check_value(parameter, argument->value.len, why);
    if (r == 0 && parameter->size)
        memcpy(packed_at(plan->packed, out->launch.arguments_at + parameter->offset),
               argument->value.data, parameter->size);
    return r;
}

static int check_block_offset(const struct packed_step *step, const uint8_t *value,
                              struct reason *why)
{
    uint32_t offset;

    memcpy(&offset, value, sizeof(offset));
    if (step->launch.grid[0] - 1 > UINT32_MAX - offset)
        return fail(why, -ERANGE, "%u blocks from a block offset of %u do not fit 32 bits",
                    step->launch.grid[0], offset);
    return 0;
}

static int compile_slicing(const struct kernel *kernel, const Gpuarb__Launch *launch,
                           struct packed_step *out, struct reason *why)
{
    uint32_t index = launch->offset_argument;

    if (index >= kernel->parameter_count)
        return fail(why, -EINVAL, "it has no argument %u to take the block offset", index);
    if (kernel->parameters[index].size != sizeof(uint32_t))
        return fail(why, -EINVAL,
                    "the block offset must be a value of 4 bytes, and argument %u "
                    "has %u",
                    index, kernel->parameters[index].size);
    out->launch.sliceable = true;
    out->launch.block_offset_at = kernel->parameters[index].offset;
    return check_block_offset(out, launch->arguments[index]->value.data, why);
}

static int compile_launch(struct plan *plan, const struct kernel *kernel,
                          const Gpuarb__Launch *launch, struct packed_step *out, struct reason *why)
{
    size_t end = out->launch.arguments_at + round_up(kernel->argument_bytes, 8);
    int r = compile_shape(&plan->queue->device->info, kernel, launch, out, why);

    memset(packed_at(plan->packed, out->launch.pointers_at), 0, end - out->launch.pointers_at);
    for (size_t i = 0; r == 0 && i < kernel->parameter_count; i++) {
        r = compile_argument(plan, &kernel->parameters[i], launch->arguments[i], out, why);
        if (r < 0)
            reason_prefix(why, "argument %zu", i);
    }
    if (r == 0 && launch->sliceable_case == GPUARB__LAUNCH__SLICEABLE_OFFSET_ARGUMENT)
        r = compile_slicing(kernel, launch, out, why);
    return r < 0 ? fail_in(why, r, "kernel %s", text_quote(kernel->name).text) : 0;
}

/*
 * Finds a launch's kernel, and reserves room at the end of the plan for its pointers and arguments.
 */
static int lay_out_launch(struct plan *plan, const Gpuarb__Launch *launch,
                          const struct kernel **kernel, struct packed_step *out, struct reason *why)
{
    const struct reason *missing = &plan->queue->device->info.no_builtin_kernels;
    struct resource *code = plan->worker->builtins;
    const struct known_kernel *known;
    struct hosted_object *module;
    size_t pointers = 0;
    int r;

    if (launch->module != BUILTIN_MODULE) {
        r = use_object(plan, launch->module, &module_type, &module, why);
        if (r < 0)
            return r;
        code = module->resource;
    } else if (*missing->text) {
        return fail(why, -ENOEXEC, "%s", missing->text);
    }
    r = kernel_table_find(&code->kernels, launch->kernel, &known, why);
    if (r == -ENOENT && launch->module == BUILTIN_MODULE)
        return fail_in(why, r, "the launch names no module, so it uses the built-in one");
    if (r < 0)
        return r;
    *kernel = &known->kernel;
    if (launch->n_arguments != known->kernel.parameter_count)
        return fail(why, -EINVAL, "kernel %s takes %u arguments, not %zu",
                    text_quote(launch->kernel).text, known->kernel.parameter_count,
                    launch->n_arguments);
    if (known->kernel.argument_bytes > ARGUMENT_BYTES_MAX)
        return fail(why, -E2BIG, "kernel %s takes more than %d bytes of arguments",
                    text_quote(launch->kernel).text, ARGUMENT_BYTES_MAX);

    for (size_t i = 0; i < launch->n_arguments; i++)
        pointers += launch->arguments[i]->kind_case == GPUARB__ARGUMENT__KIND_POINTER;
    out->kind = OPERATION_LAUNCH;
    out->launch.module = code->id;
    out->launch.kernel = known->index;
    out->launch.pointers_at = (uint32_t)plan->packed_bytes;
    plan->packed_bytes =
        round_up(plan->packed_bytes + pointers * sizeof(struct packed_pointer), 16);
    out->launch.arguments_at = (uint32_t)plan->packed_bytes;
    plan->packed_bytes += round_up(known->kernel.argument_bytes, 8);
    return 0;
}

static int compile_step(struct plan *plan, const Gpuarb__Step *step, size_t index,
                        struct reason *why)
{
    struct packed_step *out = &plan->packed->steps[index];

    switch (step->kind_case) {
    case GPUARB__STEP__KIND_LAUNCH:
        return compile_launch(plan, plan->kernels[index], step->launch, out, why);
    case GPUARB__STEP__KIND_COPY:
        return compile_copy(plan, step->copy, out, why);
    case GPUARB__STEP__KIND_FILL:
        return compile_fill(plan, step->fill, out, why);
    default:
        return fail(why, -EINVAL, "it is not a launch, a copy or a fill");
    }
}

/*
 * Grows plan->packed to plan->packed_bytes, and charges the tenant for the difference. Each step
 * zeroes its own part of the new memory.
 */
static int grow_packed(struct plan *plan, struct reason *why)
{
    struct tenant *tenant = plan->object.client->tenant;
    size_t added = plan->packed_bytes - plan->charged_bytes;
    int r = quota_check(tenant, QUOTA_JOB_MEMORY, added, why);
    struct payload *payload =
        r < 0 ? NULL : realloc(plan->payload, sizeof(*payload) + plan->packed_bytes);

    if (!payload)
        return r < 0 ? r : fail_no_memory(why);
    quota_charge(tenant, QUOTA_JOB_MEMORY, added);
    plan->charged_bytes = plan->packed_bytes;
    payload->refs = 1;
    plan->payload = payload;
    plan->packed = (struct packed_plan *)payload->data;
    return 0;
}

static int allocate_steps(struct plan *plan, size_t count, struct reason *why)
{
    int r;

    if (count == 0 || count > STEPS_MAX)
        return fail(why, count ? -E2BIG : -EINVAL, "a job takes 1 to %d steps, not %zu", STEPS_MAX,
                    count);
    plan->kernels = (const struct kernel **)calloc(count, sizeof(struct kernel *));
    plan->packed_bytes = sizeof(struct packed_plan) + count * sizeof(struct packed_step);
    r = plan->kernels ? grow_packed(plan, why) : fail_no_memory(why);
    if (r == 0)
        plan->packed->step_count = count;
    return r;
}

static int lay_out_step(struct plan *plan, const Gpuarb__Step *step, size_t index,
                        struct reason *why)
{
    struct packed_step *out = memset(&plan->packed->steps[index], 0, sizeof(*out));

    if (step->kind_case != GPUARB__STEP__KIND_LAUNCH)
        return 0;
    return lay_out_launch(plan, step->launch, &plan->kernels[index], out, why);
}

int compile_steps(struct plan *plan, Gpuarb__Step *const *steps, size_t count, struct reason *why)
{
    bool laying_out = plan->laid_out < count;
    size_t index = laying_out ? plan->laid_out++ : plan->compiled++;
    int r = plan->packed ? 0 : allocate_steps(plan, count, why);

    if (r < 0)
        return r;
    r = (laying_out ? lay_out_step : compile_step)(plan, steps[index], index, why);
    if (r < 0)
        return fail_in(why, r, "step %zu", index);
    if (laying_out && plan->laid_out == count)
        r = grow_packed(plan, why);
    return r == 0 && plan->compiled < count ? REQUEST_UNFINISHED : r;
}

int compile_measure_patches(Gpuarb__Patch *const *patches, size_t count, size_t *bytes,
                            struct reason *why)
{
    size_t value_bytes = 0;

    *bytes = 0;
    for (size_t i = 0; i < count; i++) {
        value_bytes += patches[i]->value.len;
        *bytes += patch_size(patches[i]->value.len);
    }
    if (count > PATCHES_MAX || value_bytes > ARGUMENT_BYTES_MAX)
        return fail(why, -E2BIG, "a start takes at most %d patches, of %d bytes in all",
                    PATCHES_MAX, ARGUMENT_BYTES_MAX);
    return 0;
}

static int find_scalar(const struct plan *plan, const Gpuarb__Patch *patch,
                       const struct parameter **parameter, struct reason *why)
{
    const struct packed_pointer *pointers;
    const struct packed_step *step;
    const struct kernel *kernel;
    bool is_pointer;

    if (patch->step >= plan->packed->step_count || !plan->kernels[patch->step])
        return fail(why, -EINVAL, "the job has no launch at step %u", patch->step);
    step = &plan->packed->steps[patch->step];
    kernel = plan->kernels[patch->step];
    if (patch->argument >= kernel->parameter_count)
        return fail(why, -EINVAL, "kernel %s has no argument %u", text_quote(kernel->name).text,
                    patch->argument);

    *parameter = &kernel->parameters[patch->argument];
    is_pointer = (*parameter)->kind == PARAMETER_POINTER;
    pointers = packed_at(plan->packed, step->launch.pointers_at);
    for (size_t i = 0; i < step->launch.pointer_count; i++)
        is_pointer |= pointers[i].argument_offset == (*parameter)->offset;
    if (is_pointer)
        return fail(why, -EINVAL, "argument %u is a pointer, not a scalar", patch->argument);
    if (step->launch.sliceable && (*parameter)->offset == step->launch.block_offset_at &&
        patch->value.len == sizeof(uint32_t) &&
        check_block_offset(step, patch->value.data, why) < 0)
        return -ERANGE;
    return check_value(*parameter, patch->value.len, why);
}

int compile_patches(const struct plan *plan, Gpuarb__Patch *const *patches, size_t count, char *out,
                    struct reason *why)
{
    for (size_t i = 0; i < count; i++) {
        const struct parameter *parameter;
        struct packed_patch patch;
        int r = find_scalar(plan, patches[i], &parameter, why);

        if (r < 0)
            return fail_in(why, r, "patch %zu", i);
        patch = (struct packed_patch){ patches[i]->step, (uint16_t)parameter->offset,
                                       (uint16_t)parameter->size };
        memcpy(out, &patch, sizeof(patch));
        if (patch.bytes)
            memcpy(out + sizeof(patch), patches[i]->value.data, patch.bytes);
        out += patch_size(patch.bytes);
    }
    return 0;
}
