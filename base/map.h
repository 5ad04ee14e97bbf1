/* A hash table from 64-bit keys to non-null pointers. A zeroed struct is an empty map. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct map {
    struct map_slot *slots;
    size_t capacity;
    size_t count;
    uint64_t seed; /* random, since clients choose some keys */
};

/* Adds or replaces. Returns 0 or -ENOMEM. */
int map_put(struct map *map, uint64_t key, void *value);
void *map_get(const struct map *map, uint64_t key);

/* Returns the value that was removed, or NULL. */
void *map_remove(struct map *map, uint64_t key);

/* Walks the values, from *cursor = 0 until NULL. The map must not change meanwhile. */
void *map_next(const struct map *map, size_t *cursor);

/* Frees the table, not the values. */
void map_clear(struct map *map);
