/* Writes the run as a gpuarb trace, with a queue for each entry and a job for each iteration. */
#pragma once

#include "client/lab/scenario/message.h"
#include "client/lab/scenario/run_context.h"
#include "client/lab/trace/writer.h"

struct tracer {
    struct trace_writer writer;
    const struct run_context *context;
    int64_t last_job;
};

/* The tracer's state for one entry. Zero-initialise it. */
struct traced_queue {
    size_t queue;
    int64_t last_end_ns;
    uint64_t blocks, blocks_left_out;
};

int tracer_open(struct tracer *tracer, const struct run_context *context, const char *path,
                struct reason *why);
void tracer_declare(struct tracer *tracer, const struct scenario_entry *entry, int pid,
                    struct traced_queue *traced);

/* The iteration's stamps must already hold times from the run's start, and CU numbers. */
int tracer_add(struct tracer *tracer, const struct scenario_entry *entry,
               const struct iteration *iteration, struct traced_queue *traced, struct reason *why);
