#include "daemon/connection/failures.h"

#include <stdlib.h>

#include "base/util.h"

enum {
    FAILURES_KEPT = 4096
};

static void forget(struct failures *failures, uint64_t number)
{
    map_remove(&failures->by_number, number);
    failures->forgotten_through = MAX(failures->forgotten_through, number);
}

void failures_add(struct failures *failures, uint64_t number, enum outcome outcome)
{
    struct failure *slot;

    if (!failures->ring)
        failures->ring = calloc(FAILURES_KEPT, sizeof(*failures->ring));
    if (!failures->ring) {
        forget(failures, number);
        return;
    }
    slot = &failures->ring[failures->count++ % FAILURES_KEPT];
    if (slot->number)
        forget(failures, slot->number);
    *slot = (struct failure){ number, outcome };
    if (map_put(&failures->by_number, number, slot) < 0)
        forget(failures, number);
}

void failures_retract(struct failures *failures, uint64_t number)
{
    struct failure *slot = map_remove(&failures->by_number, number);

    if (slot)
        slot->number = 0;
}

enum outcome failures_recall(const struct failures *failures, uint64_t number)
{
    const struct failure *failure = map_get(&failures->by_number, number);

    if (failure)
        return failure->outcome;
    return number > failures->forgotten_through ? OUTCOME_OK : OUTCOME_NONE;
}

void failures_clear(struct failures *failures)
{
    map_clear(&failures->by_number);
    free(failures->ring);
}
