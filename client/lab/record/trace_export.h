/* Converts the rows of the flight recorder to the records of a trace. */
#pragma once

#include "base/list.h"
#include "client/lab/record/loops.h"
#include "client/lab/trace/writer.h"
#include "proto/recording.h"
#include "proto/wire.h"

struct trace_export {
    struct trace_writer *writer;
    const Gpuarb__Status *status;
    enum loops loops;
    struct map queues;                /* maps the daemon's queue id to a struct known_queue */
    struct map runs;                  /* by a hash of the daemon's id and the terms */
    struct declaration *declarations; /* by the queues' indices in the trace */
    size_t declaration_count;
    struct list active; /* the queues that have a struct loop, by their latest job */
    size_t active_count;
    struct job_cache *cache;
    struct arena arena; /* holds the notes of the reply that is being converted */
    struct decoded_note *notes;
    size_t note_count;

    int64_t origin_ns; /* the trace's time 0; the caller sets it before the first job */

    /* The caller may read these. */
    uint64_t jobs, dropped;
    int64_t length_ns;
};

/* Borrows the writer and the status. A zeroed struct may be freed without being started. */
void trace_export_start(struct trace_export *exporter, struct trace_writer *writer,
                        const Gpuarb__Status *status, enum loops loops);
void trace_export_free(struct trace_export *exporter);

/* Sets the daemon_id of each queue, in the trace that was written. */
void trace_export_identify(const struct trace_export *exporter, struct trace *trace);

int trace_export_add(struct trace_export *exporter, const Gpuarb__Recording *recording,
                     struct reason *why);
