#include "core/arbiter/fair.h"

#include "core/contract.h"

static int64_t ahead_of(uint64_t a, uint64_t b)
{
    return (int64_t)(a - b);
}

static bool goes_first(const struct heap_node *a, const struct heap_node *b)
{
    const struct fair_member *x = container_of(a, struct fair_member, node);
    const struct fair_member *y = container_of(b, struct fair_member, node);

    if (x->virtual_ns != y->virtual_ns)
        return ahead_of(x->virtual_ns, y->virtual_ns) < 0;
    return x->tie < y->tie;
}

void fair_init(struct fair_set *set)
{
    *set = (struct fair_set){ .heap.before = goes_first };
}

static void bill(struct fair_member *member, uint32_t weight)
{
    member->virtual_ns +=
        (uint64_t)member->unbilled_ns * DEFAULT_WEIGHT / (weight ? weight : DEFAULT_WEIGHT);
    member->unbilled_ns = 0;
}

void fair_charge(struct fair_member *member, uint32_t weight, int64_t used_ns)
{
    member->unbilled_ns += used_ns;
    if (member->unbilled_ns >= QUANTUM_NS)
        bill(member, weight);
}

static void raise_floor(struct fair_set *set)
{
    const struct fair_member *first = heap_first(&set->heap, struct fair_member, node);

    if (first && ahead_of(first->virtual_ns, set->floor_ns) > 0)
        set->floor_ns = first->virtual_ns;
}

void fair_sleep(struct fair_set *set, struct fair_member *member, uint32_t weight)
{
    bill(member, weight);
    raise_floor(set);
    member->owed_ns = (uint64_t)MAX(ahead_of(set->floor_ns, member->virtual_ns), 0);
}

void fair_wake(struct fair_set *set, struct fair_member *member)
{
    raise_floor(set);
    if (ahead_of(set->floor_ns - member->owed_ns, member->virtual_ns) > 0)
        member->virtual_ns = set->floor_ns - member->owed_ns;
}

/* A member that is alone keeps its lead, so it must not raise the floor. */
void fair_settle(struct fair_set *set)
{
    if (set->heap.root && set->heap.root->child)
        raise_floor(set);
}

struct fair_member *fair_first(const struct fair_set *set)
{
    struct fair_member *first = heap_first(&set->heap, struct fair_member, node);

    while (first && first->inner)
        first = heap_first(&first->inner->heap, struct fair_member, node);
    return first;
}

void fair_place(const struct fair_set *set, struct fair_member *member)
{
    member->virtual_ns = set->floor_ns;
    member->owed_ns = 0;
}
