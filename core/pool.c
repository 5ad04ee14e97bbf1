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
    list_init(&pool->idle);
}

static struct tree *free_extents(struct pool *pool, bool small)
{
    return small ? &pool->free_small : &pool->free_large;
}

static struct tree_key key_for(uint64_t owner, uint64_t bytes)
{
    return (struct tree_key){ (int64_t)owner, (int64_t)MIN(bytes, INT64_MAX) };
}

static bool is_useless(const struct slab *slab)
{
    return slab->retired || slab->abandoned;
}

/* Returns the smallest free extent that has this key or a later one. */
static struct extent *first_from(struct tree *tree, struct tree_key key)
{
    return tree_item(tree_first_from(tree, key), struct extent, in_free);
}

/* A large buffer's slab can be taken again only as a whole. */
static void list_if_usable(struct pool *pool, struct extent *extent)
{
    const struct slab *slab = extent->slab;
    struct tree *tree = free_extents(pool, slab->shared);
    struct tree_key key = key_for(slab->owner, extent->bytes);
    struct extent *equal;

    if (is_useless(slab) || (!slab->shared && extent->bytes != slab->bytes))
        return;
    equal = first_from(tree, key);
    if (equal && equal->in_free.key.major == key.major && equal->in_free.key.minor == key.minor)
        list_append(&equal->equals, &extent->equals);
    else
        tree_insert(tree, &extent->in_free, key);
}

static void unlist(struct pool *pool, struct extent *extent)
{
    struct tree *tree = free_extents(pool, extent->slab->shared);
    struct extent *heir = list_first(&extent->equals, struct extent, equals);

    list_remove(&extent->equals);
    if (!tree_node_linked(&extent->in_free))
        return;
    tree_remove(tree, &extent->in_free);
    if (heir)
        tree_insert(tree, &heir->in_free, extent->in_free.key);
}

static int add_free_extent(struct pool *pool, struct slab *slab, struct list *before,
                           uint64_t offset, uint64_t bytes)
{
    struct extent *extent = malloc(sizeof(*extent));

    if (!extent)
        return -ENOMEM;
    *extent = (struct extent){ .slab = slab, .offset = offset, .bytes = bytes };
    list_init(&extent->equals);
    list_insert_before(before, &extent->in_slab);
    list_if_usable(pool, extent);
    return 0;
}

static void delete_extent(struct pool *pool, struct extent *extent)
{
    list_remove(&extent->in_slab);
    unlist(pool, extent);
    free(extent);
}

/* A large buffer must fill at least half of its slab. */
static struct extent *best_fit(struct pool *pool, uint64_t owner, uint64_t bytes)
{
    struct extent *best = first_from(free_extents(pool, is_small(bytes)), key_for(owner, bytes));

    if (!best || best->slab->owner != owner)
        return NULL;
    return best->slab->shared || bytes >= best->bytes / 2 ? best : NULL;
}

int pool_take(struct pool *pool, uint64_t owner, uint64_t bytes, struct extent **extent)
{
    struct extent *found;

    bytes = round_up(bytes, POOL_ALIGNMENT);
    found = best_fit(pool, owner, bytes);
    if (!found)
        return -ENOSPC;
    if (found->bytes > bytes && add_free_extent(pool, found->slab, found->in_slab.next,
                                                found->offset + bytes, found->bytes - bytes) < 0)
        return -ENOMEM;

    found->bytes = bytes;
    found->taken = true;
    unlist(pool, found);
    list_remove(&found->slab->in_idle);
    found->slab->used += bytes;
    pool->used += bytes;
    INVARIANT(found->slab->used <= found->slab->bytes && pool->used <= pool->reserved);
    *extent = found;
    return 0;
}

static void absorb_if_free(struct pool *pool, struct extent *extent, struct list *link)
{
    struct extent *other = list_at(&extent->slab->extents, link, struct extent, in_slab);

    if (other && !other->taken) {
        INVARIANT(other->offset + other->bytes == extent->offset ||
                  extent->offset + extent->bytes == other->offset);
        extent->offset = MIN(extent->offset, other->offset);
        extent->bytes += other->bytes;
        delete_extent(pool, other);
    }
}

/* Useless slabs go to the front of the idle list, so that they are shed whatever the threshold. */
static void update_idle_list(struct pool *pool, struct slab *slab)
{
    list_remove(&slab->in_idle);
    if (slab->used == 0)
        list_insert_before(is_useless(slab) ? pool->idle.next : &pool->idle, &slab->in_idle);
}

void pool_give_back(struct pool *pool, struct extent *extent)
{
    struct slab *slab = extent->slab;

    INVARIANT(extent->taken && extent->bytes <= slab->used);
    slab->used -= extent->bytes;
    if (!slab->retired)
        pool->used -= extent->bytes;
    extent->taken = false;
    absorb_if_free(pool, extent, extent->in_slab.prev);
    absorb_if_free(pool, extent, extent->in_slab.next);
    list_if_usable(pool, extent);
    update_idle_list(pool, slab);
}

uint64_t pool_slab_bytes(uint64_t buffer_bytes)
{
    return is_small(buffer_bytes) ? POOL_SHARED_SLAB_BYTES : buffer_bytes;
}

int pool_add_slab(struct pool *pool, struct slab *slab, uint64_t owner, uint64_t bytes,
                  uint64_t buffer_bytes)
{
    *slab = (struct slab){ .owner = owner, .bytes = bytes, .shared = is_small(buffer_bytes) };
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
    list_for_each (extent, &slab->extents, struct extent, in_slab)
        unlist(pool, extent);
    update_idle_list(pool, slab);
}

void pool_abandon_slab(struct pool *pool, struct slab *slab)
{
    slab->abandoned = true;
    update_idle_list(pool, slab);
}

struct slab *pool_shed_slab(struct pool *pool, uint64_t keep_bytes)
{
    struct slab *slab = list_first(&pool->idle, struct slab, in_idle);

    if (!slab || (!is_useless(slab) && pool->reserved <= keep_bytes))
        return NULL;
    INVARIANT(slab->used == 0 && slab->extents.next == slab->extents.prev);
    pool_retire_slab(pool, slab);
    list_remove(&slab->in_idle);
    delete_extent(pool, container_of(slab->extents.next, struct extent, in_slab));
    return slab;
}
