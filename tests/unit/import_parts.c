#include "base/clock.h"
#include "base/hash.h"
#include "client/lab/import/number.h"
#include "client/lab/import/sorter.h"
#include "client/lab/import/timeline.h"
#include "tests/test.h"

static struct text_span span_of(const char *text)
{
    return (struct text_span){ text, strlen(text) };
}

TEST(numbers_keep_every_digit_or_say_why_not)
{
    static const struct {
        const char *text;
        int64_t unit;
        char delimiter;
        int error;
        int64_t value;
    } cases[] = {
        { "12075319737934279", 1, ',', 0, 12075319737934279 },
        { "1699236267071058.123", 1000, ',', 0, 1699236267071058123 },
        { "102.95699890136719", 1000, ',', 0, 102957 },
        { "0.0004999999999999999999999999999", 1000, ',', 0, 0 },
        { "2e6", 1, ',', 0, 2000000 },
        { "+2.5E-3", 1000000, ',', 0, 2500 },
        { "-17", 1, ',', 0, -17 },
        { "1,234", 1, ',', 0, 1234 },
        { "1,234,567.5", 10, ',', 0, 12345675 },
        { "1.234.567,5", 10, ';', 0, 12345675 },
        { "1\u00a0234 567", 1, ';', 0, 1234567 },
        { "4,194", 1000000, ';', 0, 4194000 },
        { "0,004", 1000000, '\t', 0, 4000 },
        { "1.000", 1, ',', -EDOM, 0 },
        { "4,194", 1000000, ',', -EDOM, 0 },
        { "1.234", 1, ';', -EDOM, 0 },
        { "12,34,5", 1, ',', -EINVAL, 0 },
        { "1 2", 1, ',', -EINVAL, 0 },
        { "0x10", 1, ',', -EINVAL, 0 },
        { "1e", 1, ',', -EINVAL, 0 },
        { ".", 1, ',', -EINVAL, 0 },
        { "", 1, ',', -EINVAL, 0 },
        { "18446744073709551615", 1, ',', -ERANGE, 0 },
        { "1e9999", 1, ',', -ERANGE, 0 },
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct number number = { 0 };
        struct number_format format = { cases[i].unit, .delimiter = cases[i].delimiter };
        int r = number_read_cell(span_of(cases[i].text), &format, &number);

        r = r == 0 && format.in_doubt ? -EDOM : r;
        if (r != cases[i].error || (r == 0 && (number.value != cases[i].value || number.rounded)))
            fail_msg("%s gave %d and %lld", cases[i].text, r, (long long)number.value);
    }
}

TEST(only_a_long_number_with_few_digits_counts_as_rounded)
{
    struct number number;

    number_read(span_of("8.1097E+14"), 1, &number);
    assert_true(number.rounded);
    number_read(span_of("8.819330200067564e15"), 1, &number);
    assert_false(number.rounded);
    assert_int_equal(number.value, 8819330200067564);
}

TEST(dates_are_read_with_their_zones)
{
    static const char *const same[] = {
        "2023-11-16 18:17:03.9799600",     "2023-11-16T18:17:03,97996Z",
        "2023-11-16 19:47:03.97996+01:30", "2023/11/16 13:17:03.97996 -0500",
        "2023-11-16 18:17:03.97996 UTC",
    };
    static const char *const wrong[] = { "11/16/2023 18:17:03", "17:04.0",
                                         "2023-11-16 18:17",    "2023-02-30 00:00:00",
                                         "9999-01-01 00:00:00", "2023-11-16 6:17:03 PM" };
    int64_t ns;

    for (size_t i = 0; i < ARRAY_SIZE(same); i++) {
        assert_int_equal(number_read_date(span_of(same[i]), &ns), 0);
        assert_int_equal(ns, 1700158623979960000);
    }
    for (size_t i = 0; i < ARRAY_SIZE(wrong); i++)
        assert_int_equal(number_read_date(span_of(wrong[i]), &ns), -EINVAL);
}

TEST(a_copy_is_known_by_any_profilers_name_for_it)
{
    static const struct {
        const char *name;
        enum trace_step_kind kind;
    } cases[] = {
        { "Memcpy HtoD (Pageable -> Device)", TRACE_UPLOAD },
        { "CopyHostToDevice", TRACE_UPLOAD },
        { "[CUDA memcpy Device-to-Host]", TRACE_DOWNLOAD },
        { "[CUDA Unified Memory memcpy DtoH]", TRACE_DOWNLOAD },
        { "Memcpy DtoD (Device -> Device)", TRACE_COPY },
        { "[CUDA memcpy Peer-to-Peer]", TRACE_COPY },
    };
    enum trace_step_kind kind;

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        assert_true(timeline_copy_kind(span_of(cases[i].name), &kind));
        assert_int_equal(kind, cases[i].kind);
    }
    assert_false(timeline_copy_kind(span_of("[CUDA memcpy Host-to-Host]"), &kind));
}

TEST(the_sorter_gives_back_every_record_in_order_however_many_it_spilled)
{
    static const size_t counts[] = { 0, 1, 5000, 5001, 10000, 31234 };
    struct reason why;

    for (size_t i = 0; i < ARRAY_SIZE(counts); i++) {
        struct sorter sorter = { sizeof(int64_t), 5000, .compare = compare_times };
        uint64_t random = i, checksum = 0;
        int64_t value, last = 0;

        for (size_t n = 0; n < counts[i]; n++) {
            value = (int64_t)random_below(&random, 20000);
            checksum += hash_mix(0, (uint64_t)value);
            assert_int_equal(sorter_add(&sorter, &value, &why), 0);
        }
        assert_true(sorter.capacity <= 5000);
        for (size_t n = 0; n < counts[i]; n++, last = value) {
            assert_int_equal(sorter_take(&sorter, &value, &why), 1);
            assert_true(value >= last);
            checksum -= hash_mix(0, (uint64_t)value);
        }
        assert_int_equal(sorter_take(&sorter, &value, &why), 0);
        assert_int_equal(checksum, 0);
        sorter_free(&sorter);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_keep_every_digit_or_say_why_not),
        cmocka_unit_test(only_a_long_number_with_few_digits_counts_as_rounded),
        cmocka_unit_test(dates_are_read_with_their_zones),
        cmocka_unit_test(a_copy_is_known_by_any_profilers_name_for_it),
        cmocka_unit_test(the_sorter_gives_back_every_record_in_order_however_many_it_spilled),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
