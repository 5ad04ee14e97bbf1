/*
 * The state that the readers of all formats share: the user's settings, the trace that is being
 * written, and the totals for the summary.
 */
#pragma once

#include "client/lab/import/input.h"
#include "client/lab/trace/writer.h"

#define NSYS_ADVICE "`nsys stats --report cuda_gpu_trace --format csv`"

enum {
    IMPORT_QUEUES_MAX = 256, /* a live replay opens a connection for each queue */
    OMISSIONS_MAX = 32,
    NOTES_MAX = 8,
    COSTS_MAX = 32,
};

#define IMPORT_GAP_NS (50 * USEC)
#define IMPORT_STEP_MAX_NS (24 * 3600 * SEC)

struct cost {
    char name[NAME_MAX_BYTES + 1]; /* a task or a model; empty for the default cost */
    int64_t ns;
};

struct import_settings {
    struct cost costs[COSTS_MAX];
    size_t cost_count;
    int64_t gap_ns;
    int64_t length_ns; /* jobs released later are left out; 0: no limit */
    const char *name;  /* a prefix for the queues' names, or NULL */
    bool has_device;
    int64_t device;    /* with has_device, the only device to keep, by its id in the file */
    uint64_t max_jobs; /* a file with more jobs is refused */
};

struct totals {
    uint64_t jobs, kernels, kernel_ns, copies, fills;
};

struct omission {
    char what[96];
    uint64_t count;
};

/* The caller fills in settings, and leaves the rest zero. */
struct conversion {
    struct import_settings settings;
    struct input input;
    struct trace_writer writer;

    const char *format, *format_title;
    struct imported_queue {
        char name[NAME_MAX_BYTES + 1];
        struct totals totals;
    } queues[IMPORT_QUEUES_MAX];
    size_t queue_count;
    struct totals totals;
    int64_t span_ns;
    struct omission omissions[OMISSIONS_MAX];
    size_t omission_count;
    struct reason notes[NOTES_MAX];
    size_t note_count;
};

/*
 * Detects the format of the file at fd, and writes a whole trace to out or fails. Closes fd. name
 * is the file's name in messages.
 */
int import_convert(struct conversion *conversion, int fd, const char *name, FILE *out,
                   struct reason *why);

/* The readers of the two families of formats. The input must be open. */
int import_read_json(struct conversion *conversion, struct reason *why);
int import_read_csv(struct conversion *conversion, struct reason *why);

/* Functions for the readers */

/* Counts things that the trace leaves out, for the summary. */
void import_omit(struct conversion *conversion, uint64_t count, const char *what);
PRINTF_LIKE(2, 3) void import_add_note(struct conversion *conversion, const char *format, ...);

/*
 * Declares a queue, and returns its index. longest_ns is the duration of the queue's longest step,
 * and decides the queue's timeout.
 */
size_t import_write_queue(struct conversion *conversion, struct trace_queue queue,
                          int64_t longest_ns);

/* Writes a series of jobs and adds it to the totals, unless --for excludes it. */
int import_write_jobs(struct conversion *conversion, struct trace_series series,
                      struct reason *why);

/* Fails if count more jobs would exceed max_jobs. */
int import_check_jobs(const struct conversion *conversion, double count, struct reason *why);

/*
 * Makes the step of a job that the file gives only as an arrival: one kernel whose duration is the
 * --cost for name, or else for alias, or else the default. Either name may be NULL.
 */
int import_cost_step(struct conversion *conversion, const char *name, const char *alias,
                     struct trace_step *step, struct reason *why);

/* These functions print the summary of a finished import. */
int import_print_text(const struct conversion *conversion, FILE *out, struct reason *why);
void import_print_json(const struct conversion *conversion, FILE *out);
