#include "core/cu_set.h"
#include "tests/property.h"

#define TEXT_BYTES (4 * CU_MAX)

static struct reason why;

static void expect_read_as(const char *text, const char *expected)
{
    struct cu_set set;
    char formatted[64];

    assert_int_equal(cu_set_parse(&set, text, &why), 0);
    assert_string_equal(cu_set_format(&set, formatted, sizeof(formatted)), expected);
}

TEST(text_is_written_back_in_its_shortest_form)
{
    expect_read_as("0", "0");
    expect_read_as("16, 0 - 7 ", "0-7,16");
    expect_read_as("1,2,3-3,2-5", "1-5");
    expect_read_as("63-64,1023", "63-64,1023");
}

TEST(bad_text_is_refused_with_a_reason)
{
    static const char *const malformed[] = {
        " ", ",", "1,", ",1", "1,,2", "-1", "+1", "1-", "3-2", "1-2-3", "1 2", "0x1", "1.5", "all",
    };
    struct cu_set set;

    for (size_t i = 0; i < ARRAY_SIZE(malformed); i++) {
        assert_int_equal(cu_set_parse(&set, malformed[i], &why), -EINVAL);
        assert_contains(why.text, "is not a CU mask");
    }
    assert_int_equal(cu_set_parse(&set, "", &why), -EINVAL);
    assert_contains(why.text, "empty");
    assert_int_equal(cu_set_parse(&set, "0-1024", &why), -ERANGE);
    assert_contains(why.text, "CU 1024");
    assert_int_equal(cu_set_parse(&set, "4294967296", &why), -ERANGE);
    assert_int_equal(cu_set_parse(&set, "18446744073709551617", &why), -ERANGE);
}

TEST(a_long_mask_may_have_only_zeros_past_the_limit)
{
    uint64_t words[CU_WORDS + 1] = { 5 };
    struct cu_set set;

    assert_int_equal(cu_set_from_words(&set, words, ARRAY_SIZE(words), &why), 0);
    assert_int_equal(cu_set_count(&set), 2);
    words[CU_WORDS] = 2;
    assert_int_equal(cu_set_from_words(&set, words, ARRAY_SIZE(words), &why), -ERANGE);
    assert_contains(why.text, "CU 1025");
}

static struct cu_set any_set(bool members[CU_MAX])
{
    struct cu_set set = { 0 };

    memset(members, 0, CU_MAX);
    for (int64_t runs = any_magnitude(7); runs > 0; runs--) {
        unsigned cu = below(CU_MAX);

        for (int64_t left = any_magnitude(7); left > 0 && cu < CU_MAX; left--) {
            members[cu] = true;
            cu_set_add(&set, cu++);
        }
    }
    return set;
}

PROPERTY(sets_behave_like_arrays_of_flags, 500)
{
    bool in_a[CU_MAX], in_b[CU_MAX], shared = false;
    struct cu_set a = any_set(in_a), b = any_set(in_b);
    unsigned count = 0, next = CU_MAX;

    for (unsigned cu = CU_MAX; cu-- > 0;) {
        next = in_a[cu] ? cu : next;
        count += in_a[cu];
        shared |= in_a[cu] && in_b[cu];
        assert_int_equal(cu_set_has(&a, cu), in_a[cu]);
        assert_int_equal(cu_set_next(&a, cu), next);
    }
    assert_int_equal(cu_set_count(&a), count);
    assert_int_equal(cu_set_intersects(&a, &b), shared);
    assert_int_equal(cu_set_equal(&a, &b), memcmp(in_a, in_b, CU_MAX) == 0);
}

PROPERTY(a_set_survives_as_text_and_as_words, 500)
{
    bool members[CU_MAX];
    struct cu_set set = any_set(members), copy;
    char text[TEXT_BYTES];

    assert_int_equal(cu_set_parse(&copy, cu_set_format(&set, text, sizeof(text)), &why), 0);
    assert_memory_equal(&copy, &set, sizeof(set));
    assert_int_equal(cu_set_from_words(&copy, set.words, cu_set_word_count(&set), &why), 0);
    assert_memory_equal(&copy, &set, sizeof(set));
}

PROPERTY(text_that_does_not_fit_ends_in_dots, 500)
{
    bool members[CU_MAX];
    struct cu_set set = any_set(members);
    char whole[TEXT_BYTES], cut[TEXT_BYTES];
    size_t length = strlen(cu_set_format(&set, whole, sizeof(whole)));
    size_t size = sizeof("...") + below(length);

    memset(cut, '#', sizeof(cut));
    cu_set_format(&set, cut, size);
    if (length >= size)
        memcpy(whole + size - sizeof("..."), "...", sizeof("..."));
    assert_string_equal(cut, whole);
    assert_int_equal(cut[size], '#');
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(text_is_written_back_in_its_shortest_form),
        cmocka_unit_test(bad_text_is_refused_with_a_reason),
        cmocka_unit_test(a_long_mask_may_have_only_zeros_past_the_limit),
        property_test(sets_behave_like_arrays_of_flags),
        property_test(a_set_survives_as_text_and_as_words),
        property_test(text_that_does_not_fit_ends_in_dots),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
