#include "core/pool.h"

#include <errno.h>
#include <stdlib.h>

#include "core/invariant.h"

static bool is_small(uint64_t bytes)
{
    return round_up(bytes, POOL_ALIGNMENT) < POOL_SHARED_SLAB_BYTES / 2;
}

void pool_init(struct pool *pool)
{
    *pool = (struct pool){ 0 };
    list_init(&pool->free);
    list_init(&pool->idle);
}

static int add_free_extent(struct pool *pool, struct slab *slab, struct list *before,
                           uint64_t offset, uint64_t bytes)
{
    struct extent *extent = malloc(sizeof(*extent));

    if (!extent)
        return -ENOMEM;
    *extent = (struct extent){ .slab = slab, .offset = offset, .bytes = bytes };
    list_insert_before(before, &extent->in_slab);
    list_append(&pool->free, &extent->in_free);
    return 0;
}

static void delete_extent(struct extent *extent)
{
    list_remove(&extent->in_slab);
    list_remove(&extent->in_free);
    free(extent);
}

static bool suits(const struct extent *extent, uint64_t bytes)
{
    const struct slab *slab = extent->slab;

    if (slab->retired || extent->bytes < bytes || slab->shared != is_small(bytes))
        return false;
    return slab->shared || (slab->used == 0 && bytes >= slab->bytes / 2);
}

static struct extent *best_fit(struct pool *pool, uint64_t bytes)
{
    struct extent *best = NULL;

    list_for_each (extent, &pool->free, struct extent, in_free) {
        if (suits(extent, bytes) && (!best || extent->bytes < best->bytes))
            best = extent;
        if (best && best->bytes == bytes)
            break;
    }
    return best;
}

int pool_take(struct pool *pool, uint64_t bytes, struct extent **extent)
{
    struct extent *found;

    bytes = round_up(bytes, POOL_ALIGNMENT);
    found = best_fit(pool, bytes);
    if (!found)
        return -ENOSPC;
    if (found->bytes > bytes && add_free_extent(pool, found->slab, found->in_slab.next,
                                                found->offset + bytes, found->bytes - bytes) < 0)
        return -ENOMEM;

    found->bytes = bytes;
    found->taken = true;
    list_remove(&found->in_free);
    list_remove(&found->slab->in_idle);
    found->slab->used += bytes;
    pool->used += bytes;
    INVARIANT(found->slab->used <= found->slab->bytes && pool->used <= pool->reserved);
    *extent = found;
    return 0;
}

static void absorb_if_free(struct extent *extent, struct list *link)
{
    struct extent *other = list_at(&extent->slab->extents, link, struct extent, in_slab);

    if (other && !other->taken) {
        INVARIANT(other->offset + other->bytes == extent->offset ||
                  extent->offset + extent->bytes == other->offset);
        extent->offset = MIN(extent->offset, other->offset);
        extent->bytes += other->bytes;
        delete_extent(other);
    }
}

/* Retired slabs go to the front of the idle list, so that they are shed whatever the threshold. */
static void update_idle_list(struct pool *pool, struct slab *slab)
{
    list_remove(&slab->in_idle);
    if (slab->used == 0)
        list_insert_before(slab->retired ? pool->idle.next : &pool->idle, &slab->in_idle);
}

void pool_give_back(struct pool *pool, struct extent *extent)
{
    struct slab *slab = extent->slab;

    INVARIANT(extent->taken && extent->bytes <= slab->used);
    slab->used -= extent->bytes;
    if (!slab->retired)
        pool->used -= extent->bytes;
    extent->taken = false;
    list_append(&pool->free, &extent->in_free);
    absorb_if_free(extent, extent->in_slab.prev);
    absorb_if_free(extent, extent->in_slab.next);
    update_idle_list(pool, slab);
}

uint64_t pool_slab_bytes(uint64_t buffer_bytes)
{
    return is_small(buffer_bytes) ? POOL_SHARED_SLAB_BYTES : buffer_bytes;
}

int pool_add_slab(struct pool *pool, struct slab *slab, uint64_t bytes, uint64_t buffer_bytes)
{
    *slab = (struct slab){ .bytes = bytes, .shared = is_small(buffer_bytes) };
    list_init(&slab->extents);
    list_init(&slab->in_idle);
    if (add_free_extent(pool, slab, &slab->extents, 0, bytes) < 0)
        return -ENOMEM;
    pool->reserved += bytes;
    update_idle_list(pool, slab);
    return 0;
}

void pool_retire_slab(struct pool *pool, struct slab *slab)
{
    if (slab->retired)
        return;
    INVARIANT(slab->bytes <= pool->reserved && slab->used <= pool->used);
    slab->retired = true;
    pool->reserved -= slab->bytes;
    pool->used -= slab->used;
    update_idle_list(pool, slab);
}

struct slab *pool_shed_slab(struct pool *pool, uint64_t keep_bytes)
{
    struct slab *slab = list_first(&pool->idle, struct slab, in_idle);

    if (!slab || (!slab->retired && pool->reserved <= keep_bytes))
        return NULL;
    INVARIANT(slab->used == 0 && slab->extents.next == slab->extents.prev);
    pool_retire_slab(pool, slab);
    list_remove(&slab->in_idle);
    delete_extent(container_of(slab->extents.next, struct extent, in_slab));
    return slab;
}
