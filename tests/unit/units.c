#include "base/units.h"
#include "base/clock.h"
#include "tests/test.h"

typedef int parser(const char *text, int64_t *value, struct reason *why);

static int64_t parsed(parser *parse, const char *text)
{
    struct reason why;
    int64_t value;

    if (parse(text, &value, &why) < 0)
        fail_msg("%s", why.text);
    return value;
}

static void assert_refused(parser *parse, const char *text, const char *cause)
{
    struct reason why;
    int64_t value = 7;

    assert_true(parse(text, &value, &why) < 0);
    assert_contains(why.text, cause);
    assert_int_equal(value, 7);
}

TEST(durations_are_exact)
{
    assert_int_equal(parsed(parse_duration, "0"), 0);
    assert_int_equal(parsed(parse_duration, "20ms"), 20 * MSEC);
    assert_int_equal(parsed(parse_duration, " 1.5 s "), 1500 * MSEC);
    assert_int_equal(parsed(parse_duration, ".25us"), 250);
    assert_int_equal(parsed(parse_duration, "3\u00b5s"), 3 * USEC);
    assert_int_equal(parsed(parse_duration, "0.1min"), 6 * SEC);
    assert_int_equal(parsed(parse_duration, "2h"), 7200 * SEC);
    assert_int_equal(parsed(parse_duration, "7d"), 604800 * SEC);
    assert_int_equal(parsed(parse_duration, "9223372036.854775807s"), INT64_MAX);
}

TEST(bad_durations_are_refused)
{
    const char *malformed[] = { "", "20", "ms", "-1s", "1,5s", "1.s", "1e3s", "5m", "1s 2", "1MS" };

    for (size_t i = 0; i < ARRAY_SIZE(malformed); i++)
        assert_refused(parse_duration, malformed[i], "such as 20ms");
    assert_refused(parse_duration, "0.5ns", "whole number of nanoseconds");
    assert_refused(parse_duration, "9223372036.854775808s", "too large");
    assert_refused(parse_duration, "99999999999999999999ns", "too large");
}

TEST(sizes_are_exact)
{
    assert_int_equal(parsed(parse_bytes, "4096"), 4096);
    assert_int_equal(parsed(parse_bytes, "256MiB"), 256 * MIB);
    assert_int_equal(parsed(parse_bytes, "1.5 GiB"), 1536 * MIB);
    assert_int_equal(parsed(parse_bytes, "0.0009765625KiB"), 1);
    assert_int_equal(parsed(parse_bytes, "2.5kB"), 2500);
    assert_int_equal(parsed(parse_bytes, "3Ki"), 3 * KIB);
    assert_int_equal(parsed(parse_bytes, "500Mi"), 500 * MIB);
    assert_int_equal(parsed(parse_bytes, "20Gi"), 20 * GIB);
    assert_int_equal(parsed(parse_bytes, "0.5Ti"), 512 * GIB);
}

TEST(bad_sizes_are_refused)
{
    assert_refused(parse_bytes, "", "such as 256MiB");
    assert_refused(parse_bytes, "8G", "such as 256MiB");
    assert_refused(parse_bytes, "1.5", "whole number of bytes");
    assert_refused(parse_bytes, "8388608TiB", "too large");
}

TEST(figures_have_three_digits)
{
    assert_string_equal(format_duration(0).text, "0 ns");
    assert_string_equal(format_duration(999).text, "999 ns");
    assert_string_equal(format_duration(1250 * USEC).text, "1.25 ms");
    assert_string_equal(format_duration(-9996).text, "-10.0 us");
    assert_string_equal(format_duration(999600).text, "1.00 ms");
    assert_string_equal(format_duration(90 * SEC).text, "1.50 min");
    assert_string_equal(format_duration(INT64_MIN).text, "-2562048 h");
    assert_string_equal(format_bytes(1023).text, "1023 B");
    assert_string_equal(format_bytes(256 * MIB).text, "256 MiB");
    assert_string_equal(format_bytes(30 * GIB).text, "30.0 GiB");
    assert_string_equal(format_bytes(UINT64_MAX).text, "16777216 TiB");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(durations_are_exact),       cmocka_unit_test(bad_durations_are_refused),
        cmocka_unit_test(sizes_are_exact),           cmocka_unit_test(bad_sizes_are_refused),
        cmocka_unit_test(figures_have_three_digits),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
