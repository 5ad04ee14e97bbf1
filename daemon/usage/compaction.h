/*
 * Shrinks a history of usage by merging its records. Detail is given up first: the exact times, and
 * then the names of a tenant's smallest queues. Totals are lost only when that is not enough.
 */
#pragma once

#include "daemon/usage/record.h"

struct compaction {
    struct usage_table table; /* the caller clears it */
    int64_t now_ms;
};

void compaction_begin(struct compaction *compaction, int64_t now_ms);

/* These return 0 or -ENOMEM. The first is a usage_visitor. */
int compaction_add(void *compaction, const struct usage_record *record);
int compaction_fit(struct compaction *compaction, size_t bytes);
