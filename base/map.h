/* A hash table from 64-bit keys to non-null pointers. A zeroed struct is an empty map. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct map_table {
    struct map_slot *slots;
    size_t capacity;
    uint64_t seed; /* unpredictable, so that clients cannot choose keys that collide */
};

struct map {
    size_t count;

    /* After the map has grown, each put moves a few entries, so that no put takes long. */
    struct map_table table, outgrown;
    size_t emptied; /* how many of the outgrown table's first slots are known to be empty */
};

/* Adds the key, or replaces its value. Returns 0 or -ENOMEM. */
int map_put(struct map *map, uint64_t key, void *value);
void *map_get(const struct map *map, uint64_t key);

/* Returns the value that was removed, or NULL. */
void *map_remove(struct map *map, uint64_t key);

/*
 * Returns the next value, or NULL at the end. Start with *cursor = 0, and do not change the map
 * during the iteration.
 */
void *map_next(const struct map *map, size_t *cursor);

/* Frees the table, not the values. */
void map_clear(struct map *map);
