/* Finds the runs and queues that an Adjust request names, among those that its client oversees. */
#pragma once

#include "base/text.h"
#include "daemon/sched/queue.h"

struct selected {
    enum {
        SELECTED_RUN,
        SELECTED_WITH_RUN, /* a queue of a selected run */
        SELECTED_QUEUE,
    } kind;
    uint64_t id;
};

struct criteria {
    const struct client *client;
    char tenant[NAME_MAX_BYTES + 1]; /* empty: any */
    enum {
        BY_ID,
        BY_NAME,
        BY_PATTERN,
        BY_TENANT,
    } by;
    uint64_t id;
    char name[NAME_MAX_BYTES + 1];
};

/* Lists the runs first, and then the queues. It holds ids, because its members may end at any time.
 */
struct selection {
    struct selected *items;
    size_t count;
    char tenant[NAME_MAX_BYTES + 1]; /* empty unless the request names a tenant and nothing in it */

    /* The state of the search. */
    struct criteria criteria;
    uint64_t passed_id, last_id;
    size_t with_runs;   /* how many of the items are SELECTED_WITH_RUN */
    struct guess guess; /* the queue's name that is closest to a name that has not matched */
    char closest[NAME_MAX_BYTES + 1]; /* a copy of that name, because the queue may close */
};

/* Each of these begins a search, and empties the selection. Free the items even after a failure. */
int selection_begin(struct request *request, struct selection *selection);
int selection_begin_with_run(struct selection *selection, uint64_t id, struct reason *why);

/*
 * Looks at one queue, and returns REQUEST_UNFINISHED if the search must go on. At its end, the
 * search fails if nothing has matched, unless a whole tenant was named.
 */
int selection_continue(struct selection *selection, struct reason *why);
