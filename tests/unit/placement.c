#include "core/placement.h"
#include "base/hash.h"
#include "tests/test.h"

static const struct cu_layout maskless = { .count = 8 };
static const struct cu_layout h100 = { .count = 132, .granule = 2 };
static const struct cu_layout radeon_vii = { .count = 60, .granule = 1, .engines = 4 };
static const struct cu_layout mi210 = { .count = 104, .granule = 1, .engines = 8, .dies = 1 };
static const struct cu_layout mi300x = { .count = 304, .granule = 1, .engines = 32, .dies = 8 };
static const struct cu_layout rx7900 = { .count = 96, .granule = 2, .engines = 6, .dies = 1 };
static const struct cu_demand unused;

static struct reason why;

static struct cu_set parse(const char *text)
{
    struct cu_set set;

    assert_int_equal(cu_set_parse(&set, text, &why), 0);
    return set;
}

static struct cu_set place(const struct cu_layout *layout, const struct cu_demand *usage,
                           unsigned count)
{
    struct cu_set all = cu_set_range(0, layout->count), placed;

    assert_int_equal(placement_by_count(layout, usage, &all, count, &placed, &why), 0);
    return placed;
}

static void assert_set(struct cu_set set, const char *expected)
{
    char text[256];

    assert_string_equal(cu_set_format(&set, text, sizeof(text)), expected);
}

static int check(const struct cu_layout *layout, const char *text)
{
    struct cu_set mask = parse(text);

    return placement_check_mask(layout, &mask, &why);
}

TEST(a_count_takes_the_least_used_run)
{
    struct cu_demand usage = { 0 };
    struct cu_set first = place(&h100, &usage, 32);

    assert_set(first, "0-31");
    assert_string_equal(why.text, "");
    cu_demand_add(&usage, &first);
    assert_set(place(&h100, &usage, 100), "32-131");
    cu_demand_remove(&usage, &first);
    assert_memory_equal(&usage, &unused, sizeof(usage));
}

TEST(a_count_is_visibly_rounded_to_the_granule)
{
    assert_set(place(&h100, &unused, 3), "0-3");
    assert_contains(why.text, "3 CUs were rounded up to 4");
    assert_set(place(&rx7900, &unused, 5), "0-5");
    assert_contains(why.text, "groups of 2");
}

TEST(impossible_counts_are_refused)
{
    struct cu_set all = cu_set_range(0, 132), some = parse("4-7"), eight = cu_set_range(0, 8), set;

    assert_int_equal(placement_by_count(&h100, &unused, &all, 0, &set, &why), -ERANGE);
    assert_int_equal(placement_by_count(&h100, &unused, &all, 133, &set, &why), -ERANGE);
    assert_contains(why.text, "the device has 132");
    assert_int_equal(placement_by_count(&h100, &unused, &some, 6, &set, &why), -ERANGE);
    assert_contains(why.text, "the queue has 4");
    assert_int_equal(placement_by_count(&maskless, &unused, &eight, 4, &set, &why), -ENOTSUP);
    assert_set(place(&maskless, &unused, 8), "0-7");
}

/* Measured on a Radeon VII: 7 CUs spread as 2, 2, 2 and 1 are no faster than 4. */
TEST(a_count_that_would_be_lopsided_is_rounded_to_whole_rows)
{
    assert_set(place(&radeon_vii, &unused, 7), "0-7");
    assert_contains(why.text, "rounded up to 8, to lie evenly on 4 shader engines");
    assert_set(place(&radeon_vii, &unused, 3), "0-2");
    assert_string_equal(why.text, "");
}

TEST(every_die_gets_a_cu)
{
    assert_set(place(&mi300x, &unused, 1), "0-7");
    assert_contains(why.text, "1 CUs were rounded up to 8");
}

TEST(two_halves_of_a_chip_are_disjoint)
{
    const struct cu_layout *chips[] = { &h100, &radeon_vii, &mi210, &mi300x, &rx7900 };

    for (size_t i = 0; i < ARRAY_SIZE(chips); i++) {
        struct cu_demand usage = { 0 };
        struct cu_set first = place(chips[i], &usage, chips[i]->count / 2), second;

        cu_demand_add(&usage, &first);
        second = place(chips[i], &usage, chips[i]->count / 2);
        assert_false(cu_set_intersects(&first, &second));
        assert_string_equal(why.text, "");
    }
}

TEST(a_count_is_spread_over_the_engines_that_its_queue_has)
{
    struct cu_set two_engines = parse("0,2,4,6,8,10,12,14"), stray = parse("0,1,4,8,12,16"), placed;

    assert_int_equal(placement_by_count(&radeon_vii, &unused, &two_engines, 4, &placed, &why), 0);
    assert_set(placed, "0,2,4,6");
    assert_string_equal(why.text, "");
    assert_int_equal(placement_by_count(&radeon_vii, &unused, &stray, 5, &placed, &why), 0);
    assert_int_equal(cu_set_count(&placed), 5);
    assert_contains(why.text, "lopsided");
}

TEST(bad_masks_are_refused)
{
    assert_int_equal(placement_check_mask(&mi210, &(struct cu_set){ 0 }, &why), -EINVAL);
    assert_contains(why.text, "empty");
    assert_int_equal(check(&mi210, "0,104"), -ERANGE);
    assert_contains(why.text, "CU 104");
    assert_int_equal(check(&rx7900, "0-2"), -EINVAL);
    assert_contains(why.text, "part of CUs 2-3");
    assert_int_equal(check(&rx7900, "1-2"), -EINVAL);
    assert_int_equal(check(&maskless, "0-3"), -ENOTSUP);
    assert_int_equal(check(&maskless, "0-7"), 0);
}

/* Measured on a Radeon VII: one whole engine takes 11.9 ms, and 86.9 ms with one CU of the next. */
TEST(a_lopsided_mask_is_granted_with_a_warning)
{
    assert_int_equal(check(&radeon_vii, "0,4,8,12,16,20,24,28,32,36,40,44,48,52,56"), 0);
    assert_string_equal(why.text, "");
    assert_int_equal(check(&radeon_vii, "0,4,8,12,16,20,24,28,32,36,40,44,48,52,56,1"), 0);
    assert_contains(why.text, "16 CUs are as fast as 2");
    assert_int_equal(check(&rx7900, "0-3,12-13,24-25"), 0);
    assert_contains(why.text, "8 CUs are as fast as 4");
    assert_int_equal(check(&mi300x, "0-6"), 0);
    assert_contains(why.text, "no CU on some of the device's 8 dies");
    assert_int_equal(check(&h100, "0-1,8-9,16-19"), 0);
    assert_string_equal(why.text, "");
}

static struct cu_layout random_layout(uint64_t *seed)
{
    struct cu_layout layout = { .granule = 1 + (unsigned)random_below(seed, 2) };
    unsigned rows = 1 + (unsigned)random_below(seed, 12);

    if (random_below(seed, 4) == 0) {
        layout.count = rows * 8;
        return layout;
    }
    layout.dies = 1U << random_below(seed, 4);
    layout.engines = layout.dies * (1 + (unsigned)random_below(seed, 4));
    layout.count = layout.granule * layout.engines * rows;
    return layout;
}

/* The difference between the most and the fewest groups that the set has in any of parts. */
static unsigned imbalance(const struct cu_layout *layout, const struct cu_set *set, unsigned parts)
{
    unsigned cus[CU_MAX] = { 0 }, most = 0, fewest = CU_MAX;

    cu_set_for_each (cu, set)
        cus[cu / layout->granule % parts]++;
    for (unsigned i = 0; i < parts; i++) {
        most = MAX(most, cus[i]);
        fewest = MIN(fewest, cus[i]);
    }
    return (most - fewest) / layout->granule;
}

TEST(any_count_is_placed_evenly_and_passes_as_a_mask)
{
    for (uint64_t round = 0; round < 300; round++) {
        uint64_t seed = round;
        struct cu_layout layout = random_layout(&seed);
        struct cu_demand usage = { 0 };

        for (int queue = 0; queue < 6; queue++) {
            unsigned count = 1 + (unsigned)random_below(&seed, layout.count);
            struct cu_set placed = place(&layout, &usage, count);

            assert_in_range(cu_set_count(&placed), count,
                            round_up(count, (uint64_t)layout.granule * MAX(layout.engines, 1)));
            assert_int_equal(why.text[0] != '\0', cu_set_count(&placed) != count);
            assert_int_equal(placement_check_mask(&layout, &placed, &why), 0);
            assert_string_equal(why.text, "");
            if (layout.engines) {
                assert_in_range(imbalance(&layout, &placed, layout.engines), 0, 1);
                assert_int_equal(imbalance(&layout, &placed, layout.dies), 0);
            }
            cu_demand_add(&usage, &placed);
        }
    }
}

TEST(counts_that_fit_together_share_no_cu)
{
    for (uint64_t round = 0; round < 300; round++) {
        uint64_t seed = round;
        struct cu_layout layout = random_layout(&seed);
        struct cu_demand usage = { 0 };

        for (unsigned left = layout.count; left > 0;) {
            struct cu_set placed = place(&layout, &usage, 1 + (unsigned)random_below(&seed, left));

            if (cu_set_count(&placed) > left)
                break;
            cu_set_for_each (cu, &placed)
                assert_int_equal(usage.queues[cu], 0);
            cu_demand_add(&usage, &placed);
            left -= cu_set_count(&placed);
        }
    }
}

TEST(any_count_stays_within_any_mask)
{
    for (uint64_t round = 0; round < 1000; round++) {
        uint64_t seed = round;
        struct cu_layout layout = random_layout(&seed);
        struct cu_set within = cu_set_range(0, layout.granule), placed;
        unsigned count;

        for (unsigned cu = 0; cu < layout.count; cu++)
            if (hash_mix(seed, cu / layout.granule) % 2)
                cu_set_add(&within, cu);
        count = 1 + (unsigned)random_below(&seed, cu_set_count(&within));
        assert_int_equal(placement_by_count(&layout, &unused, &within, count, &placed, &why), 0);
        assert_true(cu_set_count(&placed) >= count);
        assert_int_equal(placement_check_mask(&layout, &placed, &why), 0);
        cu_set_for_each (cu, &placed)
            assert_true(cu_set_has(&within, cu));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_count_takes_the_least_used_run),
        cmocka_unit_test(a_count_is_visibly_rounded_to_the_granule),
        cmocka_unit_test(impossible_counts_are_refused),
        cmocka_unit_test(a_count_that_would_be_lopsided_is_rounded_to_whole_rows),
        cmocka_unit_test(every_die_gets_a_cu),
        cmocka_unit_test(two_halves_of_a_chip_are_disjoint),
        cmocka_unit_test(a_count_is_spread_over_the_engines_that_its_queue_has),
        cmocka_unit_test(bad_masks_are_refused),
        cmocka_unit_test(a_lopsided_mask_is_granted_with_a_warning),
        cmocka_unit_test(any_count_is_placed_evenly_and_passes_as_a_mask),
        cmocka_unit_test(counts_that_fit_together_share_no_cu),
        cmocka_unit_test(any_count_stays_within_any_mask),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
