/* Finds the runs and queues that an Adjust request names, among those that its client oversees. */
#pragma once

#include "daemon/sched/queue.h"

struct selected {
    enum {
        SELECTED_RUN,
        SELECTED_WITH_RUN, /* a queue of a selected run */
        SELECTED_QUEUE,
    } kind;
    uint64_t id;
};

/* Lists the runs first, and then the queues. It holds ids, because its members may end at any time.
 */
struct selection {
    struct selected *items;
    size_t count;
    char tenant[NAME_MAX_BYTES + 1]; /* empty unless the request names a tenant and nothing in it */
};

/* Fails if nothing matches, unless a whole tenant is named. Free the items even after a failure. */
int selection_find(struct request *request, struct selection *selection);

/* Replaces the selection with the run that has this id. */
void selection_of_run(const struct client *client, uint64_t id, struct selection *selection);
