#include "client/lab/import/timeline.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

#include "base/hash.h"
#include "base/units.h"

enum {
    NAMES_MAX = 200000,
    /* The remaining queues are reserved, so that a device that appears late still gets one. */
    OWN_QUEUE_STREAMS = IMPORT_QUEUES_MAX - TIMELINE_DEVICES_MAX,
};

static int compare_keys(const struct stream_key *a, const struct stream_key *b)
{
    if (a->device != b->device)
        return COMPARE(a->device, b->device);
    return a->process != b->process ? COMPARE(a->process, b->process)
                                    : COMPARE(a->stream, b->stream);
}

static int compare_activities(const void *first, const void *second)
{
    const struct activity *a = first, *b = second;

    if (a->stream != b->stream)
        return compare_keys(&a->stream->key, &b->stream->key);
    return a->start_ns != b->start_ns ? COMPARE(a->start_ns, b->start_ns)
                                      : COMPARE(a->order, b->order);
}

void timeline_init(struct timeline *timeline, struct conversion *conversion)
{
    *timeline = (struct timeline){
        .conversion = conversion,
        .stream_noun = "stream",
        .activities = SORTER_OF(struct activity, compare_activities),
        .iteration_starts = SORTER_OF(int64_t, compare_times),
        .first_launch_ns = INT64_MAX,
        .first_start_ns = INT64_MAX,
        .least_lag_ns = INT64_MAX,
        .most_lag_ns = INT64_MIN,
    };
}

void timeline_free(struct timeline *timeline)
{
    size_t cursor = 0;

    for (char *name; (name = map_next(&timeline->names, &cursor));)
        free(name);
    map_clear(&timeline->names);
    sorter_free(&timeline->activities);
    sorter_free(&timeline->iteration_starts);
}

/* Recognises names such as "Memcpy HtoD", "CopyHostToDevice" and "memcpy Host-to-Device". */
bool timeline_copy_kind(struct text_span name, enum trace_step_kind *kind)
{
    struct span_text words = span_text(name);
    char *to = words.text;
    bool from_host, to_host;

    for (const char *from = words.text; *from; from++)
        if (isalpha((unsigned char)*from))
            *to++ = (char)tolower((unsigned char)*from);
    *to = '\0';
    from_host = strstr(words.text, "hto") || strstr(words.text, "hostto");
    to_host = strstr(words.text, "toh");
    if (from_host)
        *kind = TRACE_UPLOAD;
    else
        *kind = to_host ? TRACE_DOWNLOAD : TRACE_COPY;
    return !(from_host && to_host);
}

void timeline_describe_device(struct timeline *timeline, int64_t id, const char *name, int64_t cus)
{
    struct profiled_device *device = timeline->devices;

    while (device < timeline->devices + timeline->device_count && device->id != id)
        device++;
    if (device != timeline->devices + timeline->device_count ||
        timeline->device_count == TIMELINE_DEVICES_MAX)
        return;
    timeline->device_count++;
    device->id = id;
    device->cus = cus > 0 && cus <= CU_MAX ? (uint32_t)cus : 0;
    snprintf(device->name, sizeof(device->name), "%s", name);
}

/*
 * Finds or adds a stream. Once there are OWN_QUEUE_STREAMS, a new stream shares the queue of
 * another stream on its device. Returns NULL if there is no room.
 */
static struct profiled_stream *find_stream(struct timeline *timeline, const struct stream_key *key)
{
    struct profiled_stream *same_device[IMPORT_QUEUES_MAX], *stream;
    size_t count = 0;

    for (size_t i = 0; i < timeline->stream_count; i++) {
        stream = &timeline->streams[i];
        if (compare_keys(&stream->key, key) == 0)
            return stream;
        if (stream->key.device == key->device)
            same_device[count++] = stream;
    }
    if (timeline->stream_count >= OWN_QUEUE_STREAMS && count > 0) {
        timeline->streams_share_queues = true;
        return same_device[hash_mix((uint64_t)key->process, (uint64_t)key->stream) % count];
    }
    if (timeline->stream_count == IMPORT_QUEUES_MAX)
        return NULL;
    stream = &timeline->streams[timeline->stream_count++];
    *stream =
        (struct profiled_stream){ *key, .first_start_ns = INT64_MAX, .last_start_ns = INT64_MIN };
    return stream;
}

static int keep_name(struct timeline *timeline, const char *name, const char **kept,
                     struct reason *why)
{
    size_t length = strnlen(name, KERNEL_NAME_MAX + 1);
    uint64_t key;
    char *copy;

    if (length > KERNEL_NAME_MAX) {
        length = KERNEL_NAME_MAX;
        timeline->names_cut++;
    }
    for (key = hash_bytes(0, name, length); (*kept = map_get(&timeline->names, key)); key++)
        if (strncmp(*kept, name, length) == 0 && !(*kept)[length])
            return 0;
    if (timeline->names.count == NAMES_MAX) {
        timeline->names_dropped++;
        return 0;
    }
    copy = strndup(name, length);
    if (!copy || map_put(&timeline->names, key, copy) < 0) {
        free(copy);
        return fail_no_memory(why);
    }
    *kept = copy;
    return 0;
}

static void omit_impossible(struct timeline *timeline, const struct activity *activity)
{
    const struct input *input = &timeline->conversion->input;
    struct reason *first = &timeline->first_impossible;

    if (timeline->impossible++ > 0)
        return;
    reason_set(first, "it ends before it starts");
    if (activity->duration_ns > 0)
        reason_set(first, "it lasts %s, so one of its timestamps is wrong",
                   format_duration(activity->duration_ns).text);
    input_locate(input, input->at, first);
}

static void measure_stream(struct profiled_stream *stream, const struct activity *activity)
{
    stream->longest_ns = MAX(stream->longest_ns, activity->duration_ns);
    stream->first_start_ns = MIN(stream->first_start_ns, activity->start_ns);
    if (activity->start_ns >= stream->last_start_ns) {
        stream->last_start_ns = activity->start_ns;
        stream->last_duration_ns = activity->duration_ns;
    }
}

int timeline_label(struct timeline *timeline, struct activity *activity, struct stream_key key,
                   const char *name, struct reason *why)
{
    const struct import_settings *settings = &timeline->conversion->settings;
    struct profiled_stream *stream;

    if (settings->has_device && key.device != settings->device) {
        timeline->on_other_devices++;
        return 0;
    }
    if (activity->duration_ns < 0 || activity->duration_ns > IMPORT_STEP_MAX_NS) {
        omit_impossible(timeline, activity);
        return 0;
    }
    stream = find_stream(timeline, &key);
    if (!stream)
        return fail(why, -E2BIG, "there are too many devices: choose one with --device");
    measure_stream(stream, activity);
    activity->stream = stream;
    activity->order = timeline->labelled++;
    if (activity->kind == TRACE_KERNEL && keep_name(timeline, name, &activity->name, why) < 0)
        return -ENOMEM;
    return 1;
}

void timeline_note_completion(struct timeline *timeline, const struct activity *activity,
                              int64_t complete_ns)
{
    timeline->has_completions = true;
    timeline->completes_early |= activity->start_ns - complete_ns > TIMES_AGREE_NS;
}

int timeline_add(struct timeline *timeline, const struct activity *activity, struct reason *why)
{
    struct activity kept = *activity;

    if (kept.kind == TRACE_KERNEL) {
        timeline->kernels++;
        timeline->empty_kernels += kept.duration_ns == 0;
    }
    if (kept.start_ns == 0 && kept.duration_ns == 0) {
        import_omit(timeline->conversion, 1, "kernels, copies and fills that were never timed");
        return 0;
    }
    if (kept.launch_ns != NO_TIME && !kept.start_is_guessed) {
        timeline->least_lag_ns = MIN(timeline->least_lag_ns, kept.start_ns - kept.launch_ns);
        timeline->most_lag_ns = MAX(timeline->most_lag_ns, kept.start_ns - kept.launch_ns);
    }
    /* The host's clock and the device's can disagree. */
    if (kept.launch_ns == NO_TIME || kept.launch_ns > kept.start_ns)
        kept.launch_ns = kept.start_ns;
    timeline->first_launch_ns = MIN(timeline->first_launch_ns, kept.launch_ns);
    timeline->first_start_ns = MIN(timeline->first_start_ns, kept.start_ns);
    return sorter_add(&timeline->activities, &kept, why);
}
