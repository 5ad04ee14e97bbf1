#include "client/lab/replay/synthetic_jobs.h"

#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "base/units.h"

enum {
    PREPARED_MAX = 4096, /* shared among all queues */
};

/* The steps of a series in the library's form, and the storage that those steps point to. */
struct step_list {
    struct gpuarb_step *steps;
    size_t count;
    struct synthetic_launch {
        struct work_size size;
        struct gpuarb_arg arguments[2];
    } *launches;
};

static struct gpuarb_step make_step(const struct synthetic_jobs *s, const struct trace_step *step,
                                    struct synthetic_launch *launch)
{
    uint64_t bytes = (uint64_t)step->amount;

    switch (step->kind) {
    case TRACE_UPLOAD:
        return (struct gpuarb_step)GPUARB_COPY(.to = s->device, .from = s->host, .bytes = bytes);
    case TRACE_DOWNLOAD:
        return (struct gpuarb_step)GPUARB_COPY(.to = s->host, .from = s->device, .bytes = bytes);
    case TRACE_COPY:
        return (struct gpuarb_step)GPUARB_COPY(.to = s->copy_target, .from = s->device,
                                               .bytes = bytes);
    case TRACE_FILL:
        return (struct gpuarb_step)GPUARB_FILL(.to = s->device, .bytes = bytes);
    default:
        launch->size = calibration_work_size(s->calibration, step->amount, step->block_ns);
        return step->sliceable ? calibration_sliceable_step(&launch->size, launch->arguments)
                               : calibration_work_step(&launch->size, launch->arguments);
    }
}

static int step_list_make(struct step_list *list, const struct synthetic_jobs *synthetic,
                          const struct trace_series *series, struct reason *why)
{
    size_t total = 0;

    for (size_t i = 0; i < series->step_count; i++)
        total += series->steps[i].count;
    *list = (struct step_list){
        .steps = calloc(MAX(total, 1), sizeof(*list->steps)),
        .launches = calloc(MAX(series->step_count, 1), sizeof(*list->launches)),
    };
    if (!list->steps || !list->launches)
        return fail_no_memory(why);
    for (size_t i = 0; i < series->step_count; i++) {
        struct gpuarb_step step = make_step(synthetic, &series->steps[i], &list->launches[i]);

        for (uint32_t n = 0; n < series->steps[i].count; n++)
            list->steps[list->count++] = step;
    }
    return 0;
}

static void step_list_free(struct step_list *list)
{
    free(list->steps);
    free(list->launches);
}

static int allocate(const struct synthetic_jobs *s, int64_t bytes, bool host, gpuarb_buffer *buffer,
                    struct reason *why)
{
    void *data;
    int r;

    if (bytes == 0)
        return 0;
    r = host ? gpuarb_host_alloc(s->client, s->queue, (uint64_t)bytes, buffer, &data)
             : gpuarb_device_alloc(s->client, s->queue, (uint64_t)bytes, buffer);
    if (r < 0)
        return fail(why, r, "cannot allocate %s for its steps: %s",
                    format_bytes((uint64_t)bytes).text, gpuarb_error());
    return 0;
}

static int allocate_buffers(struct synthetic_jobs *s, const struct trace *trace, size_t queue,
                            struct reason *why)
{
    int64_t largest[TRACE_STEP_KINDS] = { 0 }, host_bytes, device_bytes;
    int r;

    for (size_t i = 0; i < trace->series_count; i++) {
        const struct trace_series *series = &trace->series[i];

        for (size_t n = 0; series->queue == queue && n < series->step_count; n++) {
            const struct trace_step *step = &series->steps[n];

            largest[step->kind] = MAX(largest[step->kind], step->amount);
        }
    }
    host_bytes = MAX(largest[TRACE_UPLOAD], largest[TRACE_DOWNLOAD]);
    device_bytes = MAX(host_bytes, MAX(largest[TRACE_COPY], largest[TRACE_FILL]));
    r = allocate(s, device_bytes, false, &s->device, why);
    if (r == 0)
        r = allocate(s, largest[TRACE_COPY], false, &s->copy_target, why);
    if (r == 0)
        r = allocate(s, host_bytes, true, &s->host, why);
    return r;
}

static size_t steps_bytes(const struct trace_series *series)
{
    return series->step_count * sizeof(*series->steps);
}

static uint64_t steps_key(const struct trace_series *series)
{
    return hash_bytes(0, series->steps, steps_bytes(series));
}

static int prepare(struct synthetic_jobs *s, const struct trace_series *series, struct reason *why)
{
    struct synthetic_job *entry = calloc(1, sizeof(*entry));
    struct step_list list;
    int r;

    if (!entry || map_put(&s->by_steps, steps_key(series), entry) < 0) {
        free(entry);
        return fail_no_memory(why);
    }
    entry->series = series;
    r = step_list_make(&list, s, series, why);
    if (r == 0)
        r = checked(gpuarb_prepare(s->client, s->queue, list.steps, list.count, &entry->prepared),
                    why);
    step_list_free(&list);
    return r;
}

int synthetic_jobs_prepare(struct synthetic_jobs *synthetic, const struct trace *trace,
                           size_t queue, struct reason *why)
{
    size_t most = divide_up(PREPARED_MAX, trace->queue_count);
    int r = allocate_buffers(synthetic, trace, queue, why);

    for (size_t i = 0; r == 0 && i < trace->series_count && synthetic->by_steps.count < most; i++) {
        const struct trace_series *series = &trace->series[i];

        if (series->queue == queue && !map_get(&synthetic->by_steps, steps_key(series)))
            r = prepare(synthetic, series, why);
    }
    return r;
}

void synthetic_jobs_free(struct synthetic_jobs *synthetic)
{
    size_t cursor = 0;

    for (struct synthetic_job *entry; (entry = map_next(&synthetic->by_steps, &cursor));)
        free(entry);
    map_clear(&synthetic->by_steps);
}

int synthetic_jobs_start(const struct synthetic_jobs *synthetic, const struct trace_series *series,
                         const struct gpuarb_job_options *options, gpuarb_job *job,
                         struct reason *why)
{
    const struct synthetic_job *found = map_get(&synthetic->by_steps, steps_key(series));
    gpuarb_client *client = synthetic->client;
    struct step_list list;
    int r;

    if (found && found->series->step_count == series->step_count &&
        memcmp(found->series->steps, series->steps, steps_bytes(series)) == 0)
        return checked(gpuarb_start(client, found->prepared, options, job), why);

    r = step_list_make(&list, synthetic, series, why);
    if (r == 0)
        r = checked(gpuarb_submit(client, synthetic->queue, list.steps, list.count, options, job),
                    why);
    step_list_free(&list);
    return r;
}
