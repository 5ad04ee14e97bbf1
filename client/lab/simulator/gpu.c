#include "client/lab/simulator/gpu.h"

enum {
    UNPARKED_STREAMS_MAX = 8 /* with so few streams, parking would cost more than it saves */
};

/*
 * A marker is an empty kernel: it takes no CUs, but its context must be resident. A transfer on a
 * compute stream ends with a marker.
 */
static const struct trace_step marker = { .kind = TRACE_KERNEL, .block_ns = TRACE_BLOCK_NS };

void gpu_init(struct sim_gpu *gpu, const struct machine *machine)
{
    *gpu = (struct sim_gpu){ .machine = machine };
    list_init(&gpu->streams);
    list_init(&gpu->active);
    list_init(&gpu->finished);
}

static void add_stream(struct sim_gpu *gpu, struct sim_stream *stream)
{
    gpu->steady_until_ns = 0;
    stream->place = ++gpu->last_place;
    gpu->stream_count++;
    list_append(&gpu->streams, &stream->in_gpu);
    list_append(&gpu->active, &stream->in_active);
}

static void remove_stream(struct sim_gpu *gpu, struct sim_stream *stream)
{
    gpu->steady_until_ns = 0;
    gpu->stream_count--;
    list_remove(&stream->in_gpu);
    list_remove(&stream->in_active);
}

static void park_if_waiting(struct sim_gpu *gpu, struct sim_stream *stream)
{
    if (stream->running || stream->transfer || stream->context == gpu->resident)
        return;
    list_remove(&stream->in_active);
    tree_insert(&gpu->parked, &stream->in_parked,
                (struct tree_key){ stream->ready_ns, stream->place });
    tree_insert(&stream->context->parked, &stream->in_context,
                (struct tree_key){ .major = stream->place });
}

static void unpark_streams(struct sim_gpu *gpu, struct gpu_context *context)
{
    struct sim_stream *later = list_first(&gpu->active, struct sim_stream, in_active);

    while (context->parked.root) {
        struct sim_stream *stream =
            tree_item(tree_first_from(&context->parked, (struct tree_key){ 0 }), struct sim_stream,
                      in_context);

        tree_remove(&context->parked, &stream->in_context);
        tree_remove(&gpu->parked, &stream->in_parked);
        while (later && later->place < stream->place)
            later = list_at(&gpu->active, later->in_active.next, struct sim_stream, in_active);
        list_insert_before(later ? &later->in_active : &gpu->active, &stream->in_active);
    }
}

static void note_finished(struct sim_gpu *gpu, struct sim_stream *stream)
{
    if (!stream->has_finished && stream != &stream->context->markers) {
        list_append(&gpu->finished, &stream->in_finished);
        stream->has_finished = true;
    }
}

void gpu_forget_finished(struct sim_stream *stream)
{
    list_remove(&stream->in_finished);
    stream->has_finished = false;
}

static struct sim_launch *head_of(struct sim_stream *stream)
{
    return sim_stream_launch(stream, stream->finished);
}

static void load_step(const struct machine *machine, struct sim_stream *stream,
                      const struct trace_step *step, int64_t ready_ns)
{
    const struct sim_launch *launch = head_of(stream);

    stream->step = step;
    stream->ready_ns = ready_ns;
    if (launch->graph_steps)
        stream->left_ns =
            step->count *
            machine_duration(machine, step, machine_extent(machine, step), stream->cu_count);
    else
        stream->left_ns = machine_duration(machine, step, launch->extent, stream->cu_count) +
                          launch->timed_ends * machine->timing_ns;
}

void gpu_submit(struct sim_gpu *gpu, struct sim_stream *stream, const struct sim_launch *launch,
                int64_t now)
{
    struct sim_launch *added = sim_stream_launch(stream, stream->submitted++);

    *added = *launch;
    added->arrives_ns = now + gpu->machine->launch_ns;
    if (stream->submitted == stream->finished + 1) {
        add_stream(gpu, stream);
        load_step(gpu->machine, stream, added->step, added->arrives_ns);
    }
}

void gpu_preload(struct sim_gpu *gpu, struct gpu_context *context, int64_t now)
{
    struct sim_stream *stream = &context->markers;

    if (stream->finished < stream->submitted)
        return;
    stream->context = context;
    stream->cu_count = 1;
    stream->launches = &context->marker;
    stream->depth = 1;
    gpu_submit(gpu, stream, &(struct sim_launch){ .step = &marker }, now);
}

void gpu_abort(struct sim_gpu *gpu, struct sim_stream *stream, int64_t now)
{
    unpark_streams(gpu, stream->context);
    note_finished(gpu, stream);
    if (stream->finished < stream->submitted)
        remove_stream(gpu, stream);
    for (; stream->finished < stream->submitted; stream->finished++)
        head_of(stream)->end_ns = now;
    stream->running = false;
}

static void finish_step(struct sim_gpu *gpu, struct sim_stream *stream, int64_t now)
{
    const struct machine *machine = gpu->machine;
    struct sim_launch *launch = head_of(stream);

    if (stream->step != &marker && stream->step + 1 < launch->step + launch->graph_steps) {
        load_step(machine, stream, stream->step + 1, now);
        return;
    }
    if (is_transfer(stream->step) && !stream->transfer && machine->time_slice_ns) {
        stream->step = &marker;
        stream->ready_ns = now;
        return;
    }
    launch->end_ns = now;
    note_finished(gpu, stream);
    if (++stream->finished == stream->submitted) {
        remove_stream(gpu, stream);
        return;
    }
    launch = head_of(stream);
    load_step(machine, stream, launch->step, MAX(launch->arrives_ns, now + stream->gap_ns));
}

void gpu_retire(struct sim_gpu *gpu, int64_t now)
{
    if (now < gpu->steady_until_ns)
        return;
    list_for_each_safe (stream, &gpu->active, struct sim_stream, in_active) {
        if (!stream->running || stream->stops_ns > now)
            continue;
        stream->running = false;
        if (stream->left_ns == 0)
            finish_step(gpu, stream, now);
    }
}

static bool collides(const struct sim_stream *stream, const struct trace_step *step,
                     const struct cu_set *cus)
{
    if (step == &marker || stream->step == &marker)
        return false;
    if (is_transfer(step) || is_transfer(stream->step))
        return step->kind == stream->step->kind;
    return cu_set_intersects(cus, &stream->cus);
}

bool gpu_is_taken(const struct sim_gpu *gpu, const struct trace_step *step,
                  const struct cu_set *cus)
{
    list_for_each (stream, &gpu->streams, struct sim_stream, in_gpu)
        if (collides(stream, step, cus))
            return true;
    return false;
}

static void cut_short(struct sim_stream *stream, int64_t stops_ns)
{
    stream->left_ns += stream->stops_ns - stops_ns;
    stream->stops_ns = stops_ns;
}

static void stop_after_wave(struct sim_stream *stream, int64_t now)
{
    int64_t block_ns = stream->step->kind == TRACE_KERNEL ? machine_block_ns(stream->step) : 0;

    if (block_ns)
        cut_short(stream, now + (stream->stops_ns - now) % block_ns);
}

static bool wants_turn(struct sim_stream *stream, int64_t now)
{
    if (stream->running)
        return !is_transfer(stream->step);
    return !stream->transfer && head_of(stream)->arrives_ns <= now;
}

/*
 * A switch stops kernels in mid-block. Their state is saved before the next context's time slice
 * begins, and is restored within their own context's next slice.
 */
static void switch_to(struct sim_gpu *gpu, struct gpu_context *context, int64_t now)
{
    const struct machine *machine = gpu->machine;

    list_for_each (stream, &gpu->active, struct sim_stream, in_active) {
        if (stream->context != gpu->resident || !wants_turn(stream, now))
            continue;
        if (stream->running)
            cut_short(stream, now);
        stream->running = false;
        stream->ready_ns = MAX(stream->ready_ns, now);
        stream->context->preempted = true;
    }
    gpu->resident_ns = now;
    if (gpu->resident)
        gpu->resident_ns += machine->switch_ns + (gpu->resident->preempted ? machine->state_ns : 0);
    gpu->restored_ns = gpu->resident_ns + (context->preempted ? machine->state_ns : 0);
    gpu->resident = context;
    context->preempted = false;
    unpark_streams(gpu, context);
}

/*
 * If a time slice ends with no other context waiting, the resident context gets another slice, and
 * a rival that comes later must wait for the end of that slice.
 */
static int64_t end_of_turn(const struct sim_gpu *gpu, const struct sim_stream *rival)
{
    uint64_t came_after_ns = (uint64_t)MAX(rival->ready_ns - gpu->resident_ns, 1);
    int64_t slice_ns =
        gpu->resident->slice_ns ? gpu->resident->slice_ns : gpu->machine->time_slice_ns;

    return gpu->resident_ns + (int64_t)round_up(came_after_ns, (uint64_t)slice_ns);
}

static struct sim_stream *first_parked_from(const struct sim_gpu *gpu, int64_t ready_ns)
{
    return tree_item(tree_first_from(&gpu->parked, (struct tree_key){ .major = ready_ns }),
                     struct sim_stream, in_parked);
}

static const struct sim_stream *first_parked_rival(const struct sim_gpu *gpu, int64_t now)
{
    struct sim_stream *stream = first_parked_from(gpu, 0);

    while (stream && !wants_turn(stream, now))
        stream =
            tree_item(tree_next(&gpu->parked, &stream->in_parked), struct sim_stream, in_parked);
    return stream;
}

static bool came_before(const struct sim_stream *a, const struct sim_stream *b)
{
    return a->ready_ns != b->ready_ns ? a->ready_ns < b->ready_ns : a->place < b->place;
}

/* Switches contexts if a switch is due. Returns when the next switch may be due. */
static int64_t take_turns(struct sim_gpu *gpu, int64_t now)
{
    const struct sim_stream *rival = gpu->parked.root ? first_parked_rival(gpu, now) : NULL;
    bool in_use = false;

    list_for_each (stream, &gpu->active, struct sim_stream, in_active) {
        if (!wants_turn(stream, now))
            continue;
        if (stream->context == gpu->resident)
            in_use = true;
        else if (!rival || came_before(stream, rival))
            rival = stream;
    }
    if (rival && (!in_use || now >= end_of_turn(gpu, rival)))
        switch_to(gpu, rival->context, now);
    if (now < gpu->restored_ns)
        return gpu->restored_ns;
    return rival ? end_of_turn(gpu, rival) : NEVER;
}

static bool is_ready(const struct sim_gpu *gpu, const struct sim_stream *stream, int64_t now)
{
    if (stream->running || stream->ready_ns > now)
        return false;
    return stream->transfer || !gpu->machine->time_slice_ns ||
           (stream->context == gpu->resident && now >= gpu->restored_ns);
}

static bool outranks(const struct sim_stream *a, const struct sim_stream *b)
{
    return !is_transfer(a->step) && a->level > b->level;
}

static bool goes_before(const struct sim_stream *a, const struct sim_stream *b)
{
    return outranks(a, b) || (!outranks(b, a) && a->ready_ns < b->ready_ns);
}

static void try_to_start(struct sim_gpu *gpu, struct sim_stream *stream, int64_t now)
{
    bool blocked = false;

    list_for_each (other, &gpu->active, struct sim_stream, in_active) {
        if (other == stream || !collides(other, stream->step, &stream->cus))
            continue;
        if (other->running && outranks(stream, other))
            stop_after_wave(other, now);
        blocked |= other->running || (is_ready(gpu, other, now) && goes_before(other, stream));
    }
    if (blocked)
        return;
    stream->running = true;
    stream->stops_ns = now + stream->left_ns;
    stream->left_ns = 0;
    if (!head_of(stream)->start_ns)
        head_of(stream)->start_ns = now;
}

/* Returns when a parked stream next becomes ready. */
static int64_t park_waiting_streams(struct sim_gpu *gpu, int64_t now)
{
    const struct sim_stream *next;

    list_for_each_safe (stream, &gpu->active, struct sim_stream, in_active)
        park_if_waiting(gpu, stream);
    next = first_parked_from(gpu, now + 1);
    return next ? next->ready_ns : NEVER;
}

static int64_t dispatch(struct sim_gpu *gpu, int64_t now)
{
    int64_t next = gpu->machine->time_slice_ns ? take_turns(gpu, now) : NEVER;

    list_for_each (stream, &gpu->active, struct sim_stream, in_active)
        if (is_ready(gpu, stream, now))
            try_to_start(gpu, stream, now);

    /* A context whose last step has gone to a bus gives up its turn, if it has a rival. */
    if (next != NEVER)
        next = take_turns(gpu, now);
    if (gpu->parked.root ||
        (gpu->machine->time_slice_ns && gpu->stream_count > UNPARKED_STREAMS_MAX)) {
        int64_t ready_ns = park_waiting_streams(gpu, now);

        next = MIN(next, ready_ns);
    }
    list_for_each (stream, &gpu->active, struct sim_stream, in_active) {
        if (stream->running)
            next = MIN(next, stream->stops_ns);
        else if (stream->ready_ns > now)
            next = MIN(next, stream->ready_ns);
    }
    return next;
}

/* A stream of another context can come to want its turn at an instant that dispatch() omits. */
int64_t gpu_dispatch(struct sim_gpu *gpu, int64_t now)
{
    int64_t next;

    if (now < gpu->steady_until_ns)
        return gpu->steady_until_ns;
    next = dispatch(gpu, now);
    gpu->steady_until_ns = gpu->parked.root ? 0 : next;
    list_for_each (stream, &gpu->active, struct sim_stream, in_active)
        if (stream->context != gpu->resident)
            gpu->steady_until_ns = 0;
    return next;
}
