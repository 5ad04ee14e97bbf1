/* What queues and tenants have done. A tenant's ledger outlives it, so its totals only grow. */
#pragma once

#include "core/arbiter/arbiter.h"
#include "daemon/server.h"

enum {
    WAIT_BOUNDS = 16,
    DORMANT_LEDGERS_MAX = 1024, /* past this, the one longest unused is forgotten */
};

extern const int64_t wait_bounds_ns[WAIT_BOUNDS];

/* Of jobs that have ended. The times are of those that ran to their end. */
struct tally {
    uint64_t ended[OUTCOME_COUNT];
    int64_t wait_ns, run_ns;
    uint64_t waits[WAIT_BOUNDS + 1]; /* by the first bound that each is within */
};

struct ledger {
    struct list in_server; /* by when it was opened or last fell dormant */
    char name[NAME_MAX_BYTES + 1];
    struct tenant *tenant; /* NULL while it is dormant */
    struct {
        struct tally tally;
        int64_t used_ns; /* before its present tenant came */
        struct saved_usage
            saved_usage; /* so that to connect anew is no way round a cap or a weight */
    } on_device[];
};

void tally_add(struct tally *tally, enum outcome outcome, int64_t wait_ns, int64_t run_ns);

/* Gives the tenant the ledger of its name, old or new. Returns 0 or -ENOMEM. */
int ledger_open(struct server *server, struct tenant *tenant);
void ledger_close(struct server *server, struct tenant *tenant);
int64_t ledger_used_ns(const struct ledger *ledger, size_t device);

void ledgers_free(struct server *server);
