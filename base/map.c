#include "base/map.h"

#include <errno.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/hash.h"

enum {
    FIRST_CAPACITY = 16
};

struct map_slot {
    uint64_t key;
    void *value;
};

static size_t home_of(const struct map *map, uint64_t key)
{
    return hash_mix(map->seed, key) & (map->capacity - 1);
}

/* Returns the slot that holds key, or the empty slot where key would go. */
static struct map_slot *find(const struct map *map, uint64_t key)
{
    size_t at = home_of(map, key);

    while (map->slots[at].value && map->slots[at].key != key)
        at = (at + 1) & (map->capacity - 1);
    return &map->slots[at];
}

static int grow(struct map *map)
{
    struct map larger = {
        .capacity = map->capacity ? 2 * map->capacity : FIRST_CAPACITY,
        .count = map->count,
        .seed = hash_mix((uintptr_t)map, (uint64_t)clock_now()),
    };

    larger.slots = calloc(larger.capacity, sizeof(*larger.slots));
    if (!larger.slots)
        return -ENOMEM;
    for (size_t i = 0; i < map->capacity; i++)
        if (map->slots[i].value)
            *find(&larger, map->slots[i].key) = map->slots[i];
    free(map->slots);
    *map = larger;
    return 0;
}

int map_put(struct map *map, uint64_t key, void *value)
{
    struct map_slot *slot;

    if (2 * (map->count + 1) > map->capacity && grow(map) < 0)
        return -ENOMEM;
    slot = find(map, key);
    map->count += !slot->value;
    *slot = (struct map_slot){ key, value };
    return 0;
}

void *map_get(const struct map *map, uint64_t key)
{
    return map->count ? find(map, key)->value : NULL;
}

void *map_remove(struct map *map, uint64_t key)
{
    size_t mask = map->capacity - 1, hole;
    void *value = map_get(map, key);

    if (!value)
        return NULL;

    /* Backward-shift deletion: move up each later entry whose probe sequence crosses the hole. */
    hole = (size_t)(find(map, key) - map->slots);
    for (size_t at = (hole + 1) & mask; map->slots[at].value; at = (at + 1) & mask) {
        if (((at - home_of(map, map->slots[at].key)) & mask) >= ((at - hole) & mask)) {
            map->slots[hole] = map->slots[at];
            hole = at;
        }
    }
    map->slots[hole].value = NULL;
    map->count--;
    return value;
}

void *map_next(const struct map *map, size_t *cursor)
{
    while (*cursor < map->capacity) {
        void *value = map->slots[(*cursor)++].value;

        if (value)
            return value;
    }
    return NULL;
}

void map_clear(struct map *map)
{
    free(map->slots);
    *map = (struct map){ 0 };
}
