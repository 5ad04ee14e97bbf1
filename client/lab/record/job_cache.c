#include "client/lab/record/job_cache.h"

#include "base/hash.h"

/* Returns the key's value, after evicting any other key from its slot. A new value is 0. */
static int64_t *cache_value(struct cache_slot *slots, size_t count, uint64_t key)
{
    struct cache_slot *slot = &slots[key % count];

    if (slot->key != key)
        *slot = (struct cache_slot){ .key = key };
    return &slot->value;
}

/* Consecutive job numbers get consecutive slots, so a connection never evicts its recent jobs. */
static uint64_t job_key(uint64_t connection, uint64_t number)
{
    return hash_mix(0, connection) + number;
}

int64_t *job_cache_usual_ns(struct job_cache *cache, uint64_t kind)
{
    return cache_value(cache->usual_ns, ARRAY_SIZE(cache->usual_ns), kind);
}

void job_cache_add_id(struct job_cache *cache, uint64_t connection, uint64_t number, int64_t id)
{
    *cache_value(cache->ids, ARRAY_SIZE(cache->ids), job_key(connection, number)) = id;
}

size_t job_cache_find_prerequisites(const struct job_cache *cache, uint64_t connection,
                                    const Gpuarb__Note *note, int64_t ids[AFTER_MAX])
{
    size_t count = 0;

    for (size_t i = 0; note && i < MIN(note->n_after, AFTER_MAX); i++) {
        bool named = i < note->n_after_connections;
        uint64_t key = job_key(named ? note->after_connections[i] : connection, note->after[i]);
        const struct cache_slot *slot = &cache->ids[key % ARRAY_SIZE(cache->ids)];

        if (slot->key == key)
            ids[count++] = slot->value;
    }
    return count;
}
