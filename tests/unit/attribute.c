#include "base/attribute.h"

#include <limits.h>
#include <string.h>

#include "tests/test.h"

TEST(a_file_is_cut_to_fit_and_a_missing_one_is_empty)
{
    char text[6] = "stale";

    assert_string_equal(attribute_read(text, sizeof(text), "/proc/%s/absent", "self"), "");
    assert_string_equal(attribute_read(text, sizeof(text), "/proc/%s/status", "self"), "Name:");
}

TEST(a_path_that_is_too_long_is_not_cut_into_another)
{
    char padded[PATH_MAX], text[6];
    static const char tail[] = "proc/self/status";

    memset(padded, '/', sizeof(padded));
    memcpy(padded + sizeof(padded) - sizeof(tail), tail, sizeof(tail));
    assert_string_equal(attribute_read(text, sizeof(text), "%s", padded), "Name:");
    assert_string_equal(attribute_read(text, sizeof(text), "%s.absent", padded), "");
}

TEST(a_key_is_the_whole_first_word_of_a_line)
{
    static const char text[] = "first 1\nsimd_count 2\ncount_max 3\ncount 18446744073709551615\n";

    assert_int_equal(attribute_number(text, "first"), 1);
    assert_int_equal(attribute_number(text, "count"), UINT64_MAX);
    assert_int_equal(attribute_number(text, "simd"), 0);
    assert_string_equal(attribute_find("10::/no\n0::/yes", "0::"), "/yes");
    assert_null(attribute_find("10::/no\n", "0::"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_file_is_cut_to_fit_and_a_missing_one_is_empty),
        cmocka_unit_test(a_path_that_is_too_long_is_not_cut_into_another),
        cmocka_unit_test(a_key_is_the_whole_first_word_of_a_line),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
