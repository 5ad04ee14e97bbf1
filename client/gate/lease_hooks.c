/* The exports through which the client library tells the gate of the program's leases. */
#include <string.h>

#include "client/gate/cancellation.h"
#include "client/gate/connection.h"
#include "client/gate/hook.h"
#include "client/gate/monitor.h"

static bool open_lease(struct lease_client *lease_client, const char *uuid)
{
    list_for_each (queue, &gate.queues, struct gate_queue, link) {
        if (!queue->library_owned && strcmp(queue->uuid, uuid) == 0) {
            gate_queue_end_job(queue, clock_now());
            gate_queue_wake_daemon(queue);
            if (gate_queue_has_leftovers(queue))
                monitor_wake();
        }
    }
    return gate_queue_new(uuid, lease_client);
}

static struct gate_queue *find_in(const struct list *queues,
                                  const struct lease_client *lease_client)
{
    list_for_each (queue, queues, struct gate_queue, link)
        if (queue->lease_client == lease_client)
            return queue;
    return NULL;
}

static struct gate_queue *find_lease(const struct lease_client *lease_client)
{
    struct gate_queue *queue = find_in(&gate.queues, lease_client);

    return queue ? queue : find_in(&gate.pending_leases, lease_client);
}

static void close_lease(const struct lease_client *lease_client)
{
    struct gate_queue *queue = find_lease(lease_client);

    if (queue) {
        connection_hand_over(queue);
        gate_queue_free(queue);
    }
}

/* These two surround the library's calls, which come from outside any hook. */
static int enter_gate(void)
{
    int cancel_state = cancellation_defer();

    gate_entered = true;
    gate_lock();
    return cancel_state;
}

static void leave_gate(int cancel_state)
{
    gate_unlock();
    gate_entered = false;
    cancellation_restore(cancel_state);
}

EXPORTED gate_lease_hook gpuarb_gate_lease;

bool gpuarb_gate_lease(uint32_t layout, struct lease_client *lease_client, const char *uuid,
                       bool open)
{
    bool paces = layout == LEASE_LAYOUT;
    int cancel_state = enter_gate();

    if (paces && open)
        paces = open_lease(lease_client, uuid);
    else if (paces)
        close_lease(lease_client);
    leave_gate(cancel_state);
    return paces;
}

EXPORTED gate_stream_hook gpuarb_gate_stream;

void gpuarb_gate_stream(const struct lease_client *lease_client, void *handle, uintptr_t thread)
{
    int cancel_state = enter_gate();
    struct gate_queue *queue = find_lease(lease_client);

    if (queue)
        gate_queue_name_stream(queue, handle, thread);
    leave_gate(cancel_state);
}

EXPORTED gate_pending_hook gpuarb_gate_pending;

void gpuarb_gate_pending(const struct lease_client *lease_client, bool pending)
{
    int cancel_state = enter_gate();
    struct gate_queue *queue = find_lease(lease_client);

    if (queue)
        list_move_to_end(pending ? &gate.pending_leases : &gate.queues, &queue->link);
    leave_gate(cancel_state);
}

EXPORTED gate_cover_hook gpuarb_gate_cover;

void gpuarb_gate_cover(const char *uuid, bool covers)
{
    int cancel_state = enter_gate();
    struct gate_queue *queue = connection_own_queue(uuid);

    if (queue)
        gate_queue_cover(queue, covers);
    if (queue && gate_queue_has_leftovers(queue))
        monitor_wake();
    leave_gate(cancel_state);
}
