/*
 * Writes a trace as it comes, in memory that does not grow with the jobs. Defaults are left out,
 * and text is made plain. Errors wait for trace_writer_flush() or trace_writer_close().
 */
#pragma once

#include "proto/trace.h"

struct trace_writer {
    FILE *file;
    const char *path;      /* NULL for a stream of the caller's */
    struct trace declared; /* the tenants and queues, under the names that they got */
    bool after_value;
    int error;
    struct reason why;
};

/* The path "-" is the standard output. The header must have an origin. */
int trace_writer_open(struct trace_writer *writer, const char *path,
                      const struct trace_header *header, struct reason *why);
void trace_writer_start(struct trace_writer *writer, FILE *file, const struct trace_header *header);

int trace_writer_flush(struct trace_writer *writer, struct reason *why);

/* Marks the trace as whole, and frees the writer whatever comes back. */
int trace_writer_close(struct trace_writer *writer, struct reason *why);

/* Frees the writer, and leaves the trace as one that was cut short. */
void trace_writer_abandon(struct trace_writer *writer);

void trace_write_device(struct trace_writer *writer, const struct trace_device *device);

/* Returns the value for trace_queue.tenant. A name that is already there is not written again. */
size_t trace_write_tenant(struct trace_writer *writer, const struct trace_tenant *tenant);

/* Returns the value for trace_series.queue. A name that is taken gets a suffix: "train#2". */
size_t trace_write_queue(struct trace_writer *writer, const struct trace_queue *queue);

/* A count of 0 is taken as 1, and so is a step's; a block_ns of 0 as the default. */
void trace_write_job(struct trace_writer *writer, const struct trace_series *series);

void trace_write_blocks(struct trace_writer *writer, const struct trace_launch *launch);
void trace_write_dropped(struct trace_writer *writer, uint64_t count);
