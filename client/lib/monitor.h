/*
 * A client's leased queues and their leases, and the one thread that the library ever starts. While
 * there are leases it shows the daemon signs of life, and it ends each as its stream runs dry.
 */
#pragma once

#include "base/list.h"
#include "base/map.h"
#include "client/common/lease_client.h"
#include "client/lib/gpu_events.h"

struct leased_queue {
    struct lease_client lease_client;
    const struct gpuarb_device *device;

    /* Under the keeper's lock. */
    unsigned refs;
    bool closed;
    bool taken; /* a lease is beginning or open */
};

struct client_lease {
    struct list link;
    struct leased_queue *queue;
    pthread_t thread; /* that began it */
    gpuarb_job job;   /* 0 until it is granted */
    bool paced;       /* the gate has it */
    struct gpu_events events;
    int64_t begun_ns;
    int64_t running_ns; /* its work was last known to be unfinished */
};

struct lease_monitor {
    pthread_mutex_t lock; /* never held across a call to the driver or a wait */
    struct map queues;
    struct list open, ending; /* leases */

    pthread_t thread;
    bool started, stopping;
    bool sleeping; /* it sleeps until it is roused */
    atomic_uint wakeups;
};

void lease_monitor_init(struct lease_monitor *monitor);
void lease_monitor_free(struct lease_monitor *monitor);

/* On 0 the keeper owns the queue. */
int lease_monitor_add_queue(struct lease_monitor *monitor, struct leased_queue *queue,
                            struct reason *why);

/* No lease is released on it after this. Passes over handles of other kinds. */
void lease_monitor_close_queue(struct lease_monitor *monitor, uint64_t handle);

/* Takes the queue for a new lease, which counts as open from now. */
int lease_monitor_new_lease(struct lease_monitor *monitor, gpuarb_queue queue,
                            struct client_lease **lease, struct reason *why);

/* As lease_client_begin(), or -ECANCELED if the queue has closed. */
int lease_monitor_release(struct lease_monitor *monitor, struct client_lease *lease,
                          const struct lease_terms *terms);

void lease_monitor_set_job(struct lease_monitor *monitor, struct client_lease *lease,
                           gpuarb_job job);

/* Whether this thread has a lease open on a device that comes after this lease's. */
bool lease_monitor_holds_later_device(struct lease_monitor *monitor,
                                      const struct client_lease *lease);

/* Takes the open lease out, or gives NULL. One of the next two calls must follow. */
struct client_lease *lease_monitor_take_lease(struct lease_monitor *monitor, gpuarb_job job);
void lease_monitor_await_stream(struct lease_monitor *monitor, struct client_lease *lease);
void lease_monitor_free_lease(struct lease_monitor *monitor,
                              struct client_lease *lease); /* for any open lease, too */

/* Hands the lease's launches to the gate, if the process has one, and takes them back. */
void lease_attach_gate(struct client_lease *lease);
void lease_detach_gate(struct client_lease *lease);
