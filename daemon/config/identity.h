/*
 * The facts about a client that rules match on. Each is read when first needed, and then cached.
 * After an error, only identity_clear() may be called.
 */
#pragma once

#include <stdbool.h>
#include <sys/socket.h>

#include "base/reason.h"

struct peer_identity {
    struct ucred peer;
    int socket; /* borrowed; -1 for a caller of the kernel module */

    bool knows_groups;
    gid_t *groups; /* the supplementary groups */
    size_t group_count;
    char *cgroups; /* one line for each hierarchy, with the process's path; NULL until read */
    bool knows_container;
    bool in_our_container;
    unsigned long root_mount; /* 0 until read */
    pid_t proc_pid;           /* the process's number in /proc; 0 until looked up */
};

/* Returns 1 if the client is in the group, 0 if not, or an error if its groups cannot be read. */
int identity_in_group(struct peer_identity *identity, gid_t group, struct reason *why);
int identity_read_cgroups(struct peer_identity *identity, struct reason *why);

/* See container_is_ours(). Returns false if the process has ended or the daemon cannot see it. */
bool identity_in_our_container(struct peer_identity *identity);

/* See container_root_mount(). */
unsigned long identity_root_mount(struct peer_identity *identity);

/*
 * Returns the inode number of the client's pid namespace, or 0 if the daemon cannot tell it.
 * namespace_fd is the client's own /proc/self/ns/pid, or -1 if the client did not send that.
 */
uint64_t identity_pid_namespace(struct peer_identity *identity, int namespace_fd);

/* Returns a pidfd for the client's process, or -1 with errno set. */
int identity_open_pidfd(const struct peer_identity *identity);

void identity_clear(struct peer_identity *identity);
