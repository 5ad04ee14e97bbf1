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

struct lease {
    struct list link;
    struct leased_queue *queue;
    pthread_t thread; /* that began it */
    gpuarb_job job;   /* 0 until it is granted */
    bool paced;       /* the gate has it */
    struct gpu_events events;
    int64_t begun_ns;
    int64_t running_ns; /* its work was last known to be unfinished */
};

struct keeper {
    pthread_mutex_t lock; /* never held across a call to the driver or a wait */
    struct map queues;
    struct list open, ending; /* leases */

    pthread_t thread;
    bool started, stopping;
    bool dormant; /* it sleeps until it is roused */
    atomic_uint rousings;
};

void keeper_init(struct keeper *keeper);
void keeper_free(struct keeper *keeper);

/* On 0 the keeper owns the queue. */
int keeper_add_queue(struct keeper *keeper, struct leased_queue *queue, struct reason *why);

/* No lease is released on it after this. Passes over handles of other kinds. */
void keeper_close_queue(struct keeper *keeper, uint64_t handle);

/* Takes the queue for a new lease, which counts as open from now. */
int keeper_new_lease(struct keeper *keeper, gpuarb_queue queue, struct lease **lease,
                     struct reason *why);

/* As lease_client_begin(), or -ECANCELED if the queue has closed. */
int keeper_release(struct keeper *keeper, struct lease *lease, const struct lease_terms *terms);

void keeper_name_lease(struct keeper *keeper, struct lease *lease, gpuarb_job job);

/* Whether this thread has a lease open on a device that comes after this lease's. */
bool keeper_holds_later_device(struct keeper *keeper, const struct lease *lease);

/* Takes the open lease out, or gives NULL. One of the next two calls must follow. */
struct lease *keeper_take_lease(struct keeper *keeper, gpuarb_job job);
void keeper_await_stream(struct keeper *keeper, struct lease *lease);
void keeper_free_lease(struct keeper *keeper, struct lease *lease); /* for any open lease, too */

/* Hands the lease's launches to the gate, if the process has one, and takes them back. */
void gate_open(struct lease *lease);
void gate_close(struct lease *lease);
