/* Writes the flight recorder's rows as a trace's records. */
#pragma once

#include "client/lab/record/loops.h"
#include "client/lab/trace/writer.h"
#include "proto/recording.h"
#include "proto/wire.h"

struct trace_export {
    struct trace_writer *writer;
    const Gpuarb__Status *status;
    enum loops loops;
    struct map queues; /* by the daemon's ids */
    struct job_cache *cache;
    struct arena arena; /* for the notes in hand */

    int64_t origin_ns; /* the instant of the trace's start: set it before the first job */

    /* The caller may read these. */
    uint64_t jobs, dropped;
    int64_t length_ns;
};

/* Borrows the writer and the status. A zeroed transcript may be freed, too. */
void trace_export_start(struct trace_export *exporter, struct trace_writer *writer,
                        const Gpuarb__Status *status, enum loops loops);
void trace_export_free(struct trace_export *exporter);

int trace_export_add(struct trace_export *exporter, const Gpuarb__Recording *recording,
                     struct reason *why);
