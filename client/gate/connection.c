#include "client/gate/connection.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client/common/lease_client_join.h"
#include "client/common/run_environment.h"
#include "client/common/socket_guard.h"
#include "client/gate/hook.h"
#include "client/gate/lease_choice.h"
#include "client/gate/monitor.h"
#include "client/gate/settings.h"

#define RECONNECTION_POLL_NS (100 * USEC)

enum {
    JOIN_TRIES = 32,
};

static struct reason last_warning;

/*
 * Prints a warning unless it repeats the last, so a missing daemon is reported once for all GPUs.
 */
static void warn_unmanaged(const struct reason *why)
{
    if (strcmp(last_warning.text, why->text) != 0)
        gate_log("%s; running unmanaged until this program can join gpuarbd", why->text);
    last_warning = *why;
}

static int try_to_join(const char *uuid, bool lenient, struct lease_client **lease_client,
                       struct reason *why)
{
    const struct lease_client_request request = {
        .socket = gate_socket_path(),
        .uuid = uuid,
        .lenient = lenient,
        .until = clock_now() + JOIN_TIMEOUT_NS,
    };
    struct lease_client *made = calloc(1, sizeof(*made));
    int r = made ? lease_client_join(made, &request, why) : fail_no_memory(why);

    if (r != 0) {
        free(made);
        return r;
    }
    made->defers_kicks = true;
    *lease_client = made;
    return 0;
}

/* A connection that breaks at once may have been closed by another of the program's threads. */
static int join(const char *uuid, bool lenient, struct lease_client **lease_client,
                struct reason *why)
{
    int r = -EPIPE;

    /* The arbiter would give the other CUs to other work, while this program used them too. */
    if (gate_settings()->lost_limit)
        return fail(why, -ENOTSUP,
                    "$%s keeps this run to its CUs, but was not passed on to this program",
                    gate_settings()->lost_limit);
    for (int tries = 0; tries < JOIN_TRIES && (r == -EPIPE || r == -EBADF); tries++)
        r = try_to_join(uuid, lenient, lease_client, why);
    return r;
}

/* Whether the error means that a running daemon has rejected the contract. */
static bool is_refusal(int error)
{
    return error == -EPERM || error == -EINVAL || error == -ERANGE || error == -ENOTSUP ||
           error == -EBUSY || error == -ENOSPC || error == -EDQUOT;
}

/* A program that nobody wrapped never ends because of the gate. It takes what it can get. */
static void connect_first(struct gate_queue *queue)
{
    bool insists = run_environment()->id[0] || gate_settings()->strict;
    struct lease_client *lease_client = NULL;
    struct reason why;
    int r = join(queue->uuid, !insists, &lease_client, &why);

    gate_queue_connect(queue, lease_client);
    if (r < 0 && (gate_settings()->strict || (insists && is_refusal(r))))
        gate_fatal(&why);
    if (r < 0)
        warn_unmanaged(&why);
    else if (why.text[0])
        gate_log("%s", why.text);
}

struct gate_queue *connection_own_queue(const char *uuid)
{
    struct gate_queue *made;

    list_for_each (queue, &gate.queues, struct gate_queue, link)
        if (!queue->library_owned && strcmp(queue->uuid, uuid) == 0)
            return queue;
    made = gate_queue_new(uuid, NULL);
    if (!made)
        gate_lacks_control(&(struct reason){ "out of memory" });
    return made;
}

struct gate_queue *connection_find_queue(const struct stream_state *state)
{
    struct gate_queue *queue = lease_choose(state);

    if (!queue)
        queue = connection_own_queue(state->uuid);
    if (queue && queue->dormant)
        connect_first(queue);
    return queue;
}

bool connection_is_unmanaged(const char *uuid, int64_t now)
{
    list_for_each (queue, &gate.queues, struct gate_queue, link)
        if (queue->lease_client && strcmp(queue->uuid, uuid) == 0 &&
            lease_client_is_unmanaged(queue->lease_client, now))
            return true;
    return false;
}

/* A daemon that answers but does not take the program is not a lost daemon, so --strict applies. */
static bool rejoin(struct gate_queue *queue)
{
    struct lease_client *lease_client = NULL;
    struct reason why;
    int r;

    gate_unlock();
    r = join(queue->uuid, !gate_settings()->strict, &lease_client, &why);
    gate_lock();
    gate_queue_connect(queue, lease_client);
    if (r == 0)
        last_warning.text[0] = '\0';
    if (r == 0 && why.text[0])
        gate_log("%s", why.text);
    if (!is_refusal(r) && r != -EPROTONOSUPPORT && r != -ENODEV)
        return r == 0;
    if (gate_settings()->strict)
        gate_fatal(&why);
    warn_unmanaged(&why);
    return true;
}

static bool is_broken(const struct gate_queue *queue)
{
    return queue->lease_client && lease_client_has_hung_up(queue->lease_client);
}

/*
 * If it is the program that has closed the socket, the daemon is still running, and the work that
 * the daemon has not heard of must be paid for.
 */
static void reconnect(struct gate_queue *queue)
{
    int64_t began_ns = clock_now();
    bool was_busy = !list_empty(&queue->busy_streams);
    struct lease_client *broken = gate_queue_disconnect(queue);
    bool was_closed = !socket_guard_holds(broken->socket, broken->socket_identity);
    int64_t unheard_ns = lease_client_unread_use(broken);

    socket_guard_close(broken->socket, broken->socket_identity);
    lease_client_free(broken);
    free(broken);
    if (!rejoin(queue))
        warn_unmanaged(&(struct reason){ "gpuarbd has gone" });
    else if (was_closed)
        gate_queue_owe(queue, unheard_ns + (was_busy ? clock_now() - began_ns : 0));
}

bool connection_is_lost(struct gate_queue *queue)
{
    if (queue->library_owned || queue->reconnecting || is_broken(queue))
        return false;
    if (!queue->lease_client)
        return true;
    if (!lease_client_is_unmanaged(queue->lease_client, clock_now()))
        return false;
    warn_unmanaged(&(struct reason){ "gpuarbd has stopped answering" });
    return true;
}

void connection_recover(struct gate_queue *queue)
{
    if (!queue->library_owned && is_broken(queue)) {
        reconnect(queue);
    } else if (queue->reconnecting) {
        gate_unlock();
        sleep_until(clock_now() + RECONNECTION_POLL_NS);
        gate_lock();
    }
}

void connection_hand_over(struct gate_queue *lease)
{
    struct gate_queue *own =
        list_empty(&lease->busy_streams) ? NULL : connection_own_queue(lease->uuid);

    if (own) {
        gate_queue_hand_over(lease, own, clock_now());
        monitor_wake();
    }
}

bool connection_maintain(struct gate_queue *queue, int64_t now)
{
    if (queue->library_owned) {
        if (list_empty(&queue->busy_streams) || lease_client_is_in_force(queue->lease_client, now))
            return false;
        connection_hand_over(queue);
    } else if (queue->dormant && gate_queue_has_leftovers(queue)) {
        connect_first(queue);
    } else if (is_broken(queue)) {
        reconnect(queue);
    } else {
        return false;
    }
    return true;
}

static void report_unpaced(struct lease_client *lease_client, const struct hooked_library *library)
{
    for (struct hook *const *hook = library->hooks; *hook; hook++) {
        uint64_t calls = (*hook)->unpaced - (*hook)->unpaced_reported;

        if (calls)
            lease_client_count_unpaced(lease_client, (*hook)->symbol, calls);
        (*hook)->unpaced_reported += calls;
    }
}

/*
 * rejoin() and reconnect() drop the lock. The list walk survives that, because they only get the
 * process's own queues, which are never freed.
 */
void connection_renew(void)
{
    list_for_each (queue, &gate.queues, struct gate_queue, link) {
        bool orphaned = queue->lease_client && lease_client_is_orphaned(queue->lease_client);

        if (!queue->open) /* nothing else retires the work that leases pay for */
            gate_queue_poll(queue, POLL_STREAM, clock_now());
        if (queue->library_owned || queue->dormant || queue->reconnecting)
            continue;
        if (orphaned)
            reconnect(queue);
        else if (!queue->lease_client)
            rejoin(queue);
        if (queue->lease_client) {
            report_unpaced(queue->lease_client, &cuda_library);
            report_unpaced(queue->lease_client, &hip_library);
            report_unpaced(queue->lease_client, &bypass_library);
        }
    }
}
