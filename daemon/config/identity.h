/* Who a client is, as far as the rules ask. Each fact is learnt once, and then never changes. */
#pragma once

#include <stdbool.h>
#include <sys/socket.h>

#include "base/reason.h"

struct peer_identity {
    struct ucred peer;
    int socket; /* borrowed; -1 for a caller of the kernel module */

    bool knows_groups;
    gid_t *groups; /* the supplementary ones */
    size_t group_count;
    char *cgroups; /* its path in each hierarchy, each ended by a newline; NULL until needed */
};

/* 1 or 0, or an error if it cannot be told. */
int identity_in_group(struct peer_identity *identity, gid_t group, struct reason *why);
int identity_read_cgroups(struct peer_identity *identity, struct reason *why);

/* For the peer's process. -1 where there is none to be had. */
int identity_open_pidfd(const struct peer_identity *identity);

void identity_clear(struct peer_identity *identity);
