#include "base/text.h"
#include "base/util.h"
#include "tests/test.h"

TEST(only_harmless_utf8_is_plain)
{
    const char *offenders[] = {
        "a\nb",     "\x1b[2J",      "\x7f",     "\xc2\x9b",         "\xe2\x80\xa8", "caf\xe9",
        "\xc0\xaf", "\xed\xa0\x80", "\xe2\x82", "\xf4\x90\x80\x80", "\x80",
    };

    assert_true(text_is_plain(""));
    assert_true(text_is_plain("caf\u00e9 \u76f8\u673a \U0001f4f7"));
    for (size_t i = 0; i < ARRAY_SIZE(offenders); i++)
        assert_false(text_is_plain(offenders[i]));
}

TEST(offending_bytes_are_replaced)
{
    char text[] = "\x1b[2J\u00e9\xc2\x9b.\xe9";

    assert_string_equal(text_make_plain(text), "?[2J\u00e9??.?");
}

TEST(a_long_quotation_is_cut_between_characters)
{
    char text[80] = { 0 };

    assert_string_equal(text_quote("a\tb").text, "\"a?b\"");
    memset(text, 'x', 63);
    memcpy(text + 63, "\u00e9", sizeof("\u00e9"));
    assert_string_equal(text_quote(text).text + 62, "xx...\"");
}

static const char *guessed(const char *word)
{
    const char *keys[] = {
        "period", "priority", "deadline_ns", "device", "cus", "cu_mask", "name"
    };
    struct guess guess = { .word = word, .best = NULL };

    for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
        guess_consider(&guess, keys[i]);
    return guess.best ? guess.best : "nothing";
}

TEST(near_words_are_guessed)
{
    assert_string_equal(guessed("priorty"), "priority");
    assert_string_equal(guessed("PRIORITY"), "priority");
    assert_string_equal(guessed("prio"), "priority");
    assert_string_equal(guessed("nmae"), "name");
    assert_string_equal(guessed("deadline_ms"), "deadline_ns");
    assert_string_equal(guessed("cuMask"), "cu_mask");
    assert_string_equal(guessed("weight"), "nothing");
    assert_string_equal(guessed(""), "nothing");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_harmless_utf8_is_plain),
        cmocka_unit_test(offending_bytes_are_replaced),
        cmocka_unit_test(a_long_quotation_is_cut_between_characters),
        cmocka_unit_test(near_words_are_guessed),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
