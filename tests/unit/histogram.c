#include "core/histogram.h"
#include "tests/property.h"

static int compare(const void *a, const void *b)
{
    int64_t x = *(const int64_t *)a, y = *(const int64_t *)b;

    return (x > y) - (x < y);
}

TEST(no_samples_give_zero)
{
    const struct histogram empty = { 0 };

    assert_int_equal(histogram_percentile(&empty, 50), 0);
}

TEST(samples_out_of_range_go_to_the_ends)
{
    struct histogram histogram = { 0 };

    histogram_add(&histogram, -5);
    histogram_add(&histogram, INT64_MAX - 1);
    histogram_add(&histogram, INT64_MAX);
    assert_int_equal(histogram_percentile(&histogram, 1), 0);
    assert_true(histogram_percentile(&histogram, 50) > INT64_C(1) << (HISTOGRAM_RANGE_BITS - 1));
    assert_int_equal(histogram_percentile(&histogram, 100), INT64_MAX);
}

PROPERTY(every_percentile_is_within_two_percent, 500)
{
    struct histogram histogram = { 0 };
    unsigned bits = (unsigned)between(1, HISTOGRAM_RANGE_BITS);
    int64_t samples[512];
    size_t count = any_magnitude(9);

    for (size_t i = 0; i < count; i++) {
        samples[i] = any_magnitude(bits) - 1;
        histogram_add(&histogram, samples[i]);
    }
    qsort(samples, count, sizeof(samples[0]), compare);
    for (unsigned percent = 1; percent <= 100; percent++) {
        int64_t exact = samples[divide_up(count * percent, 100) - 1];
        int64_t found = histogram_percentile(&histogram, percent);

        assert_in_range(found, exact - exact / 50, exact + exact / 50);
        assert_in_range(found, samples[0], samples[count - 1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_samples_give_zero),
        cmocka_unit_test(samples_out_of_range_go_to_the_ends),
        property_test(every_percentile_is_within_two_percent),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
