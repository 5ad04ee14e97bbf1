#include "client/lib/monitor.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "base/spin.h"
#include "base/thread.h"

/* The thread keeps waking for this long after a lease, so that the next lease need not wake it. */
#define LINGER_NS SEC
#define SHORTEST_SLEEP_NS (50 * USEC)
#define LONGEST_SLEEP_NS MSEC

void lease_monitor_init(struct lease_monitor *monitor)
{
    pthread_mutex_init(&monitor->lock, NULL);
    list_init(&monitor->open);
    list_init(&monitor->ending);
}

/* Call with the lock held. */
static void unref_queue(struct leased_queue *queue)
{
    if (--queue->refs > 0)
        return;
    lease_client_free(&queue->lease_client);
    free(queue);
}

static void wake_thread(struct lease_monitor *monitor)
{
    atomic_fetch_add(&monitor->wakeups, 1);
    futex_wake(&monitor->wakeups);
}

static void destroy_lease(struct lease_monitor *monitor, struct client_lease *lease)
{
    lease_set_cover(lease, false);
    gpu_events_free(&lease->events);
    pthread_mutex_lock(&monitor->lock);
    unref_queue(lease->queue);
    pthread_mutex_unlock(&monitor->lock);
    free(lease);
}

/* The thread */

/*
 * Ends a lease whose work took elapsed_ns on the device. The end time is estimated: at least that
 * long after the lease began, and between the last poll and now.
 */
static void end_lease(struct list *watched, struct client_lease *lease, bool failed,
                      int64_t elapsed_ns)
{
    int64_t now = clock_now(), end_ns = CLAMP(lease->begun_ns + elapsed_ns, lease->running_ns, now);

    lease_client_end(&lease->queue->lease_client, lease->job, failed ? OUTCOME_FAILED : OUTCOME_OK,
                     failed ? lease->begun_ns : MAX(end_ns - elapsed_ns, lease->begun_ns), end_ns);
    list_remove(&lease->link);
    list_for_each (behind, watched, struct client_lease, link) {
        if (behind->queue == lease->queue &&
            behind->events.stream.handle == lease->events.stream.handle) {
            behind->begun_ns = MAX(behind->begun_ns, end_ns);
            break;
        }
    }
}

static bool queue_has_earlier(struct list *watched, const struct client_lease *lease)
{
    list_for_each (other, watched, struct client_lease, link)
        if (other->queue == lease->queue)
            return other != lease;
    return false;
}

/*
 * Ends the leases whose work is over, in order within each queue. Returns the age of the youngest
 * lease that is still running, or NEVER.
 */
static int64_t poll_streams(struct lease_monitor *monitor, struct list *watched)
{
    int64_t age_ns = NEVER;

    list_for_each_safe (lease, watched, struct client_lease, link) {
        int64_t now, elapsed_ns = 0;
        int r;

        if (queue_has_earlier(watched, lease))
            continue;
        now = clock_now();
        r = gpu_events_poll(&lease->events, &elapsed_ns);
        if (r == -EAGAIN) {
            lease->running_ns = now;
            age_ns = MIN(age_ns, now - lease->begun_ns);
            lease_client_heartbeat(&lease->queue->lease_client);
            if (lease->covers && !lease_client_is_in_force(&lease->queue->lease_client, now))
                lease_set_cover(lease, false);
            continue;
        }
        end_lease(watched, lease, r < 0, elapsed_ns);
        destroy_lease(monitor, lease);
    }
    return age_ns;
}

/*
 * Takes the newly ended leases to watch, and sends heartbeats for the open ones. Call with the lock
 * held. Returns whether there were any to take.
 */
static bool take_over(struct lease_monitor *monitor, struct list *watched)
{
    bool any = !list_empty(&monitor->ending);
    struct client_lease *lease;

    while ((lease = list_pop(&monitor->ending, struct client_lease, link)))
        list_append(watched, &lease->link);
    list_for_each (open, &monitor->open, struct client_lease, link)
        lease_client_heartbeat(&open->queue->lease_client);
    return any;
}

static bool any_polls_busily(struct list *watched)
{
    list_for_each (lease, watched, struct client_lease, link)
        if (lease->queue->lease_client.busy_poll)
            return true;
    return false;
}

static void *run_monitor(void *data)
{
    struct lease_monitor *monitor = data;
    struct spinner spinner = { 0 };
    int64_t spin_until = 0, linger_until = 0;
    struct list watched;
    struct client_lease *lease;

    list_init(&watched);
    thread_prefer_latency();
    pthread_mutex_lock(&monitor->lock);
    while (!monitor->stopping) {
        unsigned wakeups = atomic_load(&monitor->wakeups);
        int64_t now = clock_now(), wake, age_ns;

        if (take_over(monitor, &watched) || any_polls_busily(&watched))
            spin_until = now + SPIN_WINDOW_NS;
        if (monitor->sleeping || !list_empty(&monitor->open) || !list_empty(&watched))
            linger_until = now + LINGER_NS;
        monitor->sleeping = now >= linger_until;
        wake = monitor->sleeping ? NEVER : now + LEASE_HEARTBEAT_NS;
        pthread_mutex_unlock(&monitor->lock);

        age_ns = poll_streams(monitor, &watched);
        if (age_ns != NEVER)
            wake = now + CLAMP(age_ns / 8, SHORTEST_SLEEP_NS, LONGEST_SLEEP_NS);
        if (age_ns == NEVER || now >= spin_until || !spinner_pause(&spinner, now))
            futex_wait(&monitor->wakeups, wakeups, wake);
        pthread_mutex_lock(&monitor->lock);
    }
    pthread_mutex_unlock(&monitor->lock);
    while ((lease = list_pop(&watched, struct client_lease, link)))
        destroy_lease(monitor, lease);
    return NULL;
}

static int start_thread(struct lease_monitor *monitor, struct reason *why)
{
    int error = background_thread_start(&monitor->thread, run_monitor, monitor);

    if (error)
        return fail(why, -error, "cannot start a thread: %s", strerror(error));
    pthread_setname_np(monitor->thread, "gpuarb-leases");
    monitor->started = true;
    return 0;
}

void lease_monitor_free(struct lease_monitor *monitor)
{
    struct leased_queue *queue;
    struct client_lease *lease;

    pthread_mutex_lock(&monitor->lock);
    monitor->stopping = true;
    pthread_mutex_unlock(&monitor->lock);
    if (monitor->started) {
        wake_thread(monitor);
        pthread_join(monitor->thread, NULL);
    }
    while ((lease = list_pop(&monitor->open, struct client_lease, link)) ||
           (lease = list_pop(&monitor->ending, struct client_lease, link))) {
        lease_detach_gate(lease);
        destroy_lease(monitor, lease);
    }
    for (size_t cursor = 0; (queue = map_next(&monitor->queues, &cursor));)
        unref_queue(queue);
    map_clear(&monitor->queues);
    pthread_mutex_destroy(&monitor->lock);
}

/* Queues */

int lease_monitor_add_queue(struct lease_monitor *monitor, struct leased_queue *queue,
                            struct reason *why)
{
    int r;

    pthread_mutex_lock(&monitor->lock);
    queue->refs = 1;
    r = monitor->started ? 0 : start_thread(monitor, why);
    if (r == 0 && map_put(&monitor->queues, queue->lease_client.queue, queue) < 0)
        r = fail_no_memory(why);
    pthread_mutex_unlock(&monitor->lock);
    return r;
}

void lease_monitor_close_queue(struct lease_monitor *monitor, uint64_t handle)
{
    struct leased_queue *queue;

    pthread_mutex_lock(&monitor->lock);
    queue = map_remove(&monitor->queues, handle);
    if (queue) {
        queue->closed = true;
        unref_queue(queue);
    }
    pthread_mutex_unlock(&monitor->lock);
}

/* Leases */

static int take_queue(struct lease_monitor *monitor, uint64_t handle, struct client_lease *lease,
                      struct reason *why)
{
    struct leased_queue *queue = map_get(&monitor->queues, handle);

    if (!queue)
        return fail(why, -ESTALE, "queue %ju is stale, another client's, or not GPUARB_LEASED",
                    (uintmax_t)handle);
    if (queue->taken)
        return fail(why, -EBUSY, "the last lease of queue %ju is still open", (uintmax_t)handle);
    queue->taken = true;
    queue->refs++;
    *lease = (struct client_lease){ .queue = queue, .thread = pthread_self() };
    list_append(&monitor->open, &lease->link);
    if (monitor->sleeping)
        wake_thread(monitor);
    return 0;
}

int lease_monitor_new_lease(struct lease_monitor *monitor, gpuarb_queue queue,
                            struct client_lease **lease, struct reason *why)
{
    int r;

    *lease = malloc(sizeof(**lease));
    if (!*lease)
        return fail_no_memory(why);
    pthread_mutex_lock(&monitor->lock);
    r = take_queue(monitor, queue.id, *lease, why);
    pthread_mutex_unlock(&monitor->lock);
    if (r != 0)
        free(*lease);
    return r;
}

int lease_monitor_release(struct lease_monitor *monitor, struct client_lease *lease,
                          const struct lease_terms *terms)
{
    int r = -ECANCELED;

    pthread_mutex_lock(&monitor->lock);
    if (!lease->queue->closed)
        r = lease_client_begin(&lease->queue->lease_client, terms, clock_now());
    pthread_mutex_unlock(&monitor->lock);
    return r;
}

void lease_monitor_set_job(struct lease_monitor *monitor, struct client_lease *lease,
                           gpuarb_job job)
{
    pthread_mutex_lock(&monitor->lock);
    lease->job = job;
    pthread_mutex_unlock(&monitor->lock);
}

bool lease_monitor_holds_later_device(struct lease_monitor *monitor,
                                      const struct client_lease *lease)
{
    bool holds = false;

    pthread_mutex_lock(&monitor->lock);
    list_for_each (other, &monitor->open, struct client_lease, link)
        holds |= pthread_equal(other->thread, lease->thread) &&
                 other->queue->device > lease->queue->device;
    pthread_mutex_unlock(&monitor->lock);
    return holds;
}

struct client_lease *lease_monitor_take_lease(struct lease_monitor *monitor, gpuarb_job job)
{
    struct client_lease *found = NULL;

    pthread_mutex_lock(&monitor->lock);
    list_for_each (lease, &monitor->open, struct client_lease, link)
        if (job && lease->job == job)
            found = lease;
    if (found)
        list_remove(&found->link);
    pthread_mutex_unlock(&monitor->lock);
    return found;
}

void lease_monitor_await_stream(struct lease_monitor *monitor, struct client_lease *lease)
{
    pthread_mutex_lock(&monitor->lock);
    lease->queue->taken = false;
    list_append(&monitor->ending, &lease->link);
    pthread_mutex_unlock(&monitor->lock);
    wake_thread(monitor);
}

void lease_monitor_free_lease(struct lease_monitor *monitor, struct client_lease *lease)
{
    pthread_mutex_lock(&monitor->lock);
    lease->queue->taken = false;
    list_remove(&lease->link);
    pthread_mutex_unlock(&monitor->lock);
    destroy_lease(monitor, lease);
}

/* The gate, if the process has one */

static gate_lease_hook *gate_hook;
static gate_cover_hook *cover_hook;

static void find_gate(void)
{
    gate_hook = __extension__(gate_lease_hook *) dlsym(RTLD_DEFAULT, GATE_LEASE_HOOK);
    cover_hook = __extension__(gate_cover_hook *) dlsym(RTLD_DEFAULT, GATE_COVER_HOOK);
}

void lease_attach_gate(struct client_lease *lease)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    struct leased_queue *queue = lease->queue;

    pthread_once(&once, find_gate);
    lease->paced =
        gate_hook && gate_hook(LEASE_LAYOUT, &queue->lease_client, queue->device->uuid, true);
}

void lease_detach_gate(struct client_lease *lease)
{
    if (lease->paced)
        gate_hook(LEASE_LAYOUT, &lease->queue->lease_client, lease->queue->device->uuid, false);
    lease->paced = false;
}

void lease_set_cover(struct client_lease *lease, bool covers)
{
    covers &= lease->paced && cover_hook;
    if (covers != lease->covers)
        cover_hook(lease->queue->device->uuid, covers);
    lease->covers = covers;
}
