#include "client/lab/replay/synthetic_jobs.h"

#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "base/units.h"

enum {
    PREPARED_MAX = 4096, /* shared among all queues */
};

static struct gpuarb_step make_step(const struct synthetic_jobs *s, const struct trace_step *step,
                                    struct work_launch *launch)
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
        *launch = calibration_work_launch(s->calibration, step->amount, step->block_ns);
        return calibration_work_step(launch, step->sliceable);
    }
}

/* Submits the series' steps as a job. If prepared is not NULL, prepares the job instead. */
static int submit_or_prepare(const struct synthetic_jobs *s, const struct trace_series *series,
                             const struct gpuarb_job_options *options, gpuarb_job *job,
                             gpuarb_prepared *prepared, struct reason *why)
{
    struct work_launch *launches = calloc(MAX(series->step_count, 1), sizeof(*launches));
    struct gpuarb_step *steps;
    size_t total = 0, count = 0;
    int r;

    for (size_t i = 0; i < series->step_count; i++)
        total += series->steps[i].count;
    steps = calloc(MAX(total, 1), sizeof(*steps));
    r = steps && launches ? 0 : fail_no_memory(why);
    for (size_t i = 0; r == 0 && i < series->step_count; i++) {
        struct gpuarb_step step = make_step(s, &series->steps[i], &launches[i]);

        for (uint32_t n = 0; n < series->steps[i].count; n++)
            steps[count++] = step;
    }
    if (r == 0)
        r = checked(prepared ? gpuarb_prepare(s->client, s->queue, steps, count, prepared)
                             : gpuarb_submit(s->client, s->queue, steps, count, options, job),
                    why);
    free(steps);
    free(launches);
    return r;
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

    if (!entry || map_put(&s->by_steps, steps_key(series), entry) < 0) {
        free(entry);
        return fail_no_memory(why);
    }
    entry->series = series;
    return submit_or_prepare(s, series, NULL, NULL, &entry->prepared, why);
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

    if (found && found->series->step_count == series->step_count &&
        memcmp(found->series->steps, series->steps, steps_bytes(series)) == 0)
        return checked(gpuarb_start(synthetic->client, found->prepared, options, job), why);

    return submit_or_prepare(synthetic, series, options, job, NULL, why);
}
