#include "client/lib/monitor.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "base/spin.h"
#include "base/thread.h"

/* It stays awake this long after a lease, so that the next need not rouse it. */
#define LINGER_NS SEC
#define SHORTEST_NAP_NS (50 * USEC)
#define LONGEST_NAP_NS MSEC

void keeper_init(struct keeper *keeper)
{
    pthread_mutex_init(&keeper->lock, NULL);
    list_init(&keeper->open);
    list_init(&keeper->ending);
}

/* With the lock held. */
static void unref_queue(struct leased_queue *queue)
{
    if (--queue->refs > 0)
        return;
    lease_client_free(&queue->lease_client);
    free(queue);
}

static void rouse(struct keeper *keeper)
{
    atomic_fetch_add(&keeper->rousings, 1);
    futex_wake(&keeper->rousings);
}

static void destroy_lease(struct keeper *keeper, struct lease *lease)
{
    gpu_events_free(&lease->events);
    pthread_mutex_lock(&keeper->lock);
    unref_queue(lease->queue);
    pthread_mutex_unlock(&keeper->lock);
    free(lease);
}

/* The thread */

/* The device ran it for that long, from when it began at the earliest, and ended between looks. */
static void end_lease(struct list *watched, struct lease *lease, bool failed, int64_t elapsed_ns)
{
    int64_t now = clock_now(), end_ns = CLAMP(lease->begun_ns + elapsed_ns, lease->running_ns, now);

    lease_client_end(&lease->queue->lease_client, lease->job, failed ? OUTCOME_FAILED : OUTCOME_OK,
                     failed ? lease->begun_ns : MAX(end_ns - elapsed_ns, lease->begun_ns), end_ns);
    list_remove(&lease->link);
    list_for_each (behind, watched, struct lease, link) {
        if (behind->queue == lease->queue &&
            behind->events.stream.handle == lease->events.stream.handle) {
            behind->begun_ns = MAX(behind->begun_ns, end_ns);
            break;
        }
    }
}

static bool queue_has_earlier(struct list *watched, const struct lease *lease)
{
    list_for_each (other, watched, struct lease, link)
        if (other->queue == lease->queue)
            return other != lease;
    return false;
}

/* Returns how long the youngest of those still running has run. Each queue's end in order. */
static int64_t poll_streams(struct keeper *keeper, struct list *watched)
{
    int64_t age_ns = NEVER;

    list_for_each_safe (lease, watched, struct lease, link) {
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
            continue;
        }
        end_lease(watched, lease, r < 0, elapsed_ns);
        destroy_lease(keeper, lease);
    }
    return age_ns;
}

/* With the lock held. True if there were new leases to watch. */
static bool take_over(struct keeper *keeper, struct list *watched)
{
    bool any = !list_empty(&keeper->ending);
    struct lease *lease;

    while ((lease = list_pop(&keeper->ending, struct lease, link)))
        list_append(watched, &lease->link);
    list_for_each (open, &keeper->open, struct lease, link)
        lease_client_heartbeat(&open->queue->lease_client);
    return any;
}

static bool any_polls_busily(struct list *watched)
{
    list_for_each (lease, watched, struct lease, link)
        if (lease->queue->lease_client.busy_poll)
            return true;
    return false;
}

static void *keep(void *data)
{
    struct keeper *keeper = data;
    struct spinner spinner = { 0 };
    int64_t spin_until = 0, linger_until = 0;
    struct list watched;
    struct lease *lease;

    list_init(&watched);
    thread_prefer_latency();
    pthread_mutex_lock(&keeper->lock);
    while (!keeper->stopping) {
        unsigned rousings = atomic_load(&keeper->rousings);
        int64_t now = clock_now(), wake, age_ns;

        if (take_over(keeper, &watched) || any_polls_busily(&watched))
            spin_until = now + SPIN_WINDOW_NS;
        if (keeper->dormant || !list_empty(&keeper->open) || !list_empty(&watched))
            linger_until = now + LINGER_NS;
        keeper->dormant = now >= linger_until;
        wake = keeper->dormant ? NEVER : now + LEASE_HEARTBEAT_NS;
        pthread_mutex_unlock(&keeper->lock);

        age_ns = poll_streams(keeper, &watched);
        if (age_ns != NEVER)
            wake = now + CLAMP(age_ns / 8, SHORTEST_NAP_NS, LONGEST_NAP_NS);
        if (age_ns == NEVER || now >= spin_until || !spinner_pause(&spinner, now))
            futex_wait(&keeper->rousings, rousings, wake);
        pthread_mutex_lock(&keeper->lock);
    }
    pthread_mutex_unlock(&keeper->lock);
    while ((lease = list_pop(&watched, struct lease, link)))
        destroy_lease(keeper, lease);
    return NULL;
}

static int start_thread(struct keeper *keeper, struct reason *why)
{
    int error = background_thread_start(&keeper->thread, keep, keeper);

    if (error)
        return fail(why, -error, "cannot start a thread: %s", strerror(error));
    pthread_setname_np(keeper->thread, "gpuarb-leases");
    keeper->started = true;
    return 0;
}

void keeper_free(struct keeper *keeper)
{
    struct leased_queue *queue;
    struct lease *lease;

    pthread_mutex_lock(&keeper->lock);
    keeper->stopping = true;
    pthread_mutex_unlock(&keeper->lock);
    if (keeper->started) {
        rouse(keeper);
        pthread_join(keeper->thread, NULL);
    }
    while ((lease = list_pop(&keeper->open, struct lease, link)) ||
           (lease = list_pop(&keeper->ending, struct lease, link))) {
        gate_close(lease);
        destroy_lease(keeper, lease);
    }
    for (size_t cursor = 0; (queue = map_next(&keeper->queues, &cursor));)
        unref_queue(queue);
    map_clear(&keeper->queues);
    pthread_mutex_destroy(&keeper->lock);
}

/* Queues */

int keeper_add_queue(struct keeper *keeper, struct leased_queue *queue, struct reason *why)
{
    int r;

    pthread_mutex_lock(&keeper->lock);
    queue->refs = 1;
    r = keeper->started ? 0 : start_thread(keeper, why);
    if (r == 0 && map_put(&keeper->queues, queue->lease_client.queue, queue) < 0)
        r = fail_no_memory(why);
    pthread_mutex_unlock(&keeper->lock);
    return r;
}

void keeper_close_queue(struct keeper *keeper, uint64_t handle)
{
    struct leased_queue *queue;

    pthread_mutex_lock(&keeper->lock);
    queue = map_remove(&keeper->queues, handle);
    if (queue) {
        queue->closed = true;
        unref_queue(queue);
    }
    pthread_mutex_unlock(&keeper->lock);
}

/* Leases */

static int take_queue(struct keeper *keeper, uint64_t handle, struct lease *lease,
                      struct reason *why)
{
    struct leased_queue *queue = map_get(&keeper->queues, handle);

    if (!queue)
        return fail(why, -ESTALE, "queue %ju is stale, another client's, or not GPUARB_LEASED",
                    (uintmax_t)handle);
    if (queue->taken)
        return fail(why, -EBUSY, "the last lease of queue %ju is still open", (uintmax_t)handle);
    queue->taken = true;
    queue->refs++;
    *lease = (struct lease){ .queue = queue, .thread = pthread_self() };
    list_append(&keeper->open, &lease->link);
    if (keeper->dormant)
        rouse(keeper);
    return 0;
}

int keeper_new_lease(struct keeper *keeper, gpuarb_queue queue, struct lease **lease,
                     struct reason *why)
{
    int r;

    *lease = malloc(sizeof(**lease));
    if (!*lease)
        return fail_no_memory(why);
    pthread_mutex_lock(&keeper->lock);
    r = take_queue(keeper, queue.id, *lease, why);
    pthread_mutex_unlock(&keeper->lock);
    if (r != 0)
        free(*lease);
    return r;
}

int keeper_release(struct keeper *keeper, struct lease *lease, const struct lease_terms *terms)
{
    int r = -ECANCELED;

    pthread_mutex_lock(&keeper->lock);
    if (!lease->queue->closed)
        r = lease_client_begin(&lease->queue->lease_client, terms, clock_now());
    pthread_mutex_unlock(&keeper->lock);
    return r;
}

void keeper_name_lease(struct keeper *keeper, struct lease *lease, gpuarb_job job)
{
    pthread_mutex_lock(&keeper->lock);
    lease->job = job;
    pthread_mutex_unlock(&keeper->lock);
}

bool keeper_holds_later_device(struct keeper *keeper, const struct lease *lease)
{
    bool holds = false;

    pthread_mutex_lock(&keeper->lock);
    list_for_each (other, &keeper->open, struct lease, link)
        holds |= pthread_equal(other->thread, lease->thread) &&
                 other->queue->device > lease->queue->device;
    pthread_mutex_unlock(&keeper->lock);
    return holds;
}

struct lease *keeper_take_lease(struct keeper *keeper, gpuarb_job job)
{
    struct lease *found = NULL;

    pthread_mutex_lock(&keeper->lock);
    list_for_each (lease, &keeper->open, struct lease, link)
        if (job && lease->job == job)
            found = lease;
    if (found)
        list_remove(&found->link);
    pthread_mutex_unlock(&keeper->lock);
    return found;
}

void keeper_await_stream(struct keeper *keeper, struct lease *lease)
{
    pthread_mutex_lock(&keeper->lock);
    lease->queue->taken = false;
    list_append(&keeper->ending, &lease->link);
    pthread_mutex_unlock(&keeper->lock);
    rouse(keeper);
}

void keeper_free_lease(struct keeper *keeper, struct lease *lease)
{
    pthread_mutex_lock(&keeper->lock);
    lease->queue->taken = false;
    list_remove(&lease->link);
    pthread_mutex_unlock(&keeper->lock);
    destroy_lease(keeper, lease);
}

/* The gate, if the process has one */

static gate_lease_hook *gate_hook;

static void find_gate(void)
{
    void *address = dlsym(RTLD_DEFAULT, GATE_LEASE_HOOK);

    memcpy((void *)&gate_hook, (const void *)&address, sizeof(address));
}

void gate_open(struct lease *lease)
{
    static pthread_once_t looked = PTHREAD_ONCE_INIT;
    struct leased_queue *queue = lease->queue;

    pthread_once(&looked, find_gate);
    lease->paced =
        gate_hook && gate_hook(LEASE_LAYOUT, &queue->lease_client, queue->device->uuid, true);
}

void gate_close(struct lease *lease)
{
    if (lease->paced)
        gate_hook(LEASE_LAYOUT, &lease->queue->lease_client, lease->queue->device->uuid, false);
    lease->paced = false;
}
