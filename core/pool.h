/*
 * Carves buffers from slabs of device memory, which the caller gets from the driver and gives
 * back. Small buffers share slabs. A large one has a slab to itself, so that a small one can never
 * keep much memory from being released.
 *
 * A slab serves only the owner for which it was added. Memory therefore passes to another owner
 * only by way of the driver, and every new slab is zeroed.
 */
#pragma once

#include "base/list.h"
#include "base/tree.h"

#define POOL_ALIGNMENT 256
#define POOL_SHARED_SLAB_BYTES (32 * MIB)

struct slab {
    uint64_t owner;
    uint64_t bytes;
    uint64_t used;
    bool shared;
    bool retired;
    bool abandoned;
    struct list extents; /* in order of address */
    struct list in_idle;
};

struct extent {
    struct slab *slab;
    uint64_t offset;
    uint64_t bytes;
    bool taken;
    struct list in_slab;
    struct tree_node in_free;
    struct list equals; /* a ring of the free extents with this owner and size */
};

struct pool {
    /*
     * The extents that can be taken, by owner and then by size. Only one of each ring of equals is
     * in a tree, so a tree grows with the number of sizes and not with the number of holes.
     */
    struct tree free_small, free_large;

    struct list idle; /* slabs with nothing taken, the longest idle first */
    uint64_t reserved;
    uint64_t used;
};

void pool_init(struct pool *pool);

/* Takes the free extent that fits best. Returns -ENOSPC if the caller must first add a slab. */
int pool_take(struct pool *pool, uint64_t owner, uint64_t bytes, struct extent **extent);
void pool_give_back(struct pool *pool, struct extent *extent);

/* The size of the slab that the caller should get from the driver for a buffer of this size. */
uint64_t pool_slab_bytes(uint64_t buffer_bytes);
int pool_add_slab(struct pool *pool, struct slab *slab, uint64_t owner, uint64_t bytes,
                  uint64_t buffer_bytes);

/*
 * Call this when the slab's memory is lost. The slab no longer counts, and nothing more is taken
 * from it.
 */
void pool_retire_slab(struct pool *pool, struct slab *slab);

/*
 * Call this when the slab's owner has gone, or must not see what the slab holds. Extents that are
 * given back from now on are not taken again, and the slab is shed as soon as it is idle.
 */
void pool_abandon_slab(struct pool *pool, struct slab *slab);

/*
 * Removes an idle slab for the caller to release, or returns NULL. Retired and abandoned slabs are
 * always shed, and others only while the pool has more than keep_bytes.
 */
struct slab *pool_shed_slab(struct pool *pool, uint64_t keep_bytes);
