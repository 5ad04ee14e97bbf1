#include "client/lib/monitor.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "base/last_thread.h"
#include "base/spin.h"
#include "base/thread.h"

/* The thread keeps waking for this long after a lease, so that the next lease need not wake it. */
#define LINGER_NS SEC
#define LAST_THREAD_CHECK_NS SEC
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
    for (struct queue_page *page = queue->first.next, *next; page; page = next) {
        next = page->next;
        free(page);
    }
    lease_client_free_array(&queue->first.lease_client);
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

static bool share_stream(const struct client_lease *a, const struct client_lease *b)
{
    return a->queue == b->queue && gpu_stream_equal(&a->events.stream, &b->events.stream);
}

/*
 * Ends a lease whose work took elapsed_ns on the device. The end time is estimated: at least that
 * long after the lease began, and between the last poll and now.
 */
static void end_lease(struct list *watched, struct client_lease *lease, bool failed,
                      int64_t elapsed_ns)
{
    int64_t now = clock_now(), end_ns = CLAMP(lease->begun_ns + elapsed_ns, lease->running_ns, now);
    bool timed = !failed && lease->events.start;

    lease_client_end(&lease->page->lease_client, lease->job, failed ? OUTCOME_FAILED : OUTCOME_OK,
                     timed ? MAX(end_ns - elapsed_ns, lease->begun_ns) : lease->begun_ns, end_ns);
    list_remove(&lease->link);
    list_for_each (behind, watched, struct client_lease, link) {
        if (share_stream(behind, lease)) {
            behind->begun_ns = MAX(behind->begun_ns, end_ns);
            break;
        }
    }
}

static bool stream_has_earlier(struct list *watched, const struct client_lease *lease)
{
    list_for_each (other, watched, struct client_lease, link)
        if (share_stream(other, lease))
            return other != lease;
    return false;
}

/*
 * Ends the leases whose work is over, in order within each stream. Returns the age of the youngest
 * lease that is still running, or NEVER.
 */
static int64_t poll_streams(struct lease_monitor *monitor, struct list *watched)
{
    int64_t age_ns = NEVER;

    list_for_each_safe (lease, watched, struct client_lease, link) {
        int64_t now, elapsed_ns = 0;
        int r;

        if (stream_has_earlier(watched, lease))
            continue;
        now = clock_now();
        r = gpu_events_poll(&lease->events, &elapsed_ns);
        if (r == -EAGAIN) {
            lease->running_ns = now;
            age_ns = MIN(age_ns, now - lease->begun_ns);
            lease_client_heartbeat(&lease->page->lease_client);
            if (lease->covers && !lease_client_is_in_force(&lease->page->lease_client, now))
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
        lease_client_heartbeat(&open->page->lease_client);
    return any;
}

static bool any_polls_busily(struct list *watched)
{
    list_for_each (lease, watched, struct client_lease, link)
        if (lease->page->lease_client.busy_poll)
            return true;
    return false;
}

static void *run_monitor(void *data)
{
    struct lease_monitor *monitor = data;
    struct spinner spinner = { 0 };
    int64_t spin_until = 0, linger_until = 0, check_at = 0;
    unsigned wakeups = 0;
    struct list watched;
    struct client_lease *lease;

    list_init(&watched);
    thread_prefer_latency();
    pthread_mutex_lock(&monitor->lock);
    while (!monitor->stopping) {
        unsigned earlier_wakeups = wakeups;
        int64_t now = clock_now(), wake, age_ns;

        wakeups = atomic_load(&monitor->wakeups);
        if (take_over(monitor, &watched) || any_polls_busily(&watched))
            spin_until = now + SPIN_WINDOW_NS;
        if (wakeups != earlier_wakeups || !list_empty(&monitor->open) || !list_empty(&watched))
            linger_until = now + LINGER_NS;
        monitor->sleeping = now >= linger_until;
        wake = now + (monitor->sleeping ? LAST_THREAD_CHECK_NS : LEASE_HEARTBEAT_NS);
        pthread_mutex_unlock(&monitor->lock);

        if (now >= check_at) {
            last_thread_check(LIBRARY_THREAD_NAME);
            check_at = now + LAST_THREAD_CHECK_NS;
        }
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
    int error;

    last_thread_note_start();
    error = background_thread_start(&monitor->thread, run_monitor, monitor);
    if (error)
        return fail(why, -error, "cannot start a thread: %s", strerror(error));
    pthread_setname_np(monitor->thread, LIBRARY_THREAD_NAME);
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
    if (r == 0 && map_put(&monitor->queues, queue->first.lease_client.queue, queue) < 0)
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

int leased_queue_check_page(const struct leased_queue *queue, const struct queue_page *page,
                            struct reason *why)
{
    const struct lease_page *first = queue->first.lease_client.page;
    unsigned refused_from = atomic_load(&first->refused_from);

    if (refused_from && page->lease_client.page >= first + refused_from)
        return fail(why, -EDQUOT,
                    "the tenant's job_memory has no room for another open lease, beside the %u "
                    "that this queue can have",
                    refused_from);
    return 0;
}

/* The lowest free page is taken, because only the first few pages have pregrants. */
static int take_page(struct leased_queue *queue, struct queue_page **taken, struct reason *why)
{
    struct queue_page *page = &queue->first;
    int r;

    for (unsigned next = 1; page->taken; next++) {
        if (next == LEASE_PAGES_MAX)
            return fail(why, -EBUSY, "the queue has %d leases open or waiting, which is the limit",
                        LEASE_PAGES_MAX);
        if (!page->next) {
            page->next = calloc(1, sizeof(*page));
            if (!page->next)
                return fail_no_memory(why);
            lease_client_add_page(&queue->first.lease_client, next, &page->next->lease_client);
        }
        page = page->next;
    }
    r = leased_queue_check_page(queue, page, why);
    if (r != 0)
        return r;
    page->taken = true;
    *taken = page;
    return 0;
}

static int take_queue(struct lease_monitor *monitor, uint64_t handle, struct client_lease *lease,
                      struct reason *why)
{
    struct leased_queue *queue = map_get(&monitor->queues, handle);
    struct queue_page *page = NULL;
    int r;

    if (!queue)
        return fail(why, -ESTALE, "queue %ju is stale, another client's, or not GPUARB_LEASED",
                    (uintmax_t)handle);
    r = take_page(queue, &page, why);
    if (r != 0)
        return r;
    queue->refs++;
    *lease = (struct client_lease){ .queue = queue, .page = page, .thread = pthread_self() };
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

int lease_monitor_release(struct lease_monitor *monitor, struct client_lease *lease)
{
    int r = -ECANCELED;

    pthread_mutex_lock(&monitor->lock);
    if (!lease->queue->closed)
        r = lease_client_begin(&lease->page->lease_client, &lease->terms, clock_now());
    pthread_mutex_unlock(&monitor->lock);
    return r;
}

bool lease_monitor_set_phase(struct lease_monitor *monitor, struct client_lease *lease,
                             enum lease_phase phase)
{
    bool wanted;

    pthread_mutex_lock(&monitor->lock);
    wanted = !lease->withdrawn;
    if (wanted) {
        lease->job = lease->terms.job;
        lease->phase = phase;
    }
    pthread_mutex_unlock(&monitor->lock);
    return wanted;
}

/* Call with the lock held. */
static struct client_lease *find_lease(struct lease_monitor *monitor, gpuarb_job job)
{
    list_for_each (lease, &monitor->open, struct client_lease, link)
        if (job && lease->job == job && !lease->withdrawn)
            return lease;
    return NULL;
}

static int fail_unknown(gpuarb_job job, struct reason *why)
{
    return fail(why, -ENOENT, "job %ju is not an open lease", (uintmax_t)job);
}

int lease_monitor_resume(struct lease_monitor *monitor, gpuarb_job job, struct client_lease **lease,
                         struct reason *why)
{
    struct client_lease *found;
    int r = 0;

    pthread_mutex_lock(&monitor->lock);
    found = find_lease(monitor, job);
    if (!found)
        r = fail_unknown(job, why);
    else if (found->phase == LEASE_ACQUIRING)
        r = fail(why, -EBUSY, "another thread is waiting for lease %ju", (uintmax_t)job);
    *lease = found && found->phase == LEASE_PENDING ? found : NULL;
    if (*lease)
        (*lease)->phase = LEASE_ACQUIRING;
    pthread_mutex_unlock(&monitor->lock);
    return r;
}

void lease_monitor_ask_for_notice(struct lease_monitor *monitor, gpuarb_job job)
{
    const struct client_lease *lease;

    pthread_mutex_lock(&monitor->lock);
    lease = find_lease(monitor, job);
    if (lease && lease->phase != LEASE_OPEN)
        atomic_store(&lease->page->lease_client.page->notice_for, job);
    pthread_mutex_unlock(&monitor->lock);
}

/* lease_client_is_orphaned() makes system calls, but only it lets the lease see the hang-up. */
static bool is_unanswered(const struct client_lease *lease, bool disconnected, int64_t now)
{
    struct lease_client *lease_client = &lease->page->lease_client;
    struct reason unused;

    return (disconnected && lease_client_is_orphaned(lease_client)) || !lease->released ||
           leased_queue_check_page(lease->queue, lease->page, &unused) < 0 ||
           lease_client_is_unmanaged(lease_client, now);
}

void lease_monitor_find_unanswered(struct lease_monitor *monitor, bool disconnected,
                                   void (*found)(void *context, gpuarb_job job), void *context)
{
    int64_t now = clock_now();

    pthread_mutex_lock(&monitor->lock);
    list_for_each (lease, &monitor->open, struct client_lease, link)
        if (lease->phase == LEASE_PENDING && is_unanswered(lease, disconnected, now))
            found(context, lease->job);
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

int lease_monitor_take_lease(struct lease_monitor *monitor, gpuarb_job job,
                             struct client_lease **lease, struct reason *why)
{
    struct client_lease *found;

    pthread_mutex_lock(&monitor->lock);
    *lease = found = find_lease(monitor, job);
    if (found && found->phase == LEASE_ACQUIRING) {
        found->withdrawn = true;
        futex_wake(&found->page->lease_client.page->seqcount);
        *lease = NULL;
    } else if (found) {
        list_remove(&found->link);
    }
    pthread_mutex_unlock(&monitor->lock);
    return found ? 0 : fail_unknown(job, why);
}

void lease_monitor_await_stream(struct lease_monitor *monitor, struct client_lease *lease)
{
    pthread_mutex_lock(&monitor->lock);
    lease->page->taken = false;
    list_append(&monitor->ending, &lease->link);
    pthread_mutex_unlock(&monitor->lock);
    wake_thread(monitor);
}

void lease_monitor_free_lease(struct lease_monitor *monitor, struct client_lease *lease)
{
    pthread_mutex_lock(&monitor->lock);
    lease->page->taken = false;
    list_remove(&lease->link);
    pthread_mutex_unlock(&monitor->lock);
    destroy_lease(monitor, lease);
}

/* The gate, if the process has one */

static gate_lease_hook *gate_hook;
static gate_stream_hook *stream_hook;
static gate_pending_hook *pending_hook;
static gate_cover_hook *cover_hook;

static void find_gate(void)
{
    gate_hook = __extension__(gate_lease_hook *) dlsym(RTLD_DEFAULT, GATE_LEASE_HOOK);
    stream_hook = __extension__(gate_stream_hook *) dlsym(RTLD_DEFAULT, GATE_STREAM_HOOK);
    pending_hook = __extension__(gate_pending_hook *) dlsym(RTLD_DEFAULT, GATE_PENDING_HOOK);
    cover_hook = __extension__(gate_cover_hook *) dlsym(RTLD_DEFAULT, GATE_COVER_HOOK);
}

void lease_attach_gate(struct client_lease *lease)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    struct lease_client *lease_client = &lease->page->lease_client;
    const struct gpu_stream *stream = &lease->events.stream;

    pthread_once(&once, find_gate);
    lease->paced =
        gate_hook && gate_hook(LEASE_LAYOUT, lease_client, lease->queue->device->uuid, true);
    if (lease->paced && stream_hook && stream->runtime)
        stream_hook(lease_client, stream->handle, stream->thread);
}

void lease_detach_gate(struct client_lease *lease)
{
    if (lease->paced)
        gate_hook(LEASE_LAYOUT, &lease->page->lease_client, lease->queue->device->uuid, false);
    lease->paced = false;
}

void lease_set_pending(struct client_lease *lease, bool pending)
{
    pending &= lease->paced && pending_hook;
    if (pending != lease->set_aside)
        pending_hook(&lease->page->lease_client, pending);
    lease->set_aside = pending;
}

void lease_set_cover(struct client_lease *lease, bool covers)
{
    covers &= lease->paced && cover_hook;
    if (covers != lease->covers)
        cover_hook(lease->queue->device->uuid, covers);
    lease->covers = covers;
}
