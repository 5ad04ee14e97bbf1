/* What a queue asks for. docs/scheduling.md says what each term does. */
#pragma once

#include "core/cu_set.h"

enum {
    DEFAULT_WEIGHT = 100,
    WEIGHT_MAX = 10000,
};

/* Zero is each term's default, or "none". */
struct contract {
    int32_t priority;
    int64_t deadline_ns;
    int64_t period_ns;
    int64_t budget_ns;
    int64_t timeout_ns;
    uint32_t weight;
    uint32_t cap; /* percent of the device's time */
    uint32_t cu_count;
    bool has_mask;
    struct cu_set mask;
    bool exclusive;
    bool overlap;
    bool skip_late;
    bool out_of_order;
};

/* The time within which a reservation's budget is served, from the start of its period. */
static inline int64_t contract_window(const struct contract *contract)
{
    return contract->deadline_ns ? MIN(contract->deadline_ns, contract->period_ns)
                                 : contract->period_ns;
}
