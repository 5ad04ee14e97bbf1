/* Cuts each stream of a timeline into jobs that a daemon will accept, and writes them. */
#include <inttypes.h>
#include <stdlib.h>

#include "client/lab/import/corrections.h"
#include "client/lab/trace/progress.h"

/* A job is cut at these limits, so that it stays well within its timeout on a slower device. */
#define JOB_WORK_MAX_NS (500 * MSEC)
#define JOB_BYTES_MAX (4 * (int64_t)GIB)
#define TRANSFER_MAX (1024 * (int64_t)GIB)

enum {
    THREADS_PER_CU = 2048,
    ASSUMED_CUS = 128,
    ASSUMED_BYTES_PER_NS = 16,
    ASSUMED_BYTES_MAX = 256 << 20,
};

struct bursts {
    struct timeline *timeline;
    struct conversion *conversion;
    bool several_devices, several_processes;
    int64_t skew_ns, origin_ns;
    int64_t *iteration_starts;
    size_t iteration_count;

    const struct profiled_stream *stream;
    uint32_t device_index, cus;
    size_t iteration;
    int64_t job_bytes;
    struct trace_series job;
    struct trace_step steps[STEPS_MAX];
};

static int list_iterations(struct bursts *bursts, struct reason *why)
{
    struct sorter *starts = &bursts->timeline->iteration_starts;
    int r;

    bursts->iteration_starts = calloc(starts->spilled + starts->count + 1, sizeof(int64_t));
    if (!bursts->iteration_starts)
        return fail_no_memory(why);
    while ((r = sorter_take(starts, &bursts->iteration_starts[bursts->iteration_count], why)) > 0)
        bursts->iteration_count++;
    return r;
}

/* Returns whether the launch is in a later iteration than the stream's previous launch. */
static bool advance_iteration(struct bursts *bursts, int64_t launch_ns)
{
    size_t before = bursts->iteration;

    while (bursts->iteration < bursts->iteration_count &&
           bursts->iteration_starts[bursts->iteration] <= launch_ns)
        bursts->iteration++;
    return bursts->iteration != before;
}

/* The trace numbers its devices from 0, whatever ids they had in the profile. */
static void begin_device(struct bursts *bursts, int64_t id)
{
    const struct timeline *timeline = bursts->timeline;
    struct trace_device device = { .index = bursts->stream ? bursts->device_index + 1 : 0 };

    for (size_t i = 0; i < timeline->device_count; i++) {
        if (timeline->devices[i].id == id) {
            device.name = timeline->devices[i].name;
            device.cus = timeline->devices[i].cus;
        }
    }
    trace_write_device(&bursts->conversion->writer, &device);
    bursts->device_index = device.index;
    bursts->cus = device.cus;
}

static void begin_stream(struct bursts *bursts, const struct profiled_stream *stream)
{
    const struct stream_key *key = &stream->key;
    struct trace_queue queue = { 0 };
    char device[24] = "", process[24] = "";

    if (!bursts->stream || bursts->stream->key.device != key->device)
        begin_device(bursts, key->device);
    if (bursts->several_devices) {
        snprintf(device, sizeof(device), "gpu%" PRId64 "-", key->device);
        snprintf(queue.device, sizeof(queue.device), "%u", bursts->device_index);
    }
    if (bursts->several_processes)
        snprintf(process, sizeof(process), "p%" PRId64 "-", key->process);
    snprintf(queue.name, sizeof(queue.name), "%.16s%.16s%.6s%" PRId64, device, process,
             bursts->timeline->stream_noun, key->stream);
    bursts->stream = stream;
    bursts->iteration = 0;
    bursts->job = (struct trace_series){
        .queue = import_write_queue(bursts->conversion, queue, corrected_longest_ns(stream)),
        .steps = bursts->steps,
    };
}

static int end_job(struct bursts *bursts, struct reason *why)
{
    int r = bursts->job.step_count ? import_write_jobs(bursts->conversion, bursts->job, why) : 0;

    bursts->job.step_count = 0;
    bursts->job_bytes = 0;
    return r;
}

/* To estimate a block's duration, assumes that the blocks ran in waves that filled the device. */
static struct trace_step make_step(struct bursts *bursts, const struct activity *activity)
{
    struct trace_step step = { activity->kind, .amount = activity->size, .name = activity->name };

    if (activity->kind == TRACE_KERNEL) {
        uint64_t cus = bursts->cus ? bursts->cus : ASSUMED_CUS;
        uint64_t waves = divide_up((uint64_t)activity->size, cus * THREADS_PER_CU);

        step.amount = activity->duration_ns;
        step.block_ns = waves ? MAX(step.amount / (int64_t)waves, TRACE_BLOCK_NS) : 0;
        return step;
    }
    step.took_ns = activity->duration_ns;
    if (activity->size == 0 || activity->size > TRANSFER_MAX) {
        step.amount = CLAMP(step.took_ns * ASSUMED_BYTES_PER_NS, 1, ASSUMED_BYTES_MAX);
        bursts->timeline->sizes_guessed++;
    }
    return step;
}

static bool has_room(const struct bursts *bursts, int64_t work_ns, int64_t bytes)
{
    const struct trace_receipt *receipt = &bursts->job.receipt;

    return bursts->job.step_count < STEPS_MAX && bursts->job_bytes + bytes <= JOB_BYTES_MAX &&
           receipt->kernels_ns + receipt->transfers_ns + work_ns <= JOB_WORK_MAX_NS;
}

static int add_step(struct bursts *bursts, const struct activity *activity, struct reason *why)
{
    struct trace_series *job = &bursts->job;
    struct trace_receipt *receipt = &job->receipt;
    struct trace_step step = make_step(bursts, activity);
    int64_t start_ns = MIN(activity->start_ns - bursts->origin_ns, INT64_MAX / 2);
    int64_t launch_ns =
        start_ns - MAX(activity->start_ns - activity->launch_ns - bursts->skew_ns, 0);
    int64_t bytes = step.kind == TRACE_KERNEL ? 0 : step.amount;

    if (advance_iteration(bursts, activity->launch_ns) ||
        launch_ns - receipt->end_ns >= bursts->conversion->settings.gap_ns ||
        !has_room(bursts, activity->duration_ns, bytes)) {
        int r = end_job(bursts, why);

        if (r < 0)
            return r;
    }
    if (job->step_count == 0) {
        job->release_ns = MAX(job->release_ns, launch_ns); /* releases must not go back */
        *receipt = (struct trace_receipt){ TRACE_OK, .grant_ns = TRACE_UNKNOWN,
                                           .start_ns = start_ns, .end_ns = start_ns };
    }
    step.gap_ns = MAX(start_ns - receipt->end_ns, 0);
    receipt->end_ns = MAX(receipt->end_ns, start_ns + activity->duration_ns);
    *(step.kind == TRACE_KERNEL ? &receipt->kernels_ns : &receipt->transfers_ns) +=
        activity->duration_ns;
    bursts->job_bytes += bytes;
    bursts->steps[job->step_count++] = step;
    return 0;
}

static int write_streams(struct bursts *bursts, struct reason *why)
{
    const struct timeline *timeline = bursts->timeline;
    struct activity activity, next;
    int64_t written = 0;
    int r, more;

    for (size_t i = 1; i < timeline->stream_count; i++) {
        const struct stream_key *key = &timeline->streams[i].key;

        bursts->several_devices |= key->device != timeline->streams[0].key.device;
        bursts->several_processes |= key->process != timeline->streams[0].key.process;
    }
    for (r = more = sorter_take(&bursts->timeline->activities, &next, why); more > 0;) {
        activity = next;
        r = more = sorter_take(&bursts->timeline->activities, &next, why);
        if (r < 0)
            return r;
        if (more)
            correct_duration(timeline, &activity, &next);
        progress_set(written++, (int64_t)timeline->labelled);
        if (activity.stream != bursts->stream) {
            r = end_job(bursts, why);
            begin_stream(bursts, activity.stream);
        }
        if (r >= 0)
            r = add_step(bursts, &activity, why);
        if (r < 0)
            return r;
    }
    return r < 0 ? r : end_job(bursts, why);
}

static void add_notes(const struct bursts *bursts)
{
    const struct timeline *timeline = bursts->timeline;
    struct conversion *conversion = bursts->conversion;

    import_omit(conversion, timeline->on_other_devices,
                "kernels, copies and fills on other devices");
    import_omit(conversion, timeline->impossible,
                "kernels, copies and fills with impossible times");
    import_omit(conversion, timeline->names_cut, "ends of long kernel names");
    import_omit(conversion, timeline->names_dropped, "kernel names, since so many differ");
    if (timeline->impossible)
        import_add_note(conversion, "The first with impossible times is at %s.",
                        timeline->first_impossible.text);
    if (bursts->several_devices)
        import_add_note(
            conversion,
            "It used %u devices, and a live replay needs as many, or --set '*:device=0'.",
            bursts->device_index + 1);
    if (timeline->streams_share_queues)
        import_add_note(conversion,
                        "It has more streams than a replay can open, so some share a queue.");
    if (timeline->sizes_guessed)
        import_add_note(conversion,
                        "Copies and fills whose size is guessed from their time: %" PRIu64 ".",
                        timeline->sizes_guessed);
    if (conversion->settings.cost_count)
        import_add_note(conversion, "--cost was not used: the file has its kernels' own times.");
}

static int check_content(const struct timeline *timeline, const char *advice, struct reason *why)
{
    const struct conversion *conversion = timeline->conversion;

    if (timeline->impossible > timeline->labelled)
        return fail(why, -EINVAL, "%s (%" PRIu64 " of %" PRIu64 " have impossible times)",
                    timeline->first_impossible.text, timeline->impossible,
                    timeline->impossible + timeline->labelled);
    if (timeline->labelled == 0 && timeline->on_other_devices)
        return fail(why, -ENODATA, "%s has no GPU work on device %" PRId64, conversion->input.name,
                    conversion->settings.device);
    if (timeline->labelled == 0)
        return fail(why, -ENODATA, "%s has no GPU work: %s", conversion->input.name, advice);
    if (timeline->empty_kernels > timeline->kernels / 2)
        return fail(why, -EINVAL,
                    "%s: its timestamps were rounded away or never taken: %" PRIu64 " of %" PRIu64
                    " kernels take no time",
                    conversion->input.name, timeline->empty_kernels, timeline->kernels);
    return 0;
}

int timeline_write(struct timeline *timeline, const char *advice, struct reason *why)
{
    struct bursts *bursts;
    int r = check_content(timeline, advice, why);

    if (r < 0)
        return r;
    bursts = calloc(1, sizeof(*bursts));
    if (!bursts)
        return fail_no_memory(why);
    bursts->timeline = timeline;
    bursts->conversion = timeline->conversion;
    progress_rename("writing");
    bursts->skew_ns = correct_clocks(timeline);
    bursts->origin_ns =
        MIN(time_after(timeline->first_launch_ns, bursts->skew_ns), timeline->first_start_ns);
    r = list_iterations(bursts, why);
    if (r == 0)
        r = write_streams(bursts, why);
    if (r == 0)
        add_notes(bursts);
    free(bursts->iteration_starts);
    free(bursts);
    return r;
}
