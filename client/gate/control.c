#include "client/gate/control.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/timeslice.h"
#include "client/gate/connection.h"
#include "client/gate/rejoin.h"

/* Field numbers in gpuarb.proto. */
enum {
    REQUEST_REPORT_CONTEXT = 23,
    REPORT_DEVICE = 1,
    REPORT_TIME_SLICE = 2,
    REPORT_UNSETTABLE = 3,

    REPLY_CONFIGURE = 14,
    CONFIGURE_TIME_SLICE = 1,
    CONFIGURE_PRELOAD = 2,
    CONFIGURE_PREEMPTS = 3,
};

struct slice_control {
    struct list link;
    char uuid[UUID_BYTES];
    struct reason no_slices; /* why the context cannot have a time slice, or empty */
    struct protocol_client daemon;

    bool preempts; /* changes only under the gate's lock */
};

/* The context's current time slice, as a ContextReport describes it. */
struct slice_state {
    int64_t slice_ns;
    struct reason unsettable;
};

static struct slice_state set_slice(const struct slice_control *control, int64_t slice_ns)
{
    struct slice_state state = { .unsettable = control->no_slices };

    if (!*state.unsettable.text && timeslice_set(control->uuid, slice_ns, &state.unsettable) == 0)
        state.slice_ns = slice_ns;
    return state;
}

static int send_report(struct slice_control *control, const struct slice_state *state)
{
    const char *unsettable = state->unsettable.text;
    uint8_t *end = control->daemon.packet;

    end = put_bytes(end, REPORT_DEVICE, control->uuid, strlen(control->uuid));
    end = put_field(end, REPORT_TIME_SLICE, WIRE_VARINT, (uint64_t)state->slice_ns);
    end = put_bytes(end, REPORT_UNSETTABLE, unsettable, strlen(unsettable));
    return protocol_send(&control->daemon, 0, REQUEST_REPORT_CONTEXT, end, -1);
}

/* What gpuarbd last asked for. */
struct slice_settings {
    int64_t slice_ns;
    int64_t preload_ns; /* when to preload the context, on our clock; or NEVER */
    bool preempts;
};

/*
 * Waits a while for a Configure. Returns false once the daemon has gone. An Error in answer to our
 * report changes nothing.
 */
static bool await_settings(struct protocol_client *daemon, struct slice_settings *wanted)
{
    struct reason unused;
    int64_t preload_ns;
    int r;

    daemon->until = MIN(wanted->preload_ns, clock_now() + RENEW_EVERY_NS);
    r = protocol_receive(daemon, REPLY_CONFIGURE, &unused);
    if (r != 0)
        return r != -EPIPE;
    preload_ns = (int64_t)wire_find_number(daemon->answer, CONFIGURE_PRELOAD);
    wanted->slice_ns = (int64_t)wire_find_number(daemon->answer, CONFIGURE_TIME_SLICE);
    wanted->preload_ns = preload_ns ? preload_ns - daemon->clock_offset_ns : NEVER;
    wanted->preempts = wire_find_number(daemon->answer, CONFIGURE_PREEMPTS);
    return true;
}

/*
 * Preloads the context if that is due. Returns whether the program's launches on this GPU are still
 * managed by the daemon.
 */
static bool sync_with_gate(struct slice_control *control, struct slice_settings *wanted)
{
    int64_t now = clock_now();
    bool managed;

    gate_lock();
    managed = !gate.closed && !connection_is_unmanaged(control->uuid, now);
    control->preempts = wanted->preempts;
    if (managed && now >= wanted->preload_ns)
        stream_states_preload(control->uuid);
    gate_unlock();
    if (now >= wanted->preload_ns)
        wanted->preload_ns = NEVER;
    return managed;
}

/*
 * Applies the daemon's settings until it goes away. The slice is set on every pass, which makes no
 * driver call unless the slice has changed or the program has a new context.
 */
static void follow_daemon(void *argument)
{
    struct slice_control *control = argument;
    struct slice_settings wanted = { .preload_ns = NEVER };
    struct slice_state reported = { .slice_ns = -1 };

    do {
        bool managed = sync_with_gate(control, &wanted);
        struct slice_state state = set_slice(control, managed ? wanted.slice_ns : 0);

        if ((state.slice_ns != reported.slice_ns ||
             strcmp(state.unsettable.text, reported.unsettable.text) != 0) &&
            send_report(control, &state) == 0)
            reported = state;
    } while (await_settings(&control->daemon, &wanted));
    set_slice(control, 0);

    protocol_close(&control->daemon);
    gate_lock();
    control->preempts = false;
    gate_unlock();
}

static bool join_daemon(void *argument)
{
    struct slice_control *control = argument;

    return rejoin_connect(&control->daemon);
}

static void *serve(void *control)
{
    static const struct rejoin_steps steps = { "gpuarb-slice", RENEW_EVERY_NS, join_daemon,
                                               follow_daemon, NULL };

    rejoin_forever(&steps, control, false);
}

static const struct slice_control *find_control(const char *uuid)
{
    list_for_each (control, &gate.controls, struct slice_control, link)
        if (strcmp(control->uuid, uuid) == 0)
            return control;
    return NULL;
}

bool control_preempts(const char *uuid)
{
    const struct slice_control *control = find_control(uuid);

    return control && control->preempts;
}

void control_start(const struct stream_state *state)
{
    const struct gpu_stream *stream = &state->stream;
    struct slice_control *control;

    if (!stream->runtime->has_time_slices || find_control(state->uuid))
        return;
    control = calloc(1, sizeof(*control));
    if (!control)
        return;
    memcpy(control->uuid, state->uuid, sizeof(control->uuid));
    if (stream->runtime->is_under_mps(stream))
        reason_set(&control->no_slices, NO_SLICE_UNDER_MPS);
    list_append(&gate.controls, &control->link);
    gate_start_thread(serve, control, "its kernels will not be preempted");
}
