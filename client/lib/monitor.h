/*
 * A client's leased queues and their leases, and a thread that watches them.
 * While there are leases, that thread sends the daemon heartbeats, and ends each lease when the
 * work in its stream has finished.
 */
#pragma once

#include "base/list.h"
#include "base/map.h"
#include "client/common/lease_client.h"
#include "client/lib/gpu_events.h"
#include "proto/limits.h"

struct queue_page {
    struct lease_client lease_client;
    struct queue_page *next;
    bool taken; /* by a lease that is waiting or open; the monitor's lock guards this and `next` */
};

struct leased_queue {
    struct queue_page first;
    const struct gpuarb_device *device;

    /* The monitor's lock guards these. */
    unsigned refs;
    bool closed;
};

enum lease_phase {
    LEASE_ACQUIRING, /* a thread is waiting for the grant, and only that thread may free the lease
                      */
    LEASE_PENDING,   /* no thread is waiting, and the grant has not been taken */
    LEASE_OPEN,
};

struct client_lease {
    struct list link;
    struct leased_queue *queue;
    struct queue_page *page;
    pthread_t thread;       /* the thread that began the lease */
    gpuarb_job job;         /* 0 until gpuarb_lease_begin() returns it */
    enum lease_phase phase; /* the monitor's lock guards this and `job` */
    atomic_bool withdrawn;  /* the lease was ended while it was acquiring */
    struct lease_terms terms;
    char label[LABEL_MAX_BYTES + 1];
    bool released;  /* the page has the job */
    bool paced;     /* the gate is pacing the lease's launches */
    bool set_aside; /* the gate knows that the lease waits for its first grant */
    bool covers;    /* the gate knows that the lease pays for the work in its stream */
    struct gpu_events events;
    int64_t begun_ns;
    int64_t running_ns; /* when the lease's work was last known to be unfinished */
};

struct lease_monitor {
    pthread_mutex_t lock; /* never held across a call to the driver or a wait */
    struct map queues;
    struct list open, ending; /* leases before and after gpuarb_lease_end() */

    pthread_t thread;
    bool started, stopping;
    bool sleeping; /* the thread sends no heartbeats until it is woken */
    atomic_uint wakeups;
};

void lease_monitor_init(struct lease_monitor *monitor);
void lease_monitor_free(struct lease_monitor *monitor);

/* On success, the monitor owns the queue. */
int lease_monitor_add_queue(struct lease_monitor *monitor, struct leased_queue *queue,
                            struct reason *why);

/* No lease can begin on the queue after this. A handle that is not a leased queue is ignored. */
void lease_monitor_close_queue(struct lease_monitor *monitor, uint64_t handle);

/* Reserves a page of the queue for a new lease, which counts as open from now on. */
int lease_monitor_new_lease(struct lease_monitor *monitor, gpuarb_queue queue,
                            struct client_lease **lease, struct reason *why);

/* Fails with -EDQUOT if the daemon has no room for that page of the queue, and so ignores it. */
int leased_queue_check_page(const struct leased_queue *queue, const struct queue_page *page,
                            struct reason *why);

/* Calls lease_client_begin(), or returns -ECANCELED if the queue has closed. */
int lease_monitor_release(struct lease_monitor *monitor, struct client_lease *lease);

/* Ends the acquiring phase. Returns false, and changes nothing, if the lease has been withdrawn. */
bool lease_monitor_set_phase(struct lease_monitor *monitor, struct client_lease *lease,
                             enum lease_phase phase);

/* Makes a pending lease acquiring again. For a lease that is open already, *lease is NULL. */
int lease_monitor_resume(struct lease_monitor *monitor, gpuarb_job job, struct client_lease **lease,
                         struct reason *why);

/* If the job is a lease that waits for its grant, asks for a notice of its page's next change. */
void lease_monitor_ask_for_notice(struct lease_monitor *monitor, gpuarb_job job);

/* Calls `found`, with the monitor's lock, for each pending lease that will get no notice. */
void lease_monitor_find_unanswered(struct lease_monitor *monitor, bool disconnected,
                                   void (*found)(void *context, gpuarb_job job), void *context);

/* Whether this thread has a lease open on a device that comes after this lease's. */
bool lease_monitor_holds_later_device(struct lease_monitor *monitor,
                                      const struct client_lease *lease);

/*
 * Removes a pending or open lease, and one of the next two functions must follow. An acquiring
 * lease is only marked as withdrawn, and *lease is then NULL.
 */
int lease_monitor_take_lease(struct lease_monitor *monitor, gpuarb_job job,
                             struct client_lease **lease, struct reason *why);
void lease_monitor_await_stream(struct lease_monitor *monitor, struct client_lease *lease);
void lease_monitor_free_lease(struct lease_monitor *monitor,
                              /* Also takes a lease that is still open. */
                              struct client_lease *lease);

/* These hand the lease's launches to the gate, if the process has one, and take them back. */
void lease_attach_gate(struct client_lease *lease);
void lease_detach_gate(struct client_lease *lease);

/* Tells the gate whether a paced lease has been left waiting for its first grant. */
void lease_set_pending(struct client_lease *lease, bool pending);

/* Tells the gate whether a paced lease pays for the work that is still in its stream. */
void lease_set_cover(struct client_lease *lease, bool covers);
