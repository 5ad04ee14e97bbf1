/*
 * A timeline collects the GPU activity in a profile, in any order, and writes it with one queue per
 * stream. Each job is one burst of activity, which ends where the stream fell idle.
 */
#pragma once

#include "client/lab/import/conversion.h"
#include "client/lab/import/sorter.h"

enum {
    TIMELINE_DEVICES_MAX = 64,
    KERNEL_NAME_MAX = 255, /* in bytes; the longest job must fit in one line of a trace */
};

#define NO_TIME INT64_MIN
#define TIMES_AGREE_NS                                                                             \
    (50 * USEC) /* the times in a healthy profile disagree by a few microseconds */

struct stream_key {
    int64_t device, process, stream;
};

/* One kernel, copy or fill. */
struct activity {
    enum trace_step_kind kind;
    bool start_is_guessed;
    int64_t start_ns, duration_ns;
    int64_t launch_ns; /* when the program launched the activity, or NO_TIME */
    int64_t size;      /* a kernel's threads, or a transfer's bytes; 0 if unknown */

    /* timeline_label() sets these members. */
    const struct profiled_stream *stream;
    const char *name;
    uint64_t order;
};

struct timeline {
    struct conversion *conversion;
    const char *stream_noun; /* what the format calls a stream */

    struct profiled_stream {
        struct stream_key key;
        int64_t longest_ns;
        int64_t first_start_ns, last_start_ns, last_duration_ns;
    } streams[IMPORT_QUEUES_MAX];
    size_t stream_count;
    bool streams_share_queues;

    struct profiled_device {
        int64_t id;
        char name[80];
        uint32_t cus;
    } devices[TIMELINE_DEVICES_MAX];
    size_t device_count;

    struct map names;
    struct sorter activities;
    struct sorter iteration_starts; /* when each loop iteration began; no job spans two */
    int64_t first_launch_ns, first_start_ns;
    int64_t resolution_ns; /* of the file's times, if that is known */

    /* The least and the most time from a launch to its start, which shows if the clocks differ. */
    int64_t least_lag_ns, most_lag_ns;
    bool has_completions, completes_early;

    uint64_t impossible; /* activities whose times cannot be right */
    struct reason first_impossible;
    uint64_t labelled, kernels, empty_kernels;
    uint64_t names_dropped, names_cut, sizes_guessed, on_other_devices;
};

void timeline_init(struct timeline *timeline, struct conversion *conversion);
void timeline_free(struct timeline *timeline);

/* Finds a copy's direction from its name. Returns false for a copy within the host. */
bool timeline_copy_kind(struct text_span name, enum trace_step_kind *kind);

void timeline_describe_device(struct timeline *timeline, int64_t id, const char *name, int64_t cus);

/*
 * Sets the activity's stream, name and order, so that it no longer depends on the input's window. A
 * kernel's name is copied, and cut to KERNEL_NAME_MAX. Returns 1, or 0 if --device excludes the
 * activity or its times are impossible.
 */
int timeline_label(struct timeline *timeline, struct activity *activity, struct stream_key key,
                   const char *name, struct reason *why);

/* Notes when the host saw the activity end. */
void timeline_note_completion(struct timeline *timeline, const struct activity *activity,
                              int64_t complete_ns);

int timeline_add(struct timeline *timeline, const struct activity *activity, struct reason *why);

/* Writes the queues and their jobs. advice ends the error message for a file with no GPU work. */
int timeline_write(struct timeline *timeline, const char *advice, struct reason *why);
