/* Runs the script of a built-in workload as hosted jobs. */
#include <stdlib.h>
#include <string.h>

#include "base/embed.h"
#include "base/units.h"
#include "client/ctl/checked.h"
#include "client/lab/scenario/instance.h"

EMBED_MODULE(scenario_ptx, "scenario.ptx");
EMBED_MODULE(scenario_huge_ptx, "scenario_huge.ptx");
EMBED_MODULE(scenario_hipfb, "scenario.hipfb");
EMBED_MODULE(scenario_huge_hipfb, "scenario_huge.hipfb");

enum {
    PREPARED_MAX = 256, /* per phase; any further jobs are submitted each time */
    STAMP_ARGUMENTS = 2,
};

/* Consecutive operations that are sent to the daemon as one job. */
struct script_job {
    struct script_op *ops;
    size_t count;
};

/* Returns the job that begins at `first`. Its count is 0 if that operation runs on the host. */
static struct script_job job_at(const struct script_op_list *list, size_t first)
{
    struct script_job job = { .ops = &list->ops[first] };

    while (first + job.count < list->count && job.count < STEPS_MAX &&
           job.ops[job.count].kind != OP_WAIT && job.ops[job.count].kind != OP_CALL)
        job.count++;
    return job;
}

static struct gpuarb_arg make_argument(const struct script *script, const struct argument *argument)
{
    if (argument->kind == ARGUMENT_ARRAY)
        return (struct gpuarb_arg){ script->arrays[argument->array].device,
                                    .offset = argument->value.u64 };
    return (struct gpuarb_arg){ .value = &argument->value, .value_bytes = argument->value_bytes };
}

static struct gpuarb_step make_launch(const struct script *script,
                                      const struct script_launch *launch,
                                      struct gpuarb_arg *arguments)
{
    static const uint32_t first_block = 0;
    struct gpuarb_step step =
        GPUARB_LAUNCH(.kernel = "noop", .grid = { (uint32_t)launch->blocks },
                      .block = { (uint32_t)launch->threads[0], (uint32_t)launch->threads[1] },
                      .shared_bytes = launch->shared_bytes, .args = arguments);

    if (!launch->kernel)
        return step;
    step.module = script->module;
    step.kernel = launch->kernel;
    step.flags = GPUARB_SLICEABLE;
    step.offset_arg = 1;
    arguments[step.arg_count++] =
        (struct gpuarb_arg){ script->arrays[STAMPS_ARRAY].device,
                             .offset = launch->first_stamp * sizeof(struct block_stamp) };
    arguments[step.arg_count++] = (struct gpuarb_arg)GPUARB_VALUE(first_block);
    for (size_t i = 0; i < LAUNCH_ARGUMENTS_MAX && launch->arguments[i].kind; i++)
        arguments[step.arg_count++] = make_argument(script, &launch->arguments[i]);
    return step;
}

static struct gpuarb_step make_transfer(const struct script *script, const struct script_op *op)
{
    const struct array *array = &script->arrays[op->part.array];
    uint64_t offset = op->part.offset, bytes = op->part.bytes;
    bool up = op->kind == OP_UPLOAD;

    if (op->kind == OP_CLEAR)
        return (struct gpuarb_step)GPUARB_FILL(.to = array->device, .to_offset = offset,
                                               .bytes = bytes);
    return (struct gpuarb_step)GPUARB_COPY(.to = up ? array->device : array->host,
                                           .from = up ? array->host : array->device,
                                           .to_offset = offset, .from_offset = offset,
                                           .bytes = bytes);
}

/* Submits the job and stores its id in *number. If number is NULL, prepares the job instead. */
static int submit_or_prepare(const struct instance *instance, gpuarb_queue queue,
                             struct script_job job, const struct gpuarb_job_options *options,
                             gpuarb_job *number, struct reason *why)
{
    struct gpuarb_arg(*arguments)[STAMP_ARGUMENTS + LAUNCH_ARGUMENTS_MAX] =
        calloc(job.count, sizeof(*arguments));
    struct gpuarb_step *steps = calloc(job.count, sizeof(*steps));
    int r = steps && arguments ? 0 : fail_no_memory(why);

    for (size_t i = 0; r == 0 && i < job.count; i++)
        steps[i] = job.ops[i].kind == OP_LAUNCH
                       ? make_launch(instance->state, &job.ops[i].launch, arguments[i])
                       : make_transfer(instance->state, &job.ops[i]);
    if (r == 0)
        r = checked(
            number ? gpuarb_submit(instance->client, queue, steps, job.count, options, number)
                   : gpuarb_prepare(instance->client, queue, steps, job.count, &job.ops->prepared),
            why);
    free(steps);
    free(arguments);
    return r;
}

/* Recording what ran. */

static int record_launch(struct instance *instance, const struct script_launch *launch,
                         struct step_record step, struct reason *why)
{
    step.kind = TRACE_KERNEL;
    step.logged = step.titled = launch->kernel;
    memcpy(step.title, launch->title, sizeof(launch->title));
    step.blocks = (int64_t)launch->blocks;
    step.threads = launch->threads[0] * launch->threads[1];
    step.stamp_count = launch->kernel ? launch->blocks : 0;
    instance->iteration.record.stamp_count += step.stamp_count;
    return instance_add_step(instance, &step, why);
}

static int record_transfer(struct instance *instance, const struct script_op *op,
                           struct step_record step, struct reason *why)
{
    static const enum trace_step_kind kinds[] = {
        [OP_UPLOAD] = TRACE_UPLOAD, [OP_DOWNLOAD] = TRACE_DOWNLOAD, [OP_CLEAR] = TRACE_FILL
    };
    size_t count = instance->iteration.record.step_count;
    struct step_record *last = count ? &instance->iteration.steps[count - 1] : NULL;

    step.kind = kinds[op->kind];
    step.bytes = (int64_t)op->part.bytes;
    if (!last || last->kind != step.kind)
        return instance_add_step(instance, &step, why);
    last->bytes += step.bytes;
    last->job.end_ns = step.job.end_ns;
    last->alone &= step.alone;
    return 0;
}

static int record_job(struct instance *instance, struct script_job job, struct step_record *common,
                      struct reason *why)
{
    int r = 0;

    common->alone = true;
    for (size_t i = 1; i < job.count; i++)
        common->alone &= job.ops[i].kind == job.ops->kind && job.ops->kind != OP_LAUNCH;
    for (const struct script_op *op = job.ops; r == 0 && op < job.ops + job.count; op++)
        r = op->kind == OP_LAUNCH ? record_launch(instance, &op->launch, *common, why)
                                  : record_transfer(instance, op, *common, why);
    return r;
}

/* Running. */

static int run_job(struct instance *instance, gpuarb_queue queue, struct script_job job,
                   struct reason *why)
{
    const struct script *script = instance->state;
    const struct gpuarb_job_options options = GPUARB_INIT(
        gpuarb_job_options, .deadline_ns = script->most_urgent ? 1 : instance_time_left(instance));
    struct step_record common = { .launch_ns = { clock_now() } };
    gpuarb_job number = 0;
    int r = job.ops->prepared.id
                ? checked(gpuarb_start(instance->client, job.ops->prepared, &options, &number), why)
                : submit_or_prepare(instance, queue, job, &options, &number, why);

    common.launch_ns[1] = clock_now();
    if (r == 0)
        r = instance_await(instance, number, &common.job, why);
    common.launch_ns[2] = script->untimed_waits ? 0 : clock_now();
    return r < 0 ? r : record_job(instance, job, &common, why);
}

static int run_phase(struct instance *instance, gpuarb_queue queue, enum script_phase phase,
                     struct reason *why)
{
    struct script *script = instance->state;
    const struct script_op_list *list = &script->phases[phase];
    int r = 0;

    for (size_t i = 0; r == 0 && i < list->count;) {
        struct script_job job = job_at(list, i);

        if (barriers_stopped(instance->context->barriers))
            r = -ECANCELED;
        else if (job.count)
            r = run_job(instance, queue, job, why);
        else if (job.ops->kind == OP_CALL)
            job.ops->call.function(script, job.ops->call.value);
        i += MAX(job.count, 1);
    }
    return r;
}

static int perform(struct instance *instance, enum script_phase phase, struct reason *why)
{
    return run_phase(instance, instance->queue, phase, why);
}

/* Setting up. */

static int load(struct instance *instance, const char **title, struct reason *why)
{
    *title = instance->entry->work.workload->title;
    instance->state = malloc(sizeof(struct script));
    if (!instance->state)
        return fail_no_memory(why);
    return script_write(instance->state, &instance->entry->work, why);
}

/* The CPU back end has the kernels built in, so there the module stays the built-in module. */
static int load_module(const struct instance *instance, struct script *script, struct reason *why)
{
    const struct embedded_file *file = script->huge_module ? &scenario_huge_ptx : &scenario_ptx;

    if (run_context_has_backend(instance->context, "cpu"))
        return 0;
    if (run_context_has_backend(instance->context, "hip"))
        file = script->huge_module ? &scenario_huge_hipfb : &scenario_hipfb;
    return checked(gpuarb_module_load(instance->client, instance->queue, file->data, file->bytes,
                                      &script->module),
                   why);
}

static int allocate(const struct instance *instance, struct array *array, struct reason *why)
{
    int r = 0;

    if (array->on_device)
        r = gpuarb_device_alloc(instance->client, instance->queue, array->bytes, &array->device);
    if (r == 0 && (array->transferred || !array->on_device))
        r = gpuarb_host_alloc(instance->client, instance->queue, array->bytes, &array->host,
                              &array->data);
    if (r < 0)
        return fail(why, r, "cannot allocate %s for its %s: %s", format_bytes(array->bytes).text,
                    array->name, gpuarb_error());
    return 0;
}

static int prepare_phase(const struct instance *instance, const struct script_op_list *list,
                         struct reason *why)
{
    int r = 0;

    for (size_t i = 0, prepared = 0; r == 0 && i < list->count && prepared < PREPARED_MAX;) {
        struct script_job job = job_at(list, i);

        if (job.count)
            r = submit_or_prepare(instance, instance->queue, job, NULL, NULL, why);
        prepared += job.count > 0;
        i += MAX(job.count, 1);
    }
    return r;
}

static int open_extra_queues(struct instance *instance, struct reason *why)
{
    const struct script *script = instance->state;
    int r = 0;

    for (int64_t i = 0; r == 0 && i < script->extra_queues; i++) {
        gpuarb_queue queue;

        r = instance_open_queue(instance, 0, script->extra_queues_masked, &queue, why);
        if (r == 0)
            r = run_phase(instance, queue, PHASE_SET_UP, why);
    }
    return r;
}

static int initialize(struct instance *instance, struct reason *why)
{
    struct script *script = instance->state;
    int r = instance_open_queue(instance, 0, true, &instance->queue, why);

    if (r == 0 && script->stamp_count)
        r = load_module(instance, script, why);
    for (size_t i = 0; r == 0 && i < ARRAYS_MAX; i++)
        if (script->arrays[i].bytes)
            r = allocate(instance, &script->arrays[i], why);
    instance->iteration.stamps = script_data(script, STAMPS_ARRAY);
    for (enum script_phase phase = 0; r == 0 && phase < ITERATION_PHASES; phase++)
        r = prepare_phase(instance, &script->phases[phase], why);
    if (r == 0)
        r = perform(instance, PHASE_SET_UP, why);
    return r < 0 ? r : open_extra_queues(instance, why);
}

/* The daemon frees the queues, buffers and module when the connection closes. */
static void clean_up(struct instance *instance)
{
    if (instance->state)
        script_free(instance->state);
    free(instance->state);
}

const struct instance_ops hosted_instance_ops = {
    .load = load,
    .initialize = initialize,
    .perform = perform,
    .clean_up = clean_up,
};
