#include "client/gate/gate.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/last_thread.h"
#include "base/thread.h"
#include "client/common/socket_guard.h"
#include "client/gate/cancellation.h"
#include "client/gate/connection.h"
#include "client/gate/hook.h"
#include "client/gate/settings.h"

/*
 * The monitor thread holds the lock for tens of microseconds at most. A launching thread that slept
 * on the lock would lose far more than that, above all in a virtual machine. glibc's adaptive mutex
 * gives up spinning too soon.
 */
#define LOCK_SPIN_NS (100 * USEC)

#define GATE_INITIALIZER                                                                           \
    {                                                                                              \
        .lock = PTHREAD_MUTEX_INITIALIZER,                                                         \
        .queues = { &gate.queues, &gate.queues },                                                  \
        .pending_leases = { &gate.pending_leases, &gate.pending_leases },                          \
        .streams = { &gate.streams, &gate.streams },                                               \
        .captures = { &gate.captures, &gate.captures },                                            \
        .controls = { &gate.controls, &gate.controls },                                            \
    }

struct gate gate = GATE_INITIALIZER;
struct costs gate_costs;
struct launch_predictor gate_predictor;

static __attribute__((noinline)) void lock_contended(void)
{
    for (int64_t until = clock_now() + LOCK_SPIN_NS; clock_now() < until;)
        if (pthread_mutex_trylock(&gate.lock) == 0)
            return;
    pthread_mutex_lock(&gate.lock);
}

void gate_lock(void)
{
    if (pthread_mutex_trylock(&gate.lock) != 0)
        lock_contended();
    streak_end();
}

void gate_unlock(void)
{
    pthread_mutex_unlock(&gate.lock);
}

static uint64_t count_unpaced(const struct hooked_library *library)
{
    uint64_t calls = 0;

    for (struct hook *const *hook = library->hooks; *hook; hook++)
        calls += (*hook)->unpaced;
    return calls;
}

static void print_stats(const struct gate_stats *stats)
{
    const uint64_t *launches = stats->launches;

    gate_log("launches: %" PRIu64 " plain, %" PRIu64 " extended, %" PRIu64 " cooperative, %" PRIu64
             " graph, %" PRIu64 " copy; %" PRIu64 " unpaced calls; %" PRIu64
             " jobs; in streaks: %" PRIu64,
             launches[LAUNCH_PLAIN], launches[LAUNCH_EXTENDED], launches[LAUNCH_COOPERATIVE],
             launches[LAUNCH_GRAPH], launches[LAUNCH_COPY],
             count_unpaced(&cuda_library) + count_unpaced(&hip_library), stats->jobs,
             stats->logged);
    gate_log("paced: %" PRIu64 " (%" PRIu64 " unmeasured, %" PRIu64 " timed, %" PRIu64
             " onto an empty stream; mean lead %" PRId64 " us); %" PRIu64 " events; held %" PRId64
             " ms; waited for room %" PRId64 " ms; longest launch %" PRId64 " us",
             stats->paced, stats->unmeasured, stats->timed, stats->onto_empty,
             stats->lead_ns / (int64_t)MAX(stats->paced, 1) / USEC, stats->events,
             stats->held_ns / MSEC, stats->room_ns / MSEC, stats->longest_ns / USEC);
}

/*
 * This exit handler is registered after the runtime's own, so it runs while the driver works. Later
 * handlers and other threads may still launch, and their launches are gated as before. A child of
 * vfork(), clone() or _Fork() has had no fork handler run, and must not end its parent's jobs.
 */
static void close_at_exit(void)
{
    int cancel_state;

    if (gate_entered) /* exit() from a signal handler: this thread may hold the lock */
        return;
    if (gate.pid != getpid())
        return;
    cancel_state = cancellation_defer();
    gate_entered = true;
    gate_lock();
    gate.closed = true;
    list_for_each (queue, &gate.queues, struct gate_queue, link) {
        if (!queue->library_owned)
            gate_queue_end_job(queue, clock_now());
        gate_queue_wake_daemon(queue);
    }
    if (gate_settings()->debug && gate.monitor.started)
        print_stats(&gate.stats);
    gate_unlock();
    gate_entered = false;
    cancellation_restore(cancel_state);
}

/*
 * A forked child has none of its parent's streams, queues or threads. It connects by itself if it
 * launches anything. A child that kept a socket open would hide its parent's death from the daemon.
 */
static void reset_in_child(void)
{
    /* Keeps the old state reachable, for leak checkers. */
    static struct gate abandoned __attribute__((used, unused));
    int cancel_state = cancellation_defer();

    socket_guard_close_all();
    abandoned = gate;
    gate = (struct gate)GATE_INITIALIZER;
    streak = (struct streak){ 0 };
    cancellation_restore(cancel_state);
}

__attribute__((constructor)) static void watch_for_forks(void)
{
    pthread_atfork(NULL, NULL, reset_in_child);
}

static void watch_for_exit(void)
{
    static bool watching;

    gate.pid = getpid();
    if (watching)
        return;
    watching = true;
    atexit(close_at_exit);
}

bool gate_start_thread(void *(*run)(void *), void *argument, const char *consequence)
{
    pthread_t thread;
    int error;

    watch_for_exit();
    last_thread_note_start();
    error = background_thread_start(&thread, run, argument);
    if (error) {
        gate_log("cannot start a thread (%s); %s", strerror(error), consequence);
        return false;
    }
    pthread_detach(thread);
    return true;
}

void gate_enter_thread(const char *name)
{
    gate_entered = true;
    prctl(PR_SET_NAME, name);
    prctl(PR_SET_TIMERSLACK, 10 * USEC);
}
