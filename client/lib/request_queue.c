#include "client/lib/request_queue.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/last_thread.h"
#include "base/spin.h"
#include "base/thread.h"
#include "client/lib/api.h"

#define REJOIN_EVERY_NS (250 * MSEC)

/*
 * After a fork or a restart of the daemon, a new connection is a millisecond away. Requests wait
 * this long for the first attempt, instead of running unmanaged.
 */
#define FIRST_ATTEMPT_NS (100 * MSEC)

struct gpuarb_request_queue {
    atomic_uint refs;
    struct gpuarb_options options; /* these two own their strings */
    struct gpuarb_contract contract;
    atomic_uint attempts; /* how often the thread has tried since the loss; a futex */

    /* `lock` guards the rest. */
    struct queue_connection *connection; /* NULL while requests run unmanaged */
    struct reason absence;
    int64_t first_attempt_by_ns;
    pid_t rejoining_in; /* the process that has the rejoining thread, or 0 */
    bool closed;
};

/* One lock serves all queues, so that fork() can take it. Nothing waits or connects under it. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void lock_queues(void)
{
    pthread_mutex_lock(&lock);
}

static void unlock_queues(void)
{
    pthread_mutex_unlock(&lock);
}

__attribute__((constructor)) static void watch_for_forks(void)
{
    pthread_atfork(lock_queues, unlock_queues, unlock_queues);
}

bool error_means_no_daemon(int error)
{
    return error == -ENOENT || error == -ECONNREFUSED || error == -ECONNRESET || error == -EPIPE ||
           error == -ESHUTDOWN || error == -ETIMEDOUT || error == -EAGAIN;
}

void queue_connection_unref(struct queue_connection *connection)
{
    if (!connection || --connection->refs > 0)
        return;
    gpuarb_disconnect(connection->client);
    free(connection);
}

gpuarb_request_queue *request_queue_ref(gpuarb_request_queue *queue)
{
    queue->refs++;
    return queue;
}

void request_queue_unref(gpuarb_request_queue *queue)
{
    if (--queue->refs > 0)
        return;
    free((char *)queue->options.socket);
    free((char *)queue->options.name);
    free((char *)queue->options.context);
    free((char *)queue->contract.name);
    free((char *)queue->contract.device);
    free(queue);
}

/* Connects, and makes that the queue's connection unless the queue has closed meanwhile. */
static int join(gpuarb_request_queue *queue, struct gpuarb_granted *granted, struct reason *why)
{
    struct queue_connection *made = calloc(1, sizeof(*made));
    int r;

    if (!made)
        return fail_no_memory(why);
    made->refs = 1;
    r = gpuarb_connect(&queue->options, &made->client);
    if (r == 0)
        r = gpuarb_queue_open(made->client, &queue->contract, &made->queue, granted);
    if (r < 0)
        reason_set(why, "%s", gpuarb_error());

    lock_queues();
    if (r < 0) {
        queue->absence = *why;
    } else if (!queue->closed) {
        queue->connection = made;
        queue->rejoining_in = 0;
        made = NULL;
    }
    unlock_queues();
    queue_connection_unref(made);
    return r;
}

static bool is_closed(const gpuarb_request_queue *queue)
{
    bool closed;

    lock_queues();
    closed = queue->closed;
    unlock_queues();
    return closed;
}

static void *rejoin(void *data)
{
    gpuarb_request_queue *queue = data;
    struct reason why;

    pthread_setname_np(pthread_self(), LIBRARY_THREAD_NAME);
    for (bool joined = false; !joined && !is_closed(queue);) {
        joined = join(queue, NULL, &why) == 0;
        queue->attempts++;
        futex_wake(&queue->attempts);
        if (!joined) {
            sleep_until(clock_now() + REJOIN_EVERY_NS);
            last_thread_check(LIBRARY_THREAD_NAME);
        }
    }
    request_queue_unref(queue);
    return NULL;
}

/* Call with the lock. If no thread can be started, the next request tries again. */
static void start_rejoining(gpuarb_request_queue *queue)
{
    pthread_t thread;

    if (queue->connection || queue->closed || queue->rejoining_in == getpid())
        return;
    queue->attempts = 0;
    last_thread_note_start();
    if (background_thread_start(&thread, rejoin, request_queue_ref(queue)) != 0) {
        queue->refs--;
        return;
    }
    pthread_detach(thread);
    queue->rejoining_in = getpid();
    queue->first_attempt_by_ns = clock_now() + FIRST_ATTEMPT_NS;
}

int request_queue_connection(gpuarb_request_queue *queue, struct queue_connection **connection,
                             struct reason *why)
{
    int r = 0;

    lock_queues();
    start_rejoining(queue);
    while (!queue->connection && !queue->attempts && clock_now() < queue->first_attempt_by_ns) {
        int64_t until = queue->first_attempt_by_ns;

        unlock_queues();
        futex_wait(&queue->attempts, 0, until);
        lock_queues();
    }
    *connection = queue->connection;
    if (*connection)
        (*connection)->refs++;
    else if (queue->closed)
        r = fail(why, -ESTALE, "the queue is closed");
    else
        r = fail(why, -ENOTCONN, "%s", queue->absence.text);
    unlock_queues();
    return r;
}

void request_queue_lose(gpuarb_request_queue *queue, struct queue_connection *connection,
                        const struct reason *why)
{
    bool was_current;

    lock_queues();
    was_current = queue->connection == connection;
    if (was_current) {
        queue->connection = NULL;
        queue->absence = *why;
        start_rejoining(queue);
    }
    unlock_queues();
    if (was_current)
        queue_connection_unref(connection);
}

/* Replaces each string with a copy. After a failure, those that were not copied are NULL. */
static int copy_strings(gpuarb_request_queue *queue, struct reason *why)
{
    const char **strings[] = { &queue->options.socket, &queue->options.name,
                               &queue->options.context, &queue->contract.name,
                               &queue->contract.device };
    int r = 0;

    for (size_t i = 0; i < ARRAY_SIZE(strings); i++) {
        if (!*strings[i])
            continue;
        *strings[i] = strdup(*strings[i]);
        if (!*strings[i])
            r = fail_no_memory(why);
    }
    return r;
}

static int open_queue(const struct gpuarb_options *options, const struct gpuarb_contract *contract,
                      gpuarb_request_queue **opened, struct gpuarb_granted *granted,
                      struct reason *why)
{
    gpuarb_request_queue *queue = calloc(1, sizeof(*queue));
    int r;

    if (!queue)
        return fail_no_memory(why);
    queue->refs = 1;
    queue->options = *options;
    queue->options.size = sizeof(*options);
    queue->contract = *contract;
    queue->contract.size = sizeof(*contract);
    queue->contract.flags |= GPUARB_LEASED | GPUARB_OUT_OF_ORDER;
    r = copy_strings(queue, why);
    if (r == 0)
        r = join(queue, granted, why);
    if (r < 0 && !error_means_no_daemon(r)) {
        request_queue_unref(queue);
        return r;
    }
    if (r < 0 && granted)
        api_struct_export(granted, &(struct gpuarb_granted){ 0 }, sizeof(*granted));
    lock_queues();
    start_rejoining(queue);
    unlock_queues();
    *opened = queue;
    return 0;
}

int gpuarb_request_queue_open(const struct gpuarb_options *options,
                              const struct gpuarb_contract *contract, gpuarb_request_queue **queue,
                              struct gpuarb_granted *granted)
{
    DEFER_CANCELLATION();
    struct gpuarb_options our_options;
    struct gpuarb_contract ours;
    struct reason why;
    int r = require(queue, &why);

    if (r == 0)
        r = api_struct_check(granted, "gpuarb_granted", &why);
    if (r == 0)
        r = api_struct_import(&our_options, sizeof(our_options), options, "gpuarb_options", &why);
    if (r == 0)
        r = api_struct_import(&ours, sizeof(ours), contract, "gpuarb_contract", &why);
    if (r == 0 && ours.cu_mask)
        r = fail(&why, -ENOTSUP, "requests run in the program's own context, on all of its CUs");
    if (r == 0)
        r = open_queue(&our_options, &ours, queue, granted, &why);
    return api_return(r, &why, "gpuarb_request_queue_open()");
}

void gpuarb_request_queue_close(gpuarb_request_queue *queue)
{
    DEFER_CANCELLATION();
    struct queue_connection *connection;

    if (!queue)
        return;
    lock_queues();
    connection = queue->connection;
    queue->connection = NULL;
    queue->closed = true;
    unlock_queues();
    if (connection && connection->refs > 1) /* or else disconnecting closes the queue */
        gpuarb_queue_close(connection->client, connection->queue);
    queue_connection_unref(connection);
}

void gpuarb_request_queue_free(gpuarb_request_queue *queue)
{
    DEFER_CANCELLATION();

    if (!queue)
        return;
    gpuarb_request_queue_close(queue);
    request_queue_unref(queue);
}
