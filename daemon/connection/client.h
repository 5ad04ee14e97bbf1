/* A connection: who it is, and what it holds. */
#pragma once

#include <sys/socket.h>

#include "daemon/connection/failures.h"
#include "daemon/state/note.h"
#include "daemon/state/outbox.h"
#include "daemon/state/tenant.h"
#include "proto/gpuarb.pb-c.h"
#include "proto/packet.h"

struct client;

/* How this layer calls the layers above it. server.c supplies the functions. */
struct client_ops {
    void (*request)(struct client *client, const void *packet, size_t size, struct packet_fds *fds);
    void (*resumed)(struct client *client); /* the client has read its backlog of replies */
    void (*dropped)(struct client *client); /* called after its handles have been released */
};

/* A connection's place in it. Starts zeroed. */
struct record_cursor {
    struct record_account *account; /* its tenant's, once it has begun */
    int64_t since_ns;
    uint64_t next;
    uint64_t own_passed; /* how many of its tenant's jobs come before that */
};

struct client {
    struct daemon *daemon;
    struct list in_daemon, in_polled, in_unflushed;
    uint64_t id;
    unsigned refs;
    bool dropped;
    bool broken; /* a reply was lost, so it must be dropped */

    /* Fixed when it connects. */
    struct tenant *tenant;
    struct peer_identity identity;
    pid_t pid;

    /* By the present configuration. */
    const struct rule *rule;
    bool administers;

    bool greeted;
    bool isolated;
    char name[NAME_MAX_BYTES + 1];

    bool local; /* then it has none of the next */
    int fd, pidfd;
    uv_poll_t poll, exit_poll;
    int events;
    struct ring_pair rings;
    uint32_t ring_mark; /* what to read before the next packet on the socket */
    bool ring_is_behind;
    struct outbox outbox;
    size_t unread_bytes; /* what its tenant is charged for the outbox */
    bool socket_full, socket_readable;
    bool paused;
    int64_t active_ns;
    unsigned polled_queues;

    struct map objects;        /* by handle */
    struct map jobs;           /* by the client's number */
    struct list pages;         /* of its open queues */
    struct runner *controlled; /* for a gate's control connection; otherwise NULL */
    uint64_t highest_job;
    struct failures failures;
    struct record_cursor cursor;
    unsigned workers_crashed; /* shared ones, lost when only its jobs were running */
};

/* Whether it may see and adjust what that tenant has. */
static inline bool client_oversees(const struct client *client, const struct tenant *tenant)
{
    return client->tenant == tenant || client->administers;
}

/* Copies a name that a client chose, or refuses a name that is too long or unsafe to print. */
int client_copy_name(char name[NAME_MAX_BYTES + 1], const char *chosen, struct reason *why);
void client_name_after_process(struct client *client);

/* Both take the descriptor. */
void client_accept(struct daemon *daemon, int fd);
void client_reject(int fd, int error, const struct reason *why);

/*
 * A client within the daemon, which acts for that process and is sent nothing. The caller gets a
 * reference, and must drop the client when the process has gone.
 */
int client_open_local(struct daemon *daemon, const struct ucred *peer, struct client **client,
                      struct reason *why);

/* After a reload. One whose rule can no longer be told loses its connection. */
void client_match_rule_again(struct client *client);

/* A dropped client's struct stays until the last reference goes; sending to it does nothing. */
struct client *client_ref(struct client *client);
void client_unref(struct client *client);

/* Cancels its jobs and ends its handles. With an error, tries to tell it why. */
void client_drop(struct client *client, int error, const struct reason *why);

void clients_drop_all(struct daemon *daemon);
