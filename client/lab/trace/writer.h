/*
 * Writes a trace record by record, in memory that does not grow with the number of jobs. Default
 * values are left out, and control characters become '?'. A write error is remembered, and
 * reported by trace_writer_flush() or trace_writer_close().
 */
#pragma once

#include "base/json_writer.h"
#include "client/lab/trace/trace.h"

struct trace_writer {
    FILE *file;
    const char *path;      /* NULL if the caller owns the stream */
    struct trace declared; /* the tenants and runs, under their names in the trace */
    struct map runs;       /* the declared run for the address of each run that a queue has had */

    /* A long recording declares a queue for every client, so only their names are kept. */
    char **queue_names;
    size_t queue_count;
    struct map queue_names_by_hash;

    struct json_writer json;
    int error;
    struct reason why;
};

/* The path "-" is the standard output. The header must have an origin. */
int trace_writer_open(struct trace_writer *writer, const char *path,
                      const struct trace_header *header, struct reason *why);
void trace_writer_start(struct trace_writer *writer, FILE *file, const struct trace_header *header);

int trace_writer_flush(struct trace_writer *writer, struct reason *why);

/* Writes the "end" record, and frees the writer even if it returns an error. */
int trace_writer_close(struct trace_writer *writer, struct reason *why);

/* Frees the writer without the "end" record, so readers see that the trace was cut short. */
void trace_writer_abandon(struct trace_writer *writer);

void trace_write_device(struct trace_writer *writer, const struct trace_device *device);

/* Returns the value for trace_queue.tenant. A name that is already there is not written again. */
size_t trace_write_tenant(struct trace_writer *writer, const struct trace_tenant *tenant);

/* Returns the value for trace_series.queue. A name that is taken gets a suffix: "train#2". */
size_t trace_write_queue(struct trace_writer *writer, const struct trace_queue *queue);

/* Returns the name that the queue has in the trace. After an error it may be wrong or empty. */
const char *trace_writer_queue_name(const struct trace_writer *writer, size_t queue);

/* A count of 0, in the job or in a step, means 1. A block_ns of 0 means the default. */
void trace_write_job(struct trace_writer *writer, const struct trace_series *series);

void trace_write_blocks(struct trace_writer *writer, const struct trace_launch *launch);
void trace_write_dropped(struct trace_writer *writer, uint64_t count);
