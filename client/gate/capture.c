#include "client/gate/capture.h"

#include <stdlib.h>

struct stream_capture {
    struct list link;
    struct gpu_stream stream;
};

/* Without memory for its entry, a capture counts as open for good, which is slow but safe. */
void capture_begin(const struct gpu_stream *stream)
{
    struct stream_capture *capture = malloc(sizeof(*capture));

    gate.capture_count++;
    if (!capture)
        return;
    capture->stream = *stream;
    list_append(&gate.captures, &capture->link);
}

static void capture_free(struct stream_capture *capture)
{
    gate.capture_count--;
    list_remove(&capture->link);
    free(capture);
}

/* The newest entry goes, because a second attempt to begin the same capture adds one and fails. */
void capture_end(const struct gpu_stream *stream)
{
    struct stream_capture *newest = NULL;

    list_for_each (capture, &gate.captures, struct stream_capture, link)
        if (capture->stream.runtime == stream->runtime &&
            capture->stream.handle == stream->handle && capture->stream.thread == stream->thread)
            newest = capture;
    if (newest)
        capture_free(newest);
}

void captures_drop(const struct gpu_runtime *runtime, const void *context)
{
    list_for_each_safe (capture, &gate.captures, struct stream_capture, link)
        if (capture->stream.runtime == runtime && capture->stream.context == context)
            capture_free(capture);
}

void capture_begin_joining(void)
{
    gate.joining_captures++;
}

void capture_end_joining(void)
{
    gate.joining_captures--;
}

/*
 * HIP invalidates a capture even at the query of an event that its stream recorded beforehand. Only
 * its own thread can ask whether a per-thread stream is capturing.
 */
static bool may_be_capturing(const struct gpu_stream *stream)
{
    return gpu_stream_is_anothers(stream) || stream->runtime->is_capturing(stream);
}

unsigned capture_query(const struct gpu_stream *stream, bool destroyed, void *event)
{
    const struct gpu_runtime *runtime = stream->runtime;
    unsigned mode, result;

    if (gate.joining_captures)
        return RESULT_NOT_READY;
    if (!destroyed && may_be_capturing(stream))
        return RESULT_CAPTURE_UNSUPPORTED;
    mode = runtime->exchange_capture_mode(CAPTURE_MODE_RELAXED);
    result = runtime->query(stream, event);
    runtime->exchange_capture_mode(mode);
    return result;
}
