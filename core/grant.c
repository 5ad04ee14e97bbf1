#include "core/grant.h"

bool grant_equal(const struct grant *a, const struct grant *b)
{
    return a->go == b->go && a->contested == b->contested &&
           a->rivals_periodic == b->rivals_periodic && a->preemptible == b->preemptible &&
           a->outranked_in_worker == b->outranked_in_worker && a->level == b->level &&
           a->allowance_ns == b->allowance_ns && a->report_ns == b->report_ns &&
           a->budget_ns == b->budget_ns && a->gap.opened_ns == b->gap.opened_ns &&
           a->gap.ends_ns == b->gap.ends_ns && a->gap.longest_ns == b->gap.longest_ns &&
           rank_compare(a->rank, b->rank) == 0 && cu_set_equal(&a->cus, &b->cus);
}
