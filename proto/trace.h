/*
 * Traces: queues and their jobs as JSON Lines, described in docs/traces.md. A file that this
 * reader accepts today must be accepted, with the same meaning, by every later one.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/reason.h"
#include "core/contract.h"
#include "proto/limits.h"

enum {
    TRACE_VERSION = 1,
    TRACE_LINE_MAX = 16 << 20,
};

#define TRACE_BLOCK_NS (25 * USEC) /* unless a step says otherwise */

/* What a job may ask for in its queue's place. Other than priority, 0 is unset. */
struct trace_terms {
    bool has_priority;
    int64_t priority;
    int64_t deadline_ns; /* from each job's release */
    int64_t cus;
    struct cu_set cu_mask;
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
    bool busy_poll;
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
};

/* One job record: count like jobs, the first at release_ns. */
struct trace_series {
    size_t queue;
    int64_t release_ns;
    int64_t every_ns;
    int64_t count;
    struct trace_terms terms;
    struct trace_step *steps;
    size_t step_count;
};

struct trace {
    struct trace_tenant *tenants;
    size_t tenant_count;
    struct trace_queue *queues;
    size_t queue_count;
    struct trace_series *series; /* in the file's order */
    size_t series_count;
    uint64_t job_count;

    /* Records of unknown types, and words about the first for the user. */
    size_t passed_over;
    struct reason first_passed_over;
};

/* A refusal reads "name:line: cause", and leaves nothing to free. */
int trace_read(struct trace *trace, FILE *file, const char *name, struct reason *why);
int trace_load(struct trace *trace, const char *path, struct reason *why);
void trace_free(struct trace *trace);

struct trace_job {
    const struct trace_series *series;
    int64_t release_ns;
    int64_t deadline_ns; /* from the trace's start; 0: none */
};

/*
 * A queue's job_count jobs by release, then by the file's order. A job's place here is its number.
 * The caller frees the array; NULL when out of memory.
 */
struct trace_job *trace_list_jobs(const struct trace *trace, size_t queue);
