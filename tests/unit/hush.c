#include "daemon/server/hush.h"

#include "base/clock.h"
#include "tests/test.h"

#define NOW (100 * SEC)

/* Of a tenant whose requests came this far apart, and took this long, in the second until NOW. */
static struct clamour clamour_of(int64_t every_ns, int64_t took_ns)
{
    struct clamour clamour = { 0 };

    for (int64_t at = NOW - SEC; at <= NOW; at += every_ns)
        hush_count_request(&clamour, took_ns, at);
    return clamour;
}

TEST(only_a_flood_is_hushed)
{
    struct clamour flood = clamour_of(20 * USEC, USEC), heavy = clamour_of(MSEC, 300 * USEC);
    struct clamour modest = clamour_of(200 * USEC, 10 * USEC), urgent = flood;
    struct hush hush = { 0 };

    assert_false(hush_binds(&hush, &flood));
    hush_begin(&hush, &urgent, 7, NOW);
    assert_true(hush_binds(&hush, &flood) && hush_binds(&hush, &heavy));
    assert_false(hush_binds(&hush, &modest) || hush_binds(&hush, &urgent));
    hush_begin(&hush, &flood, 8, NOW);
    assert_false(hush_binds(&hush, &flood));
}

TEST(it_lasts_until_the_receipt_is_out)
{
    struct clamour flood = clamour_of(20 * USEC, USEC), urgent = { 0 };
    struct hush hush = { 0 };

    hush_begin(&hush, &urgent, 7, NOW);
    hush_note_end(&hush, 6);
    hush_review(&hush, NOW + USEC);
    hush_note_end(&hush, 7);
    assert_true(hush_binds(&hush, &flood));
    hush_review(&hush, NOW + 2 * USEC);
    assert_false(hush_binds(&hush, &flood));
}

TEST(endless_urgent_work_leaves_a_flood_half_of_the_time)
{
    struct clamour flood = clamour_of(20 * USEC, USEC), urgent = { 0 };
    struct hush hush = { 0 };
    int heard = 0;

    for (int64_t at = NOW; at < NOW + 100 * MSEC; at += USEC) {
        hush_begin(&hush, &urgent, (uint64_t)at, at);
        if (!hush_binds(&hush, &flood)) {
            hush_count_request(&flood, USEC, at);
            heard++;
        }
        hush_review(&hush, at);
    }
    assert_in_range(heard, 49000, 51000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_a_flood_is_hushed),
        cmocka_unit_test(it_lasts_until_the_receipt_is_out),
        cmocka_unit_test(endless_urgent_work_leaves_a_flood_half_of_the_time),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
