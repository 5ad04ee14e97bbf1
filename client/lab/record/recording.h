/* Reads gpuarbd's flight recorder, and writes its jobs as a trace. */
#pragma once

#include "client/lab/record/trace_export.h"

struct recording_reader {
    int socket;
    int64_t last_ns;
    struct arena arena; /* holds the status */
    const Gpuarb__Status *status;
    struct batch *batches; /* replies that have not been written yet */
    size_t batch_count;

    /* The caller may read these. */
    struct trace_export exporter;
    int64_t kept_ns; /* how far back the recorder reached at first; 0: to the daemon's start */
};

/*
 * Starts reading from last_ns ago, or from now if last_ns is 0. Call recording_close() even if this
 * fails.
 */
int recording_open(struct recording_reader *recording, const char *socket, int64_t last_ns,
                   struct reason *why);
void recording_close(struct recording_reader *recording);

/*
 * The caller starts a writer with this header, and starts the exporter on that writer before the
 * first pull. The caller keeps ownership of the writer.
 */
struct trace_header recording_header(const struct recording_reader *recording);

/* Writes every job that has ended since the last call. */
int recording_pull(struct recording_reader *recording, struct reason *why);

/* Reads the jobs that ended in the last last_ns. On success the caller frees the trace. */
int recording_fetch(const char *socket, int64_t last_ns, struct trace *trace, struct reason *why);
