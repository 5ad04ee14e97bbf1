#include "client/lab/record/recording.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/array.h"
#include "client/ctl/status.h"
#include "client/status/query.h"

/* A reply from the daemon that has not been written to the trace yet. */
struct batch {
    struct arena arena;
    const Gpuarb__Recording *message;
};

static int ask(struct recording_reader *recording, const Gpuarb__Recording **message,
               struct reason *why)
{
    Gpuarb__ReadRecord request = GPUARB__READ_RECORD__INIT;
    struct batch batch = { 0 };
    int r;

    request.last_ns = recording->last_ns;
    request.pending = !recording->last_ns && !recording->exporter.origin_ns;
    r = query_recording(recording->socket, &request, &batch.arena, &batch.message, why);
    if (r == 0 && batch.message->columns < COLUMNS)
        r = fail(why, -EPROTO, "gpuarbd's recording lacks columns");
    if (r == 0)
        r = array_append((void *)&recording->batches, &recording->batch_count, &batch,
                         sizeof(batch), why);
    if (r < 0)
        arena_free(&batch.arena);
    *message = batch.message;
    return r;
}

static void discard_batches(struct recording_reader *recording)
{
    while (recording->batch_count > 0)
        arena_free(&recording->batches[--recording->batch_count].arena);
}

int recording_open(struct recording_reader *recording, const char *socket, int64_t last_ns,
                   struct reason *why)
{
    const Gpuarb__Recording *first = NULL;
    int r;

    *recording = (struct recording_reader){ .socket = -1, .last_ns = last_ns };
    r = query_status(socket, &recording->arena, &recording->status, why);
    if (r < 0)
        return r;
    recording->socket = query_connect(socket, why);
    r = recording->socket < 0 ? recording->socket : ask(recording, &first, why);
    if (r == 0)
        recording->kept_ns = first->kept_ns;
    return r;
}

void recording_close(struct recording_reader *recording)
{
    discard_batches(recording);
    free(recording->batches);
    trace_export_free(&recording->exporter);
    arena_free(&recording->arena);
    if (recording->socket >= 0)
        close(recording->socket);
}

struct trace_header recording_header(const struct recording_reader *recording)
{
    return (struct trace_header){ .policy = recording->status->policy,
                                  .origin = "record",
                                  .preemption = status_preempts(recording->status) };
}

/*
 * Returns the earliest release in the batches, or 0 if there is none. Jobs arrive in the order in
 * which they ended, so all of them must be searched.
 */
static int64_t earliest_release(const struct recording_reader *recording)
{
    int64_t earliest_ns = NEVER;

    for (size_t i = 0; i < recording->batch_count; i++) {
        const Gpuarb__Recording *message = recording->batches[i].message;

        for (size_t at = COLUMN(RELEASE_NS); at < message->n_jobs; at += message->columns)
            earliest_ns = MIN(earliest_ns, message->jobs[at]);
        if (message->pending_since_ns)
            earliest_ns = MIN(earliest_ns, message->pending_since_ns);
    }
    return earliest_ns == NEVER ? 0 : earliest_ns;
}

int recording_pull(struct recording_reader *recording, struct reason *why)
{
    struct trace_export *exporter = &recording->exporter;
    const Gpuarb__Recording *message = NULL;
    int r = ask(recording, &message, why), wrote = 0;

    /* Fetch everything before writing, because the recorder overwrites jobs that are unread. */
    for (uint64_t goal = r == 0 ? message->recorded : 0; r == 0 && message->read < goal;)
        r = ask(recording, &message, why);
    if (!exporter->origin_ns)
        exporter->origin_ns = earliest_release(recording);
    for (size_t i = 0; wrote == 0 && i < recording->batch_count; i++)
        wrote = trace_export_add(exporter, recording->batches[i].message, why);
    discard_batches(recording);
    return wrote < 0 ? wrote : r;
}

static int copy_through(struct recording_reader *recording, FILE *file, struct trace *trace,
                        struct reason *why)
{
    const struct trace_header header = recording_header(recording);
    struct trace_writer writer;
    int r;

    trace_writer_start(&writer, file, &header);
    trace_export_start(&recording->exporter, &writer, recording->status, LOOPS_AUTO);
    r = recording_pull(recording, why);
    if (r < 0) {
        trace_writer_abandon(&writer);
        return r;
    }
    r = trace_writer_close(&writer, why);
    if (r == 0 && fseek(file, 0, SEEK_SET) < 0)
        r = fail_errno(why, "cannot read the recording back");
    if (r == 0)
        r = trace_read(trace, file, "the flight recorder", why);
    if (r == 0)
        trace_export_identify(&recording->exporter, trace);
    return r;
}

int recording_fetch(const char *socket, int64_t last_ns, struct trace *trace, struct reason *why)
{
    struct recording_reader recording;
    int r = recording_open(&recording, socket, MAX(last_ns, 1), why);
    int fd = r < 0 ? -1 : memfd_create("recording", MFD_CLOEXEC);
    FILE *file = fd < 0 ? NULL : fdopen(fd, "w+");

    if (r == 0)
        r = file ? copy_through(&recording, file, trace, why)
                 : fail_errno(why, "cannot make room for the recording");
    if (file)
        fclose(file);
    else if (fd >= 0)
        close(fd);
    recording_close(&recording);
    return r;
}
