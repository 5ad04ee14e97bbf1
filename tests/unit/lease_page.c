/* What the lease page's bytes mean. A program that runs through an upgrade relies on all of this.
 */
#include "proto/lease_page.h"

#include "tests/test.h"

static const struct grant sample = {
    .go = true,
    .rivals_periodic = true,
    .level = 2,
    .allowance_ns = 3,
    .report_ns = 4,
    .budget_ns = 5,
    .gap = { .opened_ns = 6, .ends_ns = 7, .longest_ns = 8 },
    .rank = { .priority = 9, .deadline_ns = 10 },
    .cus.words = { [0] = 11, [15] = 12 },
};

/* The expected words are little-endian, as every supported machine is. */
TEST(a_grant_keeps_its_bytes)
{
    const uint64_t words[25] = { 0x0000000200010001, 3, 4, 5, 6, 7, 8, 9, 10, 11, [24] = 12 };
    struct lease_grant encoded = lease_grant_encode(&sample);
    struct grant decoded;

    assert_memory_equal(&encoded, words, sizeof(words));
    lease_grant_decode(&decoded, &encoded);
    encoded = lease_grant_encode(&decoded);
    assert_memory_equal(&encoded, words, sizeof(words));

    encoded = lease_grant_encode(&(struct grant){ .go = true, .contested = true });
    assert_memory_equal(&encoded, "\1\1\0\0", 4);
}

TEST(a_record_keeps_its_bytes)
{
    const struct lease_record record = {
        .kind = 1,
        .flags = 2,
        .job = 3,
        .used = { .began_ns = 4, .until_ns = 5, .used_ns = 6, .longest_ns = 7, .wanted_ns = 8 },
    };
    const uint64_t words[] = { 0x0000000200000001, 3, 4, 5, 6, 7, 8 };

    assert_memory_equal(&record, words, sizeof(words));
    assert_int_equal(record.released.at_ns, 4);
    assert_int_equal(record.released.deadline_ns, 5);
    assert_int_equal(record.ended.start_ns, 4);
    assert_int_equal(record.ended.end_ns, 5);
}

static void assert_counts_from(int first, const int *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        assert_int_equal(values[i], first + (int)i);
}

TEST(the_numbers_in_the_page_keep_their_meaning)
{
    const int kinds[] = { LEASE_RELEASED, LEASE_STARTED, LEASE_USED, LEASE_ENDED };
    const int launches[] = { LAUNCH_PLAIN, LAUNCH_EXTENDED, LAUNCH_COOPERATIVE, LAUNCH_GRAPH,
                             LAUNCH_COPY };
    const int outcomes[] = { OUTCOME_NONE,    OUTCOME_OK,        OUTCOME_LATE,
                             OUTCOME_SKIPPED, OUTCOME_CANCELLED, OUTCOME_FAILED };
    const int flags[] = { LEASE_OWN_PRIORITY, LEASE_PACED, LEASE_PREGRANTED, LEASE_DRAINED,
                          LEASE_LAUNCH_BOUND };

    assert_counts_from(1, kinds, ARRAY_SIZE(kinds));
    assert_counts_from(0, launches, ARRAY_SIZE(launches));
    assert_counts_from(0, outcomes, ARRAY_SIZE(outcomes));
    for (size_t i = 0; i < ARRAY_SIZE(flags); i++)
        assert_int_equal(flags[i], 1 << i);
    assert_int_equal(LEASE_WAITS_SHIFT, 8);
    assert_int_equal(LEASE_LAYOUT, 1);
    assert_int_equal(LEASE_HEARTBEAT_NS, 20 * MSEC);
    assert_int_equal(LEASE_LAPSE_NS, 500 * MSEC);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_grant_keeps_its_bytes),
        cmocka_unit_test(a_record_keeps_its_bytes),
        cmocka_unit_test(the_numbers_in_the_page_keep_their_meaning),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
