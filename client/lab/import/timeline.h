/*
 * What a profiler saw on the GPU, added in any order and written as a queue for each stream. A job
 * is a burst: it ends where the stream fell idle until the program launched more.
 */
#pragma once

#include "client/lab/import/conversion.h"
#include "client/lab/import/sorter.h"

enum {
    TIMELINE_DEVICES_MAX = 64,
    KERNEL_NAME_MAX = 255, /* bytes; so that the longest job fits a trace's line */
};

#define NO_TIME INT64_MIN

struct stream_key {
    int64_t device, process, stream;
};

/* One kernel, copy or fill. */
struct activity {
    enum trace_step_kind kind;
    int64_t start_ns, duration_ns;
    int64_t launch_ns; /* when the program asked for it, or NO_TIME */
    int64_t size;      /* a kernel's threads, and otherwise bytes; 0: not known */

    /* From timeline_label(). */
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
    struct sorter iteration_starts;
    int64_t origin_ns;
    uint64_t labelled, kernels, empty_kernels;
    uint64_t names_dropped, names_cut, sizes_guessed, on_other_devices;
};

void timeline_init(struct timeline *timeline, struct conversion *conversion);
void timeline_free(struct timeline *timeline);

/* Of a copy, by its name. Returns false for one within the host. */
bool timeline_copy_kind(struct text_span name, enum trace_step_kind *kind);

void timeline_describe_device(struct timeline *timeline, int64_t id, const char *name, int64_t cus);

/*
 * Gives the activity what it needs from the input's window. name is a kernel's, cut short if over
 * KERNEL_NAME_MAX. Returns 1, or 0 if the settings leave it out.
 */
int timeline_label(struct timeline *timeline, struct activity *activity, struct stream_key key,
                   const char *name, struct reason *why);

int timeline_add(struct timeline *timeline, const struct activity *activity, struct reason *why);

/* The program began an iteration of its loop, which no job spans. */
int timeline_add_iteration(struct timeline *timeline, int64_t start_ns, struct reason *why);

/* bursts.c. The advice is for a file with no GPU work. */
int timeline_write(struct timeline *timeline, const char *advice, struct reason *why);
