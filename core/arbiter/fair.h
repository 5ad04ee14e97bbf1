/*
 * Weighted fair queueing. Each member has a virtual time, which advances by its use divided by its
 * weight, and the member with the lowest goes first. Use is billed a quantum at a time, so that
 * turns have some length. A member that sleeps keeps its lead or lag, and earns no credit
 * meanwhile.
 */
#pragma once

#include "base/clock.h"
#include "base/heap.h"

/* Long enough that a context switch for each turn costs about 2%. */
#define QUANTUM_NS (8 * MSEC)

/* Starts zeroed. */
struct fair_member {
    struct heap_node node;
    uint64_t virtual_ns; /* wraps */
    uint64_t owed_ns;    /* how far behind the floor it was when it went to sleep */
    int64_t unbilled_ns;
    uint64_t tie;                 /* breaks ties in virtual time; the lower wins */
    const struct fair_set *inner; /* the members that this member stands for, or NULL */
};

/*
 * The caller pushes the members that are awake onto the heap, and removes a member before anything
 * changes its virtual time.
 */
struct fair_set {
    struct heap heap;
    uint64_t floor_ns; /* the lowest virtual time among awake members; it never falls */
};

void fair_init(struct fair_set *set);
void fair_charge(struct fair_member *member, uint32_t weight, int64_t used_ns);
void fair_sleep(struct fair_set *set, struct fair_member *member, uint32_t weight);
void fair_wake(struct fair_set *set, struct fair_member *member);

/*
 * Call this once all awake members are on the heap. If they later sleep all at once, as under a
 * shared cap, the floor is then still where they were.
 */
void fair_settle(struct fair_set *set);

/* Returns the member that goes first, looking inside those that stand for others, or NULL. */
struct fair_member *fair_first(const struct fair_set *set);

/* Starts a member at the set's floor, because its virtual time comes from another set. */
void fair_place(const struct fair_set *set, struct fair_member *member);
