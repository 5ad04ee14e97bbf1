#include "client/gate/memory/allocation.h"

#include <search.h>

/* One tree holds every kind. Addresses come first, and then the handles of each kind. */
static void *tree;

static enum allocation_kind key_space(const struct allocation *allocation)
{
    return allocation->kind < ALLOCATION_PHYSICAL ? ALLOCATION_LINEAR : allocation->kind;
}

static uint64_t last_key(const struct allocation *allocation)
{
    bool is_range = key_space(allocation) == ALLOCATION_LINEAR && allocation->bytes;

    return allocation->key + (is_range ? allocation->bytes - 1 : 0);
}

/* Ranges that overlap are equal. */
static int compare(const void *first, const void *second)
{
    const struct allocation *a = first, *b = second;

    if (key_space(a) != key_space(b))
        return COMPARE(key_space(a), key_space(b));
    return (a->key > last_key(b)) - (last_key(a) < b->key);
}

static struct allocation *find(const struct allocation *wanted)
{
    struct allocation **node = tfind(wanted, &tree, compare);

    return node ? *node : NULL;
}

bool allocation_insert(struct allocation *allocation)
{
    struct allocation **node = tsearch(allocation, &tree, compare);

    if (!node || *node != allocation)
        return false;
    list_move_to_end(&allocation->account->allocations, &allocation->in_account);
    return true;
}

void allocation_remove(struct allocation *allocation)
{
    if (list_linked(&allocation->in_account))
        tdelete(allocation, &tree, compare);
    list_remove(&allocation->in_account);
}

struct allocation *allocation_overlapping(uint64_t address, uint64_t bytes)
{
    return find(&(struct allocation){ ALLOCATION_LINEAR, address, .bytes = bytes });
}

struct allocation *allocation_of_handle(enum allocation_kind kind, uint64_t handle)
{
    return find(&(struct allocation){ kind, .key = handle });
}

void allocations_reset_in_child(void)
{
    /* Keeps the old tree reachable, for leak checkers. */
    static void *abandoned __attribute__((used, unused));

    abandoned = tree;
    tree = NULL;
}
