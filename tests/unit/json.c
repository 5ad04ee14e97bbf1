#include "base/json.h"

#include <stdlib.h>

#include "base/clock.h"
#include "tests/test.h"

struct sample {
    bool flag;
    int64_t count, priority, timeout_ns, bytes;
    int policy;
    char name[16];
    int items;
    unsigned line;
    struct reason why;
};

static int read_tree(const cJSON *root, struct sample *sample)
{
    static const char *const policies[] = { "arbiter", "fifo", NULL };
    const char *name = "";
    const cJSON *list = NULL;
    const struct json_field fields[] = {
        { "flag", JSON_BOOL, .value = &sample->flag },
        { "count", JSON_INTEGER, .value = &sample->count },
        { "priority", JSON_INTEGER, &sample->priority, .min = -99, .max = 99 },
        { "timeout", JSON_DURATION, &sample->timeout_ns, .max = 10 * SEC },
        { "bytes", JSON_BYTES, .value = &sample->bytes },
        { "policy", JSON_CHOICE, &sample->policy, .choices = policies },
        { "name", JSON_STRING, .value = &name },
        { "list", JSON_ARRAY, .value = &list },
    };
    int r = json_read_object(root, fields, ARRAY_SIZE(fields), &sample->why);

    strncpy(sample->name, name, sizeof(sample->name) - 1);
    sample->items = cJSON_GetArraySize(list);
    return r;
}

/* Parses a copy without a terminator, so that a sanitizer sees any read past the end. */
static int read_bytes(const char *text, size_t size, struct sample *sample)
{
    void *copy = malloc(size);
    cJSON *root;
    int r;

    *sample = (struct sample){ .count = -1 };
    r = json_parse(memcpy(copy, text, size), size, &root, &sample->line, &sample->why);
    if (r == 0)
        r = read_tree(root, sample);
    cJSON_Delete(root);
    free(copy);
    return r;
}

static struct sample accepted(const char *text)
{
    struct sample sample;

    if (read_bytes(text, strlen(text), &sample) < 0)
        fail_msg("%s: %s", text, sample.why.text);
    return sample;
}

/* Returns the line number of the error. */
static unsigned refused(const char *text, const char *cause)
{
    struct sample sample;

    if (read_bytes(text, strlen(text), &sample) == 0)
        fail_msg("%s was accepted", text);
    assert_contains(sample.why.text, cause);
    return sample.line;
}

TEST(every_type_is_read)
{
    struct sample sample =
        accepted("\xef\xbb\xbf{\"flag\": true, \"priority\": -99, \"timeout\": \"20ms\",\r\n"
                 "\"bytes\": \"2KiB\", \"policy\": \"fifo\", \"name\": \"a\\\\u0000#\\\"\", "
                 "\"list\": [1, 2],"
                 "\"comment\": 0.1}\r\n");

    assert_true(sample.flag);
    assert_int_equal(sample.count, -1);
    assert_int_equal(sample.priority, -99);
    assert_int_equal(sample.timeout_ns, 20 * MSEC);
    assert_int_equal(sample.bytes, 2048);
    assert_int_equal(sample.policy, 1);
    assert_string_equal(sample.name, "a\\u0000#\"");
    assert_int_equal(sample.items, 2);
}

TEST(integers_are_exact)
{
    assert_int_equal(accepted("{\"count\": 2e6}").count, 2000000);
    assert_int_equal(accepted("{\"count\": 1.25e2}").count, 125);
    assert_int_equal(accepted("{\"count\": 1200e-2}").count, 12);
    assert_int_equal(accepted("{\"count\": 5.0}").count, 5);
    assert_int_equal(accepted("{\"count\": 0.0}").count, 0);
    assert_int_equal(accepted("{\"count\": 9007199254740991}").count, JSON_INTEGER_MAX);
    refused("{\"count\": 1.5}", "\"count\": expected a whole number, not 1.5");
    refused("{\"count\": 9007199254740993}", "too large to be read exactly");
    refused("{\"count\": 1e999}", "too large to be read exactly");
    refused("{\"count\": 9007199254740990.5}", "too many digits");
    refused("{\"count\": 1.00000000000000000001}", "too many digits");
    refused("{\"count\": 1e-999}", "too many digits");
    refused("{\"count\": 5,000}", "leading zero");
}

TEST(wrong_values_are_named)
{
    refused("[]", "expected an object, not an array");
    refused("{\"flag\": 1}", "\"flag\": expected true or false, not 1");
    refused("{\"count\": \"3\"}", "not the string \"3\"");
    refused("{\"count\": -1}", "-1 is below the least allowed, 0");
    refused("{\"priority\": 100}", "\"priority\": 100 is above the most allowed, 99");
    refused("{\"timeout\": 20}", "a duration such as \"20ms\"");
    refused("{\"timeout\": \"11s\"}", "11.0 s is above the most allowed, 10.0 s");
    refused("{\"policy\": \"edf\"}", "one of arbiter, fifo, not the string \"edf\"");
    refused("{\"name\": null}", "expected a string, not null");
    refused("{\"list\": {}}", "expected an array, not an object");
}

TEST(a_long_list_of_keys_says_how_many_it_omits)
{
    cJSON *object = cJSON_Parse("{\"x\": 1}");
    struct json_field fields[30];
    struct reason why;

    for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
        fields[i] = (struct json_field){ .key = "fourteen_bytes" };
    assert_int_equal(json_read_object(object, fields, ARRAY_SIZE(fields), &why), -EINVAL);
    assert_contains(why.text, ", fourteen_bytes and 21 more");
    cJSON_Delete(object);
}

TEST(wrong_keys_are_named)
{
    const cJSON *value;
    const struct json_field needed = { "steps", JSON_ANY, &value, .required = true };
    const cJSON empty = { .type = cJSON_Object };
    struct reason why;

    refused("{\"priorty\": 1}", "unknown key \"priorty\": did you mean \"priority\"?");
    refused("{\"\\u001b[2J\": 1}", "unknown key \"?[2J\": the keys are flag, count,");
    refused("{\"count\": 1, \"count\": 2}", "\"count\" is given twice");
    assert_int_equal(json_read_object(&empty, &needed, 1, &why), -EINVAL);
    assert_string_equal(why.text, "\"steps\" is missing");
}

TEST(broken_text_gives_its_line)
{
    assert_int_equal(refused(" ", "empty"), 1);
    assert_int_equal(refused("{\n\"count\": 1\n\"flag\": true}", "near \"\"flag\": true}\""), 3);
    assert_int_equal(refused("{\n\"name\": \"a\n}", "no closing quote"), 2);
    assert_int_equal(refused("{}\n\n{}", "more follows"), 3);
    assert_int_equal(refused("{\n// why\n}", "no comments"), 2);
    refused("{\"name\": \"caf\xe9\"}", "not UTF-8");
    refused("{\"name\": \"a\\u0000b\"}", "control character");
    refused("\xff\xfe{", "UTF-16");
}

TEST(every_truncation_is_refused)
{
    const char text[] = "{\"name\": \"\\u00e9\u00e9\", \"list\": [-1.5e3, true, {}]}";
    struct sample sample;

    for (size_t size = 1; size < strlen(text); size++)
        assert_true(read_bytes(text, size, &sample) < 0);
    assert_true(read_bytes(text, sizeof(text), &sample) < 0);
    assert_int_equal(read_bytes(text, strlen(text), &sample), 0);
}

TEST(nesting_is_bounded)
{
    char text[2 * (JSON_DEPTH_MAX + 1) + 1] = { 0 };

    memset(text, '[', JSON_DEPTH_MAX + 1);
    memset(text + JSON_DEPTH_MAX + 1, ']', JSON_DEPTH_MAX + 1);
    refused(text, "nested more than 64 deep");
    text[sizeof(text) - 2] = '\0';
    refused(text + 1, "expected an object");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_type_is_read),
        cmocka_unit_test(integers_are_exact),
        cmocka_unit_test(wrong_values_are_named),
        cmocka_unit_test(wrong_keys_are_named),
        cmocka_unit_test(a_long_list_of_keys_says_how_many_it_omits),
        cmocka_unit_test(broken_text_gives_its_line),
        cmocka_unit_test(every_truncation_is_refused),
        cmocka_unit_test(nesting_is_bounded),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
