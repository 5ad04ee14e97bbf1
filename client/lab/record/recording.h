/* Reads gpuarbd's flight recorder, and writes what it holds as a trace. */
#pragma once

#include "client/lab/record/trace_export.h"

struct recording_reader {
    int socket;
    int64_t last_ns;
    struct arena arena; /* holds the status */
    const Gpuarb__Status *status;
    struct batch *waiting, **last_waiting;

    /* The caller may read these. */
    struct trace_export exporter;
    int64_t kept_ns; /* how far back the recorder reached at first; 0: to the daemon's start */
};

/* Begins last_ns ago, or with 0 now. Close the recording whatever comes back. */
int recording_open(struct recording_reader *recording, const char *socket, int64_t last_ns,
                   struct reason *why);
void recording_close(struct recording_reader *recording);

/* For the writer, which stays the caller's and must be given before the first pull. */
struct trace_header recording_header(const struct recording_reader *recording);
void recording_write_to(struct recording_reader *recording, struct trace_writer *writer,
                        enum loops loops);

/* Writes every job that has ended since the last call. */
int recording_pull(struct recording_reader *recording, struct reason *why);

/* The jobs that ended in the last while, if any. On success the caller frees the trace. */
int recording_fetch(const char *socket, int64_t last_ns, struct trace *trace, struct reason *why);
