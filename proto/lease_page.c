#include "proto/lease_page.h"

#include <string.h>

/* Whoever sees one of these words also sees what came before it, such as an odd seqcount. */
void lease_words_store(lease_word *to, const void *from, size_t bytes)
{
    for (size_t at = 0; at < bytes; at += sizeof(uint64_t)) {
        uint64_t word = 0;

        memcpy(&word, (const char *)from + at, MIN(sizeof(word), bytes - at));
        atomic_store_explicit(to++, word, memory_order_release);
    }
}

void lease_words_load(void *to, const lease_word *from, size_t bytes)
{
    for (size_t at = 0; at < bytes; at += sizeof(uint64_t)) {
        uint64_t word = atomic_load_explicit(from++, memory_order_acquire);

        memcpy((char *)to + at, &word, MIN(sizeof(word), bytes - at));
    }
}
