#include "client/gate/connection.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client/common/lease_client_join.h"
#include "client/common/run_environment.h"
#include "client/gate/cancellation.h"
#include "client/gate/hook.h"
#include "client/gate/settings.h"

/*
 * Prints a warning unless it repeats the last, so a missing daemon is reported once for all GPUs.
 */
static void warn_unmanaged(const struct reason *why)
{
    static struct reason last;

    if (strcmp(last.text, why->text) != 0)
        gate_log("%s; running unmanaged until gpuarbd takes this program", why->text);
    last = *why;
}

static int join(const char *uuid, struct lease_client **lease_client, struct reason *why)
{
    const struct run_environment *run = run_environment();
    const struct lease_client_request request = {
        .socket = gate_socket_path(),
        .contract = run->contract,
        .contract_bytes = run->contract_bytes,
        .uuid = uuid,
        .until = clock_now() + JOIN_TIMEOUT_NS,
    };
    struct lease_client *made;
    int r;

    if (run->contract_bytes == 0)
        return fail(why, -ENOENT, "$" GATE_CONTRACT_VARIABLE " is not as `gpuarbctl run` sets it");
    made = calloc(1, sizeof(*made));
    r = made ? lease_client_join(made, &request, why) : fail_no_memory(why);
    if (r != 0) {
        free(made);
        return r;
    }
    made->defers_kicks = true;
    *lease_client = made;
    return 0;
}

/* Whether the error means that a running daemon has rejected the contract. */
static bool is_refusal(int error)
{
    return error == -EPERM || error == -EINVAL || error == -ERANGE || error == -ENOTSUP ||
           error == -EBUSY || error == -ENOSPC || error == -EDQUOT;
}

static struct gate_queue *open_own_queue(const char *uuid)
{
    struct gate_queue *queue = gate_queue_new(uuid, NULL);
    struct lease_client *lease_client = NULL;
    struct reason why;
    int r = queue ? join(uuid, &lease_client, &why) : fail_no_memory(&why);

    if (r == 0)
        gate_queue_connect(queue, lease_client);
    if (r < 0 && (gate_settings()->strict || is_refusal(r)))
        gate_fatal(&why);
    if (r < 0)
        warn_unmanaged(&why);
    else if (why.text[0])
        gate_log("%s", why.text);
    return queue;
}

/* A lease takes precedence over the process's own queue, and this thread's over another's. */
static int precedence_of(const struct gate_queue *queue)
{
    return queue->library_owned +
           (queue->library_owned && pthread_equal(queue->leaseholder, pthread_self()));
}

struct gate_queue *connection_find_queue(const char *uuid)
{
    struct gate_queue *best = NULL;

    list_for_each (queue, &gate.queues, struct gate_queue, link)
        if ((!best || precedence_of(queue) >= precedence_of(best)) &&
            strcmp(queue->uuid, uuid) == 0)
            best = queue;
    return best ? best : open_own_queue(uuid);
}

bool connection_is_unmanaged(const char *uuid, int64_t now)
{
    list_for_each (queue, &gate.queues, struct gate_queue, link)
        if (queue->lease_client && strcmp(queue->uuid, uuid) == 0 &&
            lease_client_is_unmanaged(queue->lease_client, now))
            return true;
    return false;
}

static void leave(struct gate_queue *queue)
{
    struct lease_client *lease_client = gate_queue_disconnect(queue);

    close(lease_client->socket);
    lease_client_free(lease_client);
    free(lease_client);
    warn_unmanaged(&(struct reason){ "gpuarbd has gone" });
}

static void rejoin(struct gate_queue *queue)
{
    struct lease_client *lease_client = NULL;
    struct reason why;
    int r;

    gate_unlock();
    r = join(queue->uuid, &lease_client, &why);
    gate_lock();
    gate_queue_connect(queue, lease_client);
    if (is_refusal(r) || r == -EPROTONOSUPPORT)
        warn_unmanaged(&why);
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
 * rejoin() and leave() drop the lock. The list walk survives that, because they only get the
 * process's own queues, which are never freed.
 */
void connection_renew(void)
{
    list_for_each (queue, &gate.queues, struct gate_queue, link) {
        if (queue->library_owned)
            continue;
        if (queue->lease_client && lease_client_is_orphaned(queue->lease_client))
            leave(queue);
        if (!queue->lease_client)
            rejoin(queue);
        if (queue->lease_client) {
            report_unpaced(queue->lease_client, &cuda_library);
            report_unpaced(queue->lease_client, &hip_library);
        }
    }
}

/* A child that kept a socket open would hide its parent's death from the daemon. */
void connection_close_in_child(void)
{
    list_for_each (queue, &gate.queues, struct gate_queue, link)
        if (queue->lease_client && !queue->library_owned)
            close(queue->lease_client->socket);
}

static bool open_lease(struct lease_client *lease_client, const char *uuid)
{
    list_for_each (queue, &gate.queues, struct gate_queue, link) {
        if (!queue->library_owned && strcmp(queue->uuid, uuid) == 0) {
            gate_queue_end_job(queue, clock_now());
            gate_queue_wake_daemon(queue);
        }
    }
    return gate_queue_new(uuid, lease_client);
}

static void close_lease(const struct lease_client *lease_client)
{
    list_for_each (queue, &gate.queues, struct gate_queue, link) {
        if (queue->lease_client == lease_client) {
            gate_queue_free(queue);
            return;
        }
    }
}

EXPORTED gate_lease_hook gpuarb_gate_lease;

bool gpuarb_gate_lease(uint32_t layout, struct lease_client *lease_client, const char *uuid,
                       bool open)
{
    bool paces = layout == LEASE_LAYOUT;
    int cancel_state = cancellation_defer();

    gate_lock();
    if (paces && open)
        paces = !gate.closed && open_lease(lease_client, uuid);
    else if (paces)
        close_lease(lease_client);
    gate_unlock();
    cancellation_restore(cancel_state);
    return paces;
}
