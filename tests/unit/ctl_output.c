#include <locale.h>
#include <math.h>

#include "base/json_writer.h"
#include "client/ctl/table.h"
#include "tests/test.h"

TEST(tables_align_by_width_and_stay_plain)
{
    static const struct column columns[] = {
        { .heading = "NAME" },
        { "UNUSED", .optional = true },
        { "p50", .right = true, .group = "WAIT" },
        { "p99", .right = true, .group = "WAIT" },
        { .heading = "NOTE" },
    };
    const char *cells[] = {
        "\u76f8\u673a", "", "1", "20000", "", "a\x1b[2J\n", "", "30000", "", "x"
    };
    struct table table = TABLE_OF(columns);
    char text[256] = "";
    FILE *out = fmemopen(text, sizeof(text), "w");
    struct reason why;

    assert_non_null(setlocale(LC_CTYPE, "C.UTF-8"));
    for (size_t i = 0; i < ARRAY_SIZE(cells); i++)
        table_add(&table, "%s", cells[i]);
    assert_int_equal(table_print(&table, out, &why), 0);
    fclose(out);
    assert_string_equal(text, "        --- WAIT ---\n"
                              "NAME      p50    p99  NOTE\n"
                              "\u76f8\u673a        1  20000  -\n"
                              "a?[2J?  30000      -  x\n");
}

TEST(a_cell_is_shortened_by_its_width_and_between_characters)
{
    static const struct column columns[] = { { "NAME", .max_width = 7 } };
    struct table table = TABLE_OF(columns);
    char text[256] = "";
    FILE *out = fmemopen(text, sizeof(text), "w");
    struct reason why;

    assert_non_null(setlocale(LC_CTYPE, "C.UTF-8"));
    table_add(&table, "1234567");
    table_add(&table, "12345678");
    table_add(&table, "\u76f8\u673a\u76f8");
    table_add(&table, "\u76f8\u673a\u76f8\u673a");
    assert_int_equal(table_print(&table, out, &why), 0);
    fclose(out);
    assert_string_equal(text, "NAME\n1234567\n123~678\n\u76f8\u673a\u76f8\n\u76f8~\u673a\n");
}

TEST(json_on_one_line_breaks_where_asked_and_keeps_decimals_exact)
{
    char text[256] = "";
    struct json_writer json = { .out = fmemopen(text, sizeof(text), "w"), .layout = JSON_SPACED };

    json_begin_object(&json, NULL);
    json_put_decimal(&json, "a", -5, 3);
    json_put_decimal(&json, "b", INT64_MIN, 9);
    json_break_line(&json);
    json_put_integer(&json, "c", 0);
    json_end_object(&json);
    fclose(json.out);
    assert_string_equal(text, "{\"a\": -0.005, \"b\": -9223372036.854775808,\n\"c\": 0}\n");
}

TEST(json_is_exact_and_ascii)
{
    char text[256] = "";
    struct json_writer json = { .out = fmemopen(text, sizeof(text), "w") };

    json_begin_object(&json, NULL);
    json_put_string(&json, "name", "\"\\\x1b\u00e9\U0001f4f7\xff");
    json_begin_array(&json, "numbers");
    json_put_count(&json, NULL, UINT64_MAX);
    json_put_real(&json, NULL, INFINITY);
    json_end_array(&json);
    json_begin_array(&json, "none");
    json_end_array(&json);
    json_end_object(&json);
    fclose(json.out);
    assert_string_equal(text, "{\n"
                              "  \"name\": \"\\\"\\\\\\u001b\\u00e9\\ud83d\\udcf7\\ufffd\",\n"
                              "  \"numbers\": [\n"
                              "    18446744073709551615,\n"
                              "    null\n"
                              "  ],\n"
                              "  \"none\": []\n"
                              "}\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tables_align_by_width_and_stay_plain),
        cmocka_unit_test(a_cell_is_shortened_by_its_width_and_between_characters),
        cmocka_unit_test(json_is_exact_and_ascii),
        cmocka_unit_test(json_on_one_line_breaks_where_asked_and_keeps_decimals_exact),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
