#include "proto/lease_page.h"

#include <stddef.h>
#include <string.h>

#define ASSERT_OFFSET(type, member, offset)                                                        \
    _Static_assert(offsetof(struct type, member) == (offset), #type "." #member " has moved")

/* These stop the build if the layout moves. tests/unit/lease_page.c checks each field. */
_Static_assert(sizeof(struct lease_grant) == 200, "the size of a grant has changed");
_Static_assert(sizeof(struct grant_state) == 424, "the size of the grant state has changed");
_Static_assert(sizeof(struct lease_record) == 56, "the size of a record has changed");
_Static_assert(sizeof(struct lease_page) == 17024, "the size of the page has changed");
ASSERT_OFFSET(lease_grant, level, 4);
ASSERT_OFFSET(lease_grant, gap_opened_ns, 32);
ASSERT_OFFSET(lease_grant, priority, 56);
ASSERT_OFFSET(lease_grant, cus, 72);
ASSERT_OFFSET(grant_state, grant, 24);
ASSERT_OFFSET(grant_state, pregrant, 224);
ASSERT_OFFSET(lease_page, seqcount, 128);
ASSERT_OFFSET(lease_page, daemon_heartbeats, 640);
ASSERT_OFFSET(lease_page, wanted, 652);
ASSERT_OFFSET(lease_page, escape_ns, 656);
ASSERT_OFFSET(lease_page, refused_from, 668);
ASSERT_OFFSET(lease_page, daemon_asleep, 768);
ASSERT_OFFSET(lease_page, runner_asleep, 896);
ASSERT_OFFSET(lease_page, notice_for, 904);
ASSERT_OFFSET(lease_page, written, 1024);
ASSERT_OFFSET(lease_page, runner_heartbeats, 1152);
ASSERT_OFFSET(lease_page, records, 2608);
ASSERT_OFFSET(lease_page, gaps_ns, 16944);

struct lease_grant lease_grant_encode(const struct grant *grant)
{
    struct lease_grant encoded = {
        .go = grant->go,
        .contested = grant->contested,
        .rivals_periodic = grant->rivals_periodic,
        .preemptible = grant->preemptible,
        .level = grant->level,
        .allowance_ns = grant->allowance_ns,
        .report_ns = grant->report_ns,
        .budget_ns = grant->budget_ns,
        .gap_opened_ns = grant->gap.opened_ns,
        .gap_ends_ns = grant->gap.ends_ns,
        .gap_longest_ns = grant->gap.longest_ns,
        .priority = grant->rank.priority,
        .deadline_ns = grant->rank.deadline_ns,
    };

    _Static_assert(sizeof(encoded.cus) == sizeof(grant->cus.words), "the page holds 1024 CUs");
    memcpy(encoded.cus, grant->cus.words, sizeof(encoded.cus));
    return encoded;
}

void lease_grant_decode(struct grant *to, const struct lease_grant *from)
{
    *to = (struct grant){
        .go = from->go,
        .contested = from->contested,
        .rivals_periodic = from->rivals_periodic,
        .preemptible = from->preemptible,
        .level = from->level,
        .allowance_ns = from->allowance_ns,
        .report_ns = from->report_ns,
        .budget_ns = from->budget_ns,
        .gap = { from->gap_opened_ns, from->gap_ends_ns, from->gap_longest_ns },
        .rank = { .priority = from->priority, .deadline_ns = from->deadline_ns },
    };
    memcpy(to->cus.words, from->cus, sizeof(from->cus));
}

/* The stores are releases, so a reader that sees a new word also sees the odd seqcount before it.
 */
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
