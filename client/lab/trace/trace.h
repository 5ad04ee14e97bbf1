/*
 * Traces: queues and their jobs as JSON Lines, described in docs/traces.md. A file that this
 * reader accepts today must be accepted, with the same meaning, by every later one.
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

#define TRACE_BLOCK_NS (25 * USEC) /* unless a step says otherwise */

/* Each is NULL where the file does not say. */
struct trace_header {
    const char *title;
    const char *policy; /* that the receipts came about under */
    const char *origin; /* "record", "replay", "simulation", "import" or "scenario" */
};

struct trace_device {
    uint32_t index;
    uint32_t cus;                      /* 0: not known */
    const char *name, *uuid, *backend; /* or NULL */
};

/* What a job may ask for in its queue's place. Other than priority, 0 is unset. */
struct trace_terms {
    bool has_priority;
    int64_t priority;
    int64_t deadline_ns; /* from each job's release */
    int64_t cus;
    const struct cu_set *cu_mask;
};

struct trace_tenant {
    char name[NAME_MAX_BYTES + 1];
    uint32_t weight, cap; /* 0: not given */
};

struct trace_queue {
    char name[NAME_MAX_BYTES + 1];
    char device[NAME_MAX_BYTES + 1]; /* an index or a UUID; empty: the first */
    size_t tenant;                   /* 0 for the default one, and otherwise 1 + its index */
    struct contract contract;
    const char *client; /* the program that opened it, or NULL */
    uint32_t pid;
    uint64_t job_count;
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
    uint16_t sliceable; /* a bool, as wide as leaves no padding */
    int64_t amount;     /* a kernel's solo nanoseconds on all CUs; otherwise bytes */
    int64_t block_ns;   /* about how long a kernel's blocks run */
    int64_t gap_ns;     /* the job had nothing on the device for this long before it */
    int64_t took_ns;    /* what a copy or a fill was seen to take; 0: not known */
    const char *name;   /* a kernel's, or NULL */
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

/* What became of a job. Its release and deadline are the job's own. */
struct trace_receipt {
    enum trace_outcome outcome;
    int64_t grant_ns, start_ns, end_ns; /* from the trace's start, or TRACE_UNKNOWN */
    int64_t held_ns;                    /* by other queues, before its start and after */
    const char *held_by;                /* the last of them, or NULL; not always in the trace */
    int64_t kernels_ns, transfers_ns;   /* its time in each; both 0: not known */
    const struct cu_set *cus;           /* NULL: all, or not known */
};

/* One job record: count like jobs, the first at release_ns. */
struct trace_series {
    size_t queue;
    int64_t release_ns;
    int64_t every_ns;
    int64_t count;
    struct trace_terms terms;
    const struct trace_step *steps; /* the reader gives equal lists the same address */
    size_t step_count;

    int64_t id; /* 0: none */
    /* Ids of earlier records: job by job where the counts are equal, and otherwise their last. */
    const int64_t *after;
    size_t after_count;
    /* Released think_ns after the end of those jobs or, with none, of its queue's last one. */
    bool closed_loop;
    int64_t think_ns;
    int64_t until_ns; /* the loop ends here, even short of count; 0: never */

    bool leased;                  /* it ran in its client's own context */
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

/* It owns all that its parts point to. All its text is plain, as text_is_plain() has it. */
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
    struct reason cut; /* words for the user if the file was cut short; otherwise empty */
    /* Records of unknown types, and words about the first for the user. */
    size_t unknown_records;
    struct reason first_unknown_record;

    struct map kept, queues_by_name, series_by_id;
};

/* A refusal reads "name:line: cause", and leaves nothing to free. */
int trace_read(struct trace *trace, FILE *file, const char *name, struct reason *why);
int trace_load(struct trace *trace, const char *path, struct reason *why);
void trace_free(struct trace *trace);

/* Prints a warning for each way in which the trace is not whole. */
void trace_warn(const struct trace *trace, const char *name, FILE *out);

/* Each returns NULL if there is none. */
struct trace_tenant *trace_find_tenant(const struct trace *trace, const char *name);
struct trace_queue *trace_find_queue(const struct trace *trace, const char *name);
const struct trace_series *trace_find_series(const struct trace *trace, int64_t id);
const struct trace_device *trace_device_of(const struct trace *trace, size_t queue);

/* Makes a queue's name plain and, if the trace has it already, gives it a suffix: "train#2". */
void trace_make_name_unique(const struct trace *trace, char name[NAME_MAX_BYTES + 1]);

/* Each appends a copy, whose pointers must last as long as the trace. */
int trace_add_device(struct trace *trace, const struct trace_device *device, struct reason *why);
int trace_add_tenant(struct trace *trace, const struct trace_tenant *tenant, struct reason *why);
int trace_add_queue(struct trace *trace, const struct trace_queue *queue, struct reason *why);
int trace_add_series(struct trace *trace, const struct trace_series *series, struct reason *why);
int trace_add_launch(struct trace *trace, const struct trace_launch *launch, struct reason *why);

/* A copy that lasts as long as the trace: one for all equal data. NULL when out of memory. */
const void *trace_keep(struct trace *trace, const void *data, size_t size);

/* By enum trace_outcome less TRACE_OK, and by enum trace_step_kind. Both end with NULL. */
extern const char *const trace_outcome_names[], *const trace_step_keys[];

/* From the trace's start, for the job of this release; 0: none. */
int64_t trace_deadline(const struct trace *trace, const struct trace_series *series,
                       int64_t release_ns);

/* One of its jobs' kernels together, in nanoseconds: a sum that 64 bits may not hold. */
double trace_kernel_time(const struct trace_series *series);

struct trace_job {
    const struct trace_series *series;
    int64_t release_ns;
    int64_t deadline_ns; /* from the trace's start; 0: none */
    uint64_t ordinal;    /* in its series */
};

/*
 * For each queue, its job_count jobs by release, then by the file's order. A job's place there is
 * its number. One free() frees them all; NULL when out of memory.
 */
struct trace_job **trace_list_jobs(const struct trace *trace);
