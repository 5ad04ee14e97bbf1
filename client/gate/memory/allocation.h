/* The table of the program's live allocations. Call everything here with the memory lock. */
#pragma once

#include "client/gate/memory/account.h"

/* Drivers give whole pages of this size to an allocation of more than half a page. */
#define PAGE_BYTES (2 * MIB)

enum allocation_kind {
    /* These are found by address. */
    ALLOCATION_LINEAR,
    ALLOCATION_MANAGED,
    ALLOCATION_POOLED,  /* its pool bears the charge */
    ALLOCATION_MAPPING, /* its physical memory bears the charge */

    /* These are found by handle. */
    ALLOCATION_PHYSICAL,
    ALLOCATION_ARRAY,
};

/* What the gate has put in place of the driver's own memory, to be able to move it. */
struct backing {
    void (*release)(struct backing *backing); /* called with the memory lock */
};

struct allocation {
    enum allocation_kind kind;
    uint64_t key; /* an address or a handle */
    uint64_t bytes;
    uint64_t charged; /* what is refunded when the allocation ends */
    struct memory_account *account;
    struct list in_account;
    void *context; /* the allocation ends with this context; NULL if it outlives contexts */
    struct backing *backing; /* or NULL */

    struct memory_pool *pool;    /* of pooled memory */
    struct allocation *physical; /* of a mapping */
    unsigned handles;            /* of physical memory: those that the program has to release */
    unsigned users;              /* of physical memory: its handles and mappings */
};

/* Makes the allocation one that can be found, or stops that. Returns false when out of memory. */
bool allocation_insert(struct allocation *allocation);
void allocation_remove(struct allocation *allocation);

/* Returns an allocation that has any of these addresses, or NULL. */
struct allocation *allocation_overlapping(uint64_t address, uint64_t bytes);
struct allocation *allocation_of_handle(enum allocation_kind kind, uint64_t handle);

void allocations_reset_in_child(void);
