/*
 * Traces: queues and their jobs as JSON Lines, described in docs/reference/traces.md. A file that
 * this reader accepts today must be accepted, with the same meaning, by every later one.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/map.h"
#include "base/reason.h"
#include "core/contract.h"
#include "proto/limits.h"

enum {
    TRACE_VERSION = 1,
    TRACE_LINE_MAX = 16 << 20,
};

/* A name is cut to this length before it gets a suffix such as "#2". */
#define TRACE_STEM_MAX (NAME_MAX_BYTES - sizeof("#4294967295"))

#define TRACE_BLOCK_NS (25 * USEC) /* the default for a step's block_ns */

/* A member is NULL if the file does not give it. */
struct trace_header {
    const char *title;
    const char *policy; /* the policy under which the receipts were produced */
    const char *origin; /* "record", "replay", "simulation", "import" or "scenario" */
    bool preemption;    /* whether lower contexts had short time slices meanwhile */
};

struct trace_device {
    uint32_t index;
    uint32_t cus;                      /* 0: not known */
    const char *name, *uuid, *backend; /* or NULL */
};

/* The terms that a job may have instead of its queue's. Except for the priority, 0 means unset. */
struct trace_terms {
    bool has_priority;
    int64_t priority;
    int64_t deadline_ns; /* from each job's release */
    int64_t cus;
    const struct cu_set *cu_mask;
};

struct trace_tenant {
    char name[NAME_MAX_BYTES + 1];
    uint32_t weight, cap, min; /* 0: not given */

    /* See struct tenant_standing. Tenants that name the same user share that user's weight. */
    bool has_own_priorities;
    int32_t priority;
    char user[NAME_MAX_BYTES + 1];
    uint32_t user_weight;
};

/* Queues with the same run, tenant and device have that run's cap, weight and budget between them.
 */
struct trace_run {
    char name[NAME_MAX_BYTES + 1];
    struct contract contract; /* the shared terms, and the period and the deadline of a budget */
};

struct trace_queue {
    char name[NAME_MAX_BYTES + 1];
    char device[NAME_MAX_BYTES + 1]; /* an index or a UUID; empty: the first */
    size_t tenant;                   /* 0: the default tenant; otherwise 1 + an index in tenants */
    struct contract contract;
    struct trace_run *run; /* or NULL */
    /*
     * The queue has no shared terms of its own. Its contract shows the run's, and to change them
     * there is to change the run's, as with a gate's queue in the daemon.
     */
    bool stands_for_run;

    /* The queues that name one class share that class's minimum on each device. */
    char class_name[NAME_MAX_BYTES + 1];
    uint32_t class_min;
    struct trace_run *class_run; /* has the cap and the budget of its class; or NULL */

    const char *client; /* the program that opened the queue, or NULL */
    uint32_t pid;
    uint64_t job_count;
    uint64_t daemon_id; /* only after recording_fetch(), and never in a file */
};

enum trace_step_kind {
    TRACE_KERNEL,
    TRACE_UPLOAD,
    TRACE_DOWNLOAD,
    TRACE_COPY,
    TRACE_FILL,
    TRACE_STEP_KINDS,
};

struct trace_step {
    enum trace_step_kind kind;
    uint16_t count;
    uint16_t sliceable; /* a bool, widened so that the struct has no padding */
    int64_t amount;     /* for a kernel, nanoseconds when alone on all CUs; otherwise bytes */
    int64_t block_ns;   /* about how long a kernel's blocks run */
    int64_t gap_ns;     /* how long the job had nothing on the device before this step */
    int64_t took_ns;    /* the measured time of a copy or a fill; 0: not known */
    const char *name;   /* a kernel's name, or NULL */
};

/* Numbered like enum gpuarb_outcome. */
enum trace_outcome {
    TRACE_NO_RECEIPT,
    TRACE_OK,
    TRACE_LATE,
    TRACE_SKIPPED,
    TRACE_CANCELLED,
    TRACE_FAILED,
};

#define TRACE_UNKNOWN INT64_C(-1)

/* A job's outcome and times. Its release and deadline are in its trace_series. */
struct trace_receipt {
    enum trace_outcome outcome;
    int64_t grant_ns, start_ns, end_ns; /* from the trace's start, or TRACE_UNKNOWN */
    int64_t held_ns;                    /* how long other queues held the job, in total */
    const char *held_by;                /* the last such queue, or NULL; the trace may lack it */
    int64_t kernels_ns, transfers_ns;   /* time in each kind of step; both 0: not known */
    const struct cu_set *cus;           /* NULL: all, or not known */
};

/* One job record, which stands for `count` identical jobs. The first is released at release_ns. */
struct trace_series {
    size_t queue;
    int64_t release_ns;
    int64_t every_ns;
    int64_t count;
    struct trace_terms terms;
    const struct trace_step *steps; /* the reader gives equal lists the same address */
    size_t step_count;

    int64_t id;        /* 0: none */
    const char *label; /* the client's own name for the job, or NULL */
    /*
     * The ids of earlier records that these jobs wait for. If both records have the same count, the
     * Nth job waits for the Nth. Otherwise every job waits for the earlier record's last job.
     */
    const int64_t *after;
    size_t after_count;
    /*
     * In a closed loop, a job is released think_ns after the jobs in `after` end. If `after` is
     * empty, the time counts from the end of the queue's previous job.
     */
    bool closed_loop;
    int64_t think_ns;
    int64_t until_ns; /* the loop ends at this time, even before `count` jobs; 0: never */

    bool leased;                  /* the job ran in its client's own context */
    struct trace_receipt receipt; /* only where count is 1 */
};

struct trace_block {
    int64_t start_ns, end_ns;
    uint32_t cu;
};

/* The blocks of one kernel, or some of them. */
struct trace_launch {
    size_t queue;
    int64_t job;        /* an id, or 0 */
    const char *kernel; /* or NULL */
    uint32_t threads;   /* in a block; 0: not known */
    const struct trace_block *blocks;
    size_t block_count;
};

/* A trace owns everything that its members point to. All its text passes text_is_plain(). */
struct trace {
    struct trace_header header;
    struct trace_device *devices;
    size_t device_count;
    struct trace_tenant *tenants;
    size_t tenant_count;
    struct trace_queue *queues;
    size_t queue_count;
    struct trace_series *series; /* in the file's order */
    size_t series_count;
    uint64_t job_count;
    struct trace_launch *launches;
    size_t launch_count;

    uint64_t dropped;  /* jobs that the recorder lost */
    struct reason cut; /* a warning if the file was cut short; otherwise empty */
    /* How many records had an unknown type, and a warning about the first. */
    size_t unknown_records;
    struct reason first_unknown_record;

    struct map kept, runs_by_name, tenants_by_name, queues_by_name, series_by_id;
};

/* An error reads "name:line: cause", and leaves nothing to free. */
int trace_read(struct trace *trace, FILE *file, const char *name, struct reason *why);
int trace_load(struct trace *trace, const char *path, struct reason *why);
void trace_free(struct trace *trace);

/* Warns if the file was cut short, had records of unknown types, or lacks dropped jobs. */
void trace_warn(const struct trace *trace, const char *name, FILE *out);

/* Returns the value for trace_queue.tenant, or 0 if the trace has no such tenant. */
size_t trace_find_tenant(const struct trace *trace, const char *name);

/* These return NULL if the trace has no such item. */
struct trace_queue *trace_find_queue(const struct trace *trace, const char *name);
const struct trace_series *trace_find_series(const struct trace *trace, int64_t id);
const struct trace_device *trace_device_of(const struct trace *trace, size_t queue);

typedef bool name_test(const void *names, const char *name);

/* Makes a queue's name plain text, and adds a suffix if the name is taken: "train#2". */
void trace_make_name_unique(char name[NAME_MAX_BYTES + 1], name_test *is_taken, const void *names);

/* Returns NULL if the trace has no such run. */
struct trace_run *trace_find_run(const struct trace *trace, const char *name);

/* Takes only the terms that a run has from the contract. *run lasts as long as the trace. */
int trace_add_run(struct trace *trace, const char *name, const struct contract *contract,
                  struct trace_run **run, struct reason *why);

/* Returns the terms of a run, given the contract of a queue that stands for the run. */
struct contract trace_run_terms(const struct contract *contract);

/* Puts a queue, whose contract holds only its own terms, in a run. */
void trace_join_run(struct trace_queue *queue, struct trace_run *run);

/* Call this after changing a queue's contract. It updates the others that stand for the same run.
 */
void trace_spread_run_terms(struct trace *trace, size_t queue);

/* These append a shallow copy. Whatever the item points to must last as long as the trace. */
int trace_add_device(struct trace *trace, const struct trace_device *device, struct reason *why);
int trace_add_tenant(struct trace *trace, const struct trace_tenant *tenant, struct reason *why);
int trace_add_queue(struct trace *trace, const struct trace_queue *queue, struct reason *why);
int trace_add_series(struct trace *trace, const struct trace_series *series, struct reason *why);

/*
 * Returns a copy of the data that lasts as long as the trace, or NULL when out of memory. Equal
 * data is stored once, and so gets the same address.
 */
const void *trace_keep(struct trace *trace, const void *data, size_t size);

/* Indexed by (outcome - TRACE_OK), and by enum trace_step_kind. Both lists end with NULL. */
extern const char *const trace_outcome_names[], *const trace_step_keys[];

/* Returns the deadline, from the trace's start, of the job with this release; 0 if it has none. */
int64_t trace_deadline(const struct trace *trace, const struct trace_series *series,
                       int64_t release_ns);

/* Returns the total kernel time of one job, in nanoseconds. The sum may not fit in 64 bits. */
double trace_kernel_time(const struct trace_series *series);

struct trace_job {
    const struct trace_series *series;
    int64_t release_ns;
    int64_t deadline_ns; /* from the trace's start; 0: none */
    uint64_t ordinal;    /* the job's index in its series */
};

/*
 * Returns an array for each queue, with the queue's job_count jobs sorted by release and then by
 * their order in the file. A job's index there is its number. One free() frees all the arrays.
 * Returns NULL when out of memory.
 */
struct trace_job **trace_list_jobs(const struct trace *trace);
