/*
 * Streams, and the threads that run their blocks. The compute engine has a thread for each CU. The
 * copy engine has one thread, and serves transfer streams. A task is an operation, seen as numbered
 * blocks.
 *
 * A unit is one such thread. Under the engine's lock, a unit joins the highest stream that has
 * blocks for it, and then claims ranges of blocks without the lock. Whenever a task starts, on any
 * stream, every unit stops at the end of its block, hands back the rest of its range and chooses a
 * stream again. The last unit to leave a task that has no blocks left finishes the task.
 */
#include <assert.h>
#include <pthread.h>
#include <stdalign.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/list.h"
#include "daemon/backend/cpu/cpu.h"
#include "daemon/backend/cpu/host_yield.h"
#include "daemon/backend/cpu/task.h"

/* A unit doubles its ranges while they take less than this, to hide the cost of claiming them. */
#define SHORT_RUN_NS (2 * USEC)
#define CACHE_LINE 64

struct cpu_unit {
    struct cpu_engine *engine;
    struct block_context context;
    struct host_yield yield;
};

struct cpu_engine {
    pthread_mutex_t lock;
    struct list busy;   /* streams with a task: highest level first, then oldest task */
    struct cu_set idle; /* units that must be woken before they work */
    unsigned unit_count;
    struct cpu_unit *units;
    void (*on_progress)(void);
    alignas(CACHE_LINE) atomic_uint generation; /* counts the tasks started */
};

struct cpu_stream {
    struct cpu_engine *engine;
    unsigned level;
    struct cu_set cus;
    unsigned cu_count;

    /* These count tasks. The current task is tasks[finished % STREAM_DEPTH]. */
    uint64_t submitted;        /* under the lock */
    _Atomic uint64_t finished; /* changed under the lock; its release pairs with cpu_poll */
    uint64_t collected;        /* only the runner uses this */

    /* The state of the current task. */
    struct list link;
    unsigned members;
    _Atomic uint64_t unclaimed_from;
    unsigned handed_back_count;
    struct block_range *handed_back; /* at most one for each CU, as units take these first */

    struct cpu_task tasks[STREAM_DEPTH];
};

static struct cpu_engine compute_engine, copy_engine;

static struct cpu_task *current_task(struct cpu_stream *stream)
{
    return &stream->tasks[stream->finished % STREAM_DEPTH];
}

static void start_next_task(struct cpu_stream *stream)
{
    struct cpu_engine *engine = stream->engine;
    struct list *position = &engine->busy;

    list_for_each (other, &engine->busy, struct cpu_stream, link) {
        if (other->level < stream->level) {
            position = &other->link;
            break;
        }
    }
    list_insert_before(position, &stream->link);
    stream->unclaimed_from = 0;
    engine->generation++;
}

/* Takes up to length blocks, but leaves the other CUs their share of the last ones. */
static bool claim(struct cpu_stream *stream, uint64_t length, struct block_range *range)
{
    uint64_t blocks = current_task(stream)->blocks, first = stream->unclaimed_from, end;

    do {
        if (first == blocks)
            return false;
        end = first + MIN(length, divide_up(blocks - first, 2 * (uint64_t)stream->cu_count));
    } while (!atomic_compare_exchange_weak(&stream->unclaimed_from, &first, end));
    *range = (struct block_range){ first, end };
    return true;
}

/* How many more units the current task could keep busy. */
static uint64_t room_for_units(struct cpu_stream *stream)
{
    return stream->handed_back_count + (current_task(stream)->blocks - stream->unclaimed_from);
}

static struct cpu_stream *join(struct cpu_unit *unit, struct block_range *range)
{
    struct cpu_engine *engine = unit->engine;

    list_for_each (stream, &engine->busy, struct cpu_stream, link) {
        if (!cu_set_has(&stream->cus, unit->context.cu))
            continue;
        if (stream->handed_back_count > 0)
            *range = stream->handed_back[--stream->handed_back_count];
        else if (!claim(stream, 1, range))
            continue;
        if (current_task(stream)->span.start_ns == 0)
            current_task(stream)->span.start_ns = clock_now();
        stream->members++;
        unit->context.seen_generation = engine->generation;
        return stream;
    }
    cu_set_add(&engine->idle, unit->context.cu);
    return NULL;
}

/* Returns true if the unit was the last to leave, and the task is now finished. */
static bool leave(struct cpu_stream *stream, struct block_range rest)
{
    if (rest.first < rest.end) {
        assert(stream->handed_back_count < stream->cu_count);
        stream->handed_back[stream->handed_back_count++] = rest;
    }
    if (--stream->members > 0 || room_for_units(stream) > 0)
        return false;
    current_task(stream)->span.end_ns = clock_now();
    list_remove(&stream->link);
    if (++stream->finished < stream->submitted)
        start_next_task(stream);
    return true;
}

static void pick_idle_units(struct cpu_stream *stream, struct cu_set *picked)
{
    struct cu_set *idle = &stream->engine->idle;
    uint64_t room = room_for_units(stream);

    cu_set_for_each (cu, idle) {
        if (room == 0)
            return;
        if (!cu_set_has(&stream->cus, cu))
            continue;
        idle->words[cu / 64] &= ~(UINT64_C(1) << cu % 64);
        cu_set_add(picked, cu);
        room--;
    }
}

/*
 * This follows every submission and every choice of a stream, because a unit that was woken for one
 * stream may have chosen another. The wake-ups come after the unlock, because a woken thread may
 * take the caller's core.
 */
static void unlock_and_wake_units(struct cpu_engine *engine)
{
    struct cu_set picked = { 0 };

    list_for_each (stream, &engine->busy, struct cpu_stream, link)
        pick_idle_units(stream, &picked);
    pthread_mutex_unlock(&engine->lock);
    cu_set_for_each (cu, &picked)
        host_yield_wake(&engine->units[cu].yield);
}

/* Runs blocks until the task has no more to claim, or another task starts. */
static void run_blocks(struct cpu_unit *unit, struct cpu_stream *stream, struct block_range *range)
{
    const struct cpu_task *task = current_task(stream);
    uint64_t length;

    do {
        int64_t start = clock_now(), end;

        length = range->end - range->first;
        cpu_task_run(task, range, &unit->context);
        end = clock_now();
        length = end - start < SHORT_RUN_NS ? 2 * length : divide_up(length, 2);
        host_yield_between_blocks(&unit->yield, end);
    } while (range->first == range->end && !block_context_stale(&unit->context) &&
             claim(stream, length, range));
}

static void *unit_main(void *argument)
{
    struct cpu_unit *unit = argument;
    struct cpu_engine *engine = unit->engine;
    struct cpu_stream *stream = NULL;
    struct block_range range = { 0 };

    host_yield_enter_thread();
    for (;;) {
        bool finished;

        pthread_mutex_lock(&engine->lock);
        finished = stream && leave(stream, range);
        stream = join(unit, &range);
        unlock_and_wake_units(engine);
        if (finished && engine->on_progress)
            engine->on_progress();
        if (stream)
            run_blocks(unit, stream, &range);
        else
            host_yield_wait(&unit->yield);
    }
    return NULL;
}

static int start_unit(struct cpu_engine *engine, unsigned cu, const char *name, struct reason *why)
{
    struct cpu_unit *unit = &engine->units[cu];
    char thread_name[16];
    pthread_t thread;
    int error;

    unit->engine = engine;
    unit->context = (struct block_context){
        .cu = cu,
        .shared = aligned_alloc(CACHE_LINE, CPU_SHARED_BYTES),
        .generation = &engine->generation,
    };
    if (!unit->context.shared)
        return fail_no_memory(why);
    error = pthread_create(&thread, NULL, unit_main, unit);
    if (error)
        return fail(why, -error, "cannot start a thread for %s %u: %s", name, cu, strerror(error));
    snprintf(thread_name, sizeof(thread_name), "%s %u", name, cu);
    pthread_setname_np(thread, thread_name);
    pthread_detach(thread);
    return 0;
}

static int engine_open(struct cpu_engine *engine, const char *name, unsigned unit_count,
                       void (*on_progress)(void), struct reason *why)
{
    int r = 0;

    pthread_mutex_init(&engine->lock, NULL);
    list_init(&engine->busy);
    engine->on_progress = on_progress;
    engine->unit_count = unit_count;
    engine->units = calloc(unit_count, sizeof(*engine->units));
    if (!engine->units)
        return fail_no_memory(why);
    for (unsigned cu = 0; cu < unit_count && r == 0; cu++)
        r = start_unit(engine, cu, name, why);
    return r;
}

int cpu_engines_open(unsigned cus, void (*on_progress)(void), struct reason *why)
{
    int r = engine_open(&compute_engine, "cu", cus, on_progress, why);

    return r < 0 ? r : engine_open(&copy_engine, "copy", 1, on_progress, why);
}

int cpu_stream_create(const struct stream_spec *spec, struct stream **stream, struct reason *why)
{
    struct cpu_engine *engine = spec->transfer ? &copy_engine : &compute_engine;
    struct cpu_stream *made = calloc(1, sizeof(*made));
    struct block_range *handed_back = calloc(engine->unit_count, sizeof(*handed_back));

    if (!made || !handed_back) {
        free(made);
        free(handed_back);
        return fail_no_memory(why);
    }
    made->engine = engine;
    made->level = spec->level;
    made->cus = spec->masked && !spec->transfer ? spec->cus : cu_set_range(0, engine->unit_count);
    made->cu_count = cu_set_count(&made->cus);
    made->handed_back = handed_back;
    *stream = (struct stream *)made;
    return 0;
}

void cpu_stream_destroy(struct stream *opaque)
{
    struct cpu_stream *stream = (struct cpu_stream *)opaque;

    /*
     * The unit that finished the stream's last task may still be using the stream under the lock.
     */
    pthread_mutex_lock(&stream->engine->lock);
    assert(stream->finished == stream->submitted);
    pthread_mutex_unlock(&stream->engine->lock);
    free(stream->handed_back);
    free(stream);
}

int cpu_submit(struct stream *opaque, const struct operation *operation, unsigned timing,
               struct reason *why)
{
    struct cpu_stream *stream = (struct cpu_stream *)opaque;

    (void)timing; /* here both times cost next to nothing */
    if (stream->submitted - stream->collected == STREAM_DEPTH)
        return fail(why, -EBUSY, "the stream has %d operations in flight", STREAM_DEPTH);
    cpu_task_init(&stream->tasks[stream->submitted % STREAM_DEPTH], operation);
    pthread_mutex_lock(&stream->engine->lock);
    if (stream->submitted++ == stream->finished)
        start_next_task(stream);
    unlock_and_wake_units(stream->engine);
    return 0;
}

int cpu_poll(struct stream *opaque, struct span *span, struct reason *why)
{
    struct cpu_stream *stream = (struct cpu_stream *)opaque;

    (void)why; /* a kernel that faults kills the process */
    if (stream->collected == stream->finished)
        return 0;
    *span = stream->tasks[stream->collected++ % STREAM_DEPTH].span;
    return 1;
}
