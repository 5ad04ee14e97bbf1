/* What every format's reader shares: the user's settings, the trace being written, and the tally.
 */
#pragma once

#include "client/lab/import/input.h"
#include "client/lab/trace/writer.h"

#define NSYS_ADVICE "`nsys stats --report cuda_gpu_trace --format csv`"

enum {
    IMPORT_QUEUES_MAX = 256, /* a live replay connects once for each */
    OMISSIONS_MAX = 32,
    NOTES_MAX = 8,
    COSTS_MAX = 32,
};

#define IMPORT_GAP_NS (50 * USEC)
#define IMPORT_STEP_MAX_NS (24 * 3600 * SEC)

struct cost {
    char name[NAME_MAX_BYTES + 1]; /* empty: for all the rest */
    int64_t ns;
};

struct import_settings {
    struct cost costs[COSTS_MAX];
    size_t cost_count;
    int64_t gap_ns;
    int64_t length_ns; /* jobs released later are left out; 0: none are */
    const char *name;  /* what the queues' names start with, or NULL */
    bool has_device;
    int64_t device;    /* the only one to keep, by the file's number */
    uint64_t max_jobs; /* more are refused */
};

struct totals {
    uint64_t jobs, kernels, kernel_ns, copies, fills;
};

struct omission {
    char what[96];
    uint64_t count;
};

/* Set the settings, and leave the rest zero. */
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

/* detect.c: reads the descriptor, which it takes over, and writes a whole trace or fails. */
int import_convert(struct conversion *conversion, int fd, const char *name, FILE *out,
                   struct reason *why);

/* The readers, from the input's first window. */
int import_read_json(struct conversion *conversion, struct reason *why);
int import_read_csv(struct conversion *conversion, struct reason *why);

/* For the readers. */

void import_omit(struct conversion *conversion, uint64_t count, const char *what);
PRINTF_LIKE(2, 3) void import_add_note(struct conversion *conversion, const char *format, ...);

/* Returns its index. longest_ns, the most work in one of its jobs, decides its timeout. */
size_t import_write_queue(struct conversion *conversion, struct trace_queue queue,
                          int64_t longest_ns);

/* Counts the jobs, and leaves out those that the settings do. */
int import_write_jobs(struct conversion *conversion, struct trace_series series,
                      struct reason *why);

int import_check_jobs(const struct conversion *conversion, double count, struct reason *why);

/* The work of an arrival: one kernel of the cost given for either name, which may be NULL. */
int import_cost_step(struct conversion *conversion, const char *name, const char *alias,
                     struct trace_step *step, struct reason *why);

/* summary.c */
int import_print_text(const struct conversion *conversion, FILE *out, struct reason *why);
void import_print_json(const struct conversion *conversion, FILE *out);
