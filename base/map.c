#include "base/map.h"

#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/util.h"

enum {
    FIRST_CAPACITY = 16,
    MOVES_PER_PUT = 16, /* empties the outgrown table long before the map grows again */
};

struct map_slot {
    uint64_t key;
    void *value;
};

/* calloc() may clear a large table at once, while the kernel clears a mapping page by page. */
static bool is_mapped(size_t capacity)
{
    return capacity * sizeof(struct map_slot) > 64 * KIB;
}

static struct map_slot *allocate_slots(size_t capacity)
{
    void *slots;

    if (!is_mapped(capacity))
        return calloc(capacity, sizeof(struct map_slot));
    slots = mmap(NULL, capacity * sizeof(struct map_slot), PROT_READ | PROT_WRITE,
                 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return slots == MAP_FAILED ? NULL : slots;
}

static void clear_table(struct map_table *table)
{
    if (is_mapped(table->capacity))
        munmap(table->slots, table->capacity * sizeof(struct map_slot));
    else
        free(table->slots);
    *table = (struct map_table){ 0 };
}

static size_t home_of(const struct map_table *table, uint64_t key)
{
    return hash_mix(table->seed, key) & (table->capacity - 1);
}

/* Returns the slot that holds key, or the empty slot where key would go. */
static struct map_slot *find(const struct map_table *table, uint64_t key)
{
    size_t at = home_of(table, key);

    while (table->slots[at].value && table->slots[at].key != key)
        at = (at + 1) & (table->capacity - 1);
    return &table->slots[at];
}

/* Backward-shift deletion: move up each later entry whose probe sequence crosses the hole. */
static void *take(struct map_table *table, uint64_t key)
{
    struct map_slot *slot = table->slots ? find(table, key) : NULL;
    void *value = slot ? slot->value : NULL;
    size_t mask = table->capacity - 1, hole;

    if (!value)
        return NULL;
    hole = (size_t)(slot - table->slots);
    for (size_t at = (hole + 1) & mask; table->slots[at].value; at = (at + 1) & mask) {
        if (((at - home_of(table, table->slots[at].key)) & mask) >= ((at - hole) & mask)) {
            table->slots[hole] = table->slots[at];
            hole = at;
        }
    }
    table->slots[hole].value = NULL;
    return value;
}

static void move_outgrown_entries(struct map *map)
{
    for (int i = 0; i < MOVES_PER_PUT && map->emptied < map->outgrown.capacity; i++) {
        struct map_slot slot = map->outgrown.slots[map->emptied];

        if (slot.value)
            *find(&map->table, slot.key) =
                (struct map_slot){ slot.key, take(&map->outgrown, slot.key) };
        else
            map->emptied++;
    }
    if (map->emptied == map->outgrown.capacity)
        clear_table(&map->outgrown);
}

static int grow(struct map *map)
{
    struct map_table larger = {
        .capacity = map->table.capacity ? 2 * map->table.capacity : FIRST_CAPACITY,
        .seed = hash_mix((uintptr_t)map, (uint64_t)clock_now()),
    };

    larger.slots = allocate_slots(larger.capacity);
    if (!larger.slots)
        return -ENOMEM;
    map->outgrown = map->table;
    map->table = larger;
    map->emptied = 0;
    return 0;
}

int map_put(struct map *map, uint64_t key, void *value)
{
    struct map_slot *slot;

    if (2 * (map->count + 1) > map->table.capacity && grow(map) < 0)
        return -ENOMEM;
    if (map->outgrown.slots) {
        map->count -= take(&map->outgrown, key) != NULL;
        move_outgrown_entries(map);
    }
    slot = find(&map->table, key);
    map->count += !slot->value;
    *slot = (struct map_slot){ key, value };
    return 0;
}

void *map_get(const struct map *map, uint64_t key)
{
    void *value = map->count ? find(&map->table, key)->value : NULL;

    return !value && map->outgrown.slots ? find(&map->outgrown, key)->value : value;
}

void *map_remove(struct map *map, uint64_t key)
{
    void *value = take(&map->table, key);

    if (!value)
        value = take(&map->outgrown, key);
    map->count -= value != NULL;
    if (map->count == 0 && is_mapped(map->table.capacity))
        map_clear(map); /* the burst that needed so large a table has passed */
    return value;
}

void *map_next(const struct map *map, size_t *cursor)
{
    size_t capacity = map->table.capacity;

    while (*cursor < capacity + map->outgrown.capacity) {
        size_t at = (*cursor)++;
        void *value =
            at < capacity ? map->table.slots[at].value : map->outgrown.slots[at - capacity].value;

        if (value)
            return value;
    }
    return NULL;
}

void map_clear(struct map *map)
{
    clear_table(&map->table);
    clear_table(&map->outgrown);
    *map = (struct map){ 0 };
}
