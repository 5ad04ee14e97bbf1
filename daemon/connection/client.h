/* A client is one connection to the daemon, with its identity and the objects that it holds. */
#pragma once

#include <sys/socket.h>

#include "daemon/connection/failures.h"
#include "daemon/state/chore.h"
#include "daemon/state/note.h"
#include "daemon/state/outbox.h"
#include "daemon/state/run.h"
#include "proto/contract_text.h"
#include "proto/gpuarb.pb-c.h"
#include "proto/packet.h"

struct client;

/* How this layer calls the layers above it. server.c supplies the functions. */
struct client_ops {
    void (*request)(struct client *client, const void *packet, size_t size, struct packet_fds *fds);
    void (*resumed)(struct client *client); /* the client has read its backlog of replies */
    void (*dropped)(struct client *client); /* called after its handles have been released */
};

/* A connection's position in the flight recorder. It starts zeroed. */
struct record_cursor {
    struct record_account *account; /* the tenant's account; NULL until the first read */
    int64_t since_ns;
    uint64_t next;
    uint64_t own_passed; /* how many of the tenant's own jobs were recorded before next */
};

struct client {
    struct daemon *daemon;
    struct list in_daemon, in_polled, in_unflushed;
    uint64_t id;
    unsigned refs;
    bool leaving; /* its teardown has been started or deferred */
    bool dropped;
    struct chore teardown;
    bool sent_early; /* a reply went into the ring, and the client may yet need a kick */
    bool broken;     /* a reply could not be queued, so the client must be dropped */

    /* These are fixed when the client connects. */
    struct tenant *tenant;
    struct peer_identity identity;
    pid_t pid;
    char socket_class[NAME_MAX_BYTES + 1]; /* empty unless it came through a class's socket */

    /* A reload can change these. */
    const struct rule *rule;
    bool administers;
    const struct service_class *service_class; /* NULL if it has none, or has been dropped */
    char class_name[NAME_MAX_BYTES + 1];       /* empty if it has none; this outlasts a drop */

    bool greeted;
    struct tenant_run *run; /* NULL unless the Hello named a run */
    char name[NAME_MAX_BYTES + 1];
    struct written_contract written; /* from the process's environment */
    int written_error;               /* not 0 if some of that was malformed or refused */
    struct reason written_why;

    /* These decide which worker runs the client's jobs; see context.h. */
    bool isolated;
    char context[NAME_MAX_BYTES + 1]; /* as the client named it, or empty */
    uint64_t pid_namespace;           /* known only if the client named a context */
    uint64_t process_id; /* the same for a process's connections; 0 until it opens a hosted queue */

    int fd, pidfd; /* fd is -1 for a client with no socket or rings; see client_open() */
    uv_poll_t poll;
    int events;
    struct ring_pair rings;
    uint32_t ring_mark; /* how far to read the ring before the socket's next packet */
    bool ring_is_behind;
    struct outbox outbox;
    size_t unread_bytes; /* the tenant's current charge for the outbox */
    bool socket_full, socket_readable;
    unsigned pauses;
    int64_t active_ns;
    unsigned polled_queues;

    struct map objects;        /* by handle */
    struct list handles;       /* the same objects, in the order in which a drop releases them */
    struct map jobs;           /* pending jobs, by the client's own job number */
    struct list pages;         /* the client's open queues that have lease pages */
    struct runner *controlled; /* NULL unless this is a gate's control connection */
    struct runner *swapping;   /* NULL unless it reports movable memory, or asks for room */
    uint64_t highest_job;
    uint64_t hosted_jobs, buffers; /* what a restart would take from the client */
    int64_t hosted_ns;             /* when the client last released a hosted job */
    struct failures failures;
    struct exchange *exchange;          /* NULL outside a named context */
    struct map imports;                 /* other clients' pending jobs, by this client's numbers */
    struct ended_import *ended_imports; /* see sched/job_sharing.c */
    struct record_cursor cursor;
};

/* Whether the client may see and adjust the tenant's queues and workers. */
static inline bool client_oversees(const struct client *client, const struct tenant *tenant)
{
    return client->tenant == tenant || client->administers;
}

/* Copies a name that a client chose, or refuses a name that is too long or unsafe to print. */
int client_copy_name(char name[NAME_MAX_BYTES + 1], const char *chosen, struct reason *why);
void client_name_after_process(struct client *client);

/* Makes the client a member of the run that its Hello names. */
int client_join_run(struct client *client, const Gpuarb__Run *named, struct reason *why);

/*
 * Creates a client for a new connection. On success the client owns the descriptor. socket_class is
 * empty for the daemon's main socket.
 */
int client_accept(struct daemon *daemon, int fd, const char *socket_class, struct reason *why);

/*
 * Creates a client for the given process, and returns a reference. The client has no socket and is
 * sent no replies, and the caller must drop it when the process has exited.
 */
int client_open(struct daemon *daemon, const struct ucred *peer, struct client **client,
                struct reason *why);

/*
 * Finds the client's rule after a reload. Returns false, without a match, for a client that is
 * leaving or is now dropped because the rules cannot be evaluated.
 */
bool client_match_rule_again(struct client *client, struct rule_match *match);

/* A dropped client's struct stays valid until its last reference is released. */
struct client *client_ref(struct client *client);
void client_unref(struct client *client);

/*
 * Disconnects the client and releases its handles, which cancels its jobs. With an error, this
 * first tries to send the client the reason. A client with many handles releases the rest of them
 * in a chore, and stays in the daemon's list until then.
 */
void client_drop(struct client *client, int error, const struct reason *why);

/* Lets the loop see the exits of clients' processes. Call this before the first client_accept(). */
int clients_watch_exits(struct daemon *daemon, struct reason *why);

/* Stops listening to the client, and leaves the drop to a chore. */
void client_drop_later(struct client *client);

void clients_drop_all(struct daemon *daemon);
