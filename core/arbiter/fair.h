/*
 * Shares time by weight. Each member has a virtual time, which use advances and weight slows, and
 * the lowest goes first. Use is billed a quantum at a time, so that members take turns of some
 * length. One that goes to sleep keeps what it was owed or owing, and earns nothing meanwhile.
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
    uint64_t owed_ns;    /* while asleep */
    int64_t unbilled_ns;
    uint64_t tie; /* lower wins among equals */
};

/* The caller pushes members that are awake, and takes one out before anything changes its key. */
struct fair_set {
    struct heap heap;
    uint64_t floor_ns; /* how far the members that are awake have got */
};

void fair_init(struct fair_set *set);
void fair_charge(struct fair_member *member, uint32_t weight, int64_t used_ns);
void fair_sleep(struct fair_set *set, struct fair_member *member, uint32_t weight);
void fair_wake(struct fair_set *set, struct fair_member *member);

/* For a member whose virtual time comes from another set. */
void fair_place(const struct fair_set *set, struct fair_member *member);
