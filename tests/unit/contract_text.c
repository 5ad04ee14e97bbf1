/* Contracts as text, as in $GPUARB_CONTRACT. */
#include "proto/contract_text.h"

#include "tests/test.h"

static struct written_contract written;
static struct reason why;

static const char *rewritten(const char *text)
{
    static char formatted[CONTRACT_TEXT_BYTES];

    if (contract_text_parse(text, &written, &why) < 0)
        fail_msg("%s was refused: %s", text, why.text);
    contract_text_format(&written, formatted);
    return formatted;
}

static void expect_refused(const char *text, const char *words)
{
    assert_true(contract_text_parse(text, &written, &why) < 0);
    assert_contains(why.text, words);
}

TEST(text_as_people_type_it_means_the_same_as_clean_text)
{
    assert_string_equal(rewritten(""), "");
    assert_string_equal(rewritten("priority=50,deadline=20ms"), "priority=50,deadline=20ms");
    assert_string_equal(rewritten(" deadline = 0.02 s , priority=+50,,\r\n"),
                        "priority=50,deadline=20ms");
    assert_string_equal(rewritten("busy-poll,cap=20%,cap=30"), "cap=30,busy_poll=true");
    assert_string_equal(rewritten("priority=0,deadline=none,overlap=false"),
                        "priority=0,deadline=none,overlap=false");
    assert_string_equal(rewritten("cu_mask=0-7,16,memory=1.5GiB"), "memory=1536MiB,cu_mask=0-7,16");
    assert_int_equal(contract_text_memory("name=a\\,memory=1GiB, memory = 2GiB"), 2 * GIB);
}

TEST(a_name_cannot_add_a_term)
{
    char text[CONTRACT_TEXT_BYTES];

    written = (struct written_contract){ .name = "a,priority=9,1\\", .class_name = "b" };
    contract_text_format(&written, text);
    rewritten(text);
    assert_string_equal(written.name, "a,priority=9,1\\");
    assert_string_equal(written.class_name, "b");
    assert_int_equal(written.given, 0);
}

TEST(the_longest_contract_fits)
{
    char text[CONTRACT_TEXT_BYTES];
    struct written_contract longest = { .terms.has_mask = true, .given = ~(term_bits)0 };

    memset(longest.name, ',', NAME_MAX_BYTES);
    memset(longest.class_name, ',', NAME_MAX_BYTES);
    for (unsigned cu = 0; cu < CU_MAX; cu++)
        if (cu % 3)
            cu_set_add(&longest.terms.mask, cu);
    contract_text_format(&longest, text);
    rewritten(text);
    assert_true(cu_set_equal(&written.terms.mask, &longest.terms.mask));
}

TEST(a_mistake_is_named_and_the_other_terms_are_kept)
{
    expect_refused("priorty=5,cap=20",
                   "\"priorty\": there is no such term; did you mean priority?");
    assert_int_equal(written.terms.cap, 20);
    expect_refused("priority=5 deadline=20ms", "is not a whole number");
    expect_refused("priority=100", "from -99 to 99");
    expect_refused("deadline=20", "such as 20ms");
    expect_refused("period=1us", "less than the least allowed");
    expect_refused("deadline", "it needs a value");
    expect_refused("memory=20", "is not a size");
    expect_refused("timeout=1s", "cannot be stopped");
    expect_refused("name=\x1b[2J", "plain text");
    assert_int_equal(written.given, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(text_as_people_type_it_means_the_same_as_clean_text),
        cmocka_unit_test(a_name_cannot_add_a_term),
        cmocka_unit_test(the_longest_contract_fits),
        cmocka_unit_test(a_mistake_is_named_and_the_other_terms_are_kept),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
