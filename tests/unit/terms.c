/*
 * Walks the table of terms, and takes each term through every form that it can have. A new row in
 * core/term_table.h is tested here without new test code.
 */
#include <inttypes.h>
#include <stdlib.h>

#include "client/common/public_contract.h"
#include "client/ctl/contract.h"
#include "client/ctl/status.h"
#include "client/lab/replay/override.h"
#include "client/lab/trace/writer.h"
#include "core/contract_json.h"
#include "daemon/config/config.h"
#include "tests/test.h"

#define SAMPLE_CUS "0-3,70"

static struct reason why;
static char text[1 << 14];

/* Returns a contract in which only this term differs from its default. */
static struct contract sample(const struct contract_term *term)
{
    struct contract contract = { 0 };

    term_set(term, &contract, term->max ? MIN(term->max, 7 * SEC) : 1);
    if (term->kind == TERM_MASK)
        assert_int_equal(cu_set_parse(&contract.mask, SAMPLE_CUS, &why), 0);
    assert_int_not_equal(term_get(term, &contract), 0);
    return contract;
}

static void assert_is_sample(const struct contract_term *term, struct contract contract)
{
    const struct contract expected = sample(term);

    for_each_term (each)
        if (term_get(each, &contract) != term_get(each, &expected))
            fail_msg("with only %s set, %s is %" PRId64, term->key, each->key,
                     term_get(each, &contract));
    assert_true(cu_set_equal(&contract.mask, &expected.mask));
}

/* Returns the sample's value as a user would type it, or NULL for a flag. */
static const char *sample_as_typed(const struct contract_term *term)
{
    static char number[32];
    const struct contract contract = sample(term);

    if (term->kind == TERM_FLAG)
        return NULL;
    if (term->kind == TERM_CHOICE || term->kind == TERM_MASK)
        return term->kind == TERM_MASK ? SAMPLE_CUS : term->choices[1];
    snprintf(number, sizeof(number), "%" PRId64 "%s", term_get(term, &contract),
             term->kind == TERM_DURATION ? "ns" : "");
    return number;
}

/* Parses one option of `gpuarbctl set`. */
static int parse_option(const char *prefix, const struct contract_term *term, const char *value,
                        struct parsed_contract *parsed)
{
    const char *values[CONTRACT_OPTIONS_MAX] = { 0 };

    snprintf(text, sizeof(text), "%s%s", prefix, term->option.name);
    for (size_t i = 0; i < CONTRACT_OPTIONS_MAX && contract_options[i].name; i++)
        if (strcmp(contract_options[i].name, text) == 0)
            values[i] = value ? value : "";
    return contract_parse(values, parsed, &why);
}

TEST(options_set_and_clear_every_term_that_can_change)
{
    struct parsed_contract parsed;

    for_each_term (term) {
        if (term->fixed)
            continue;
        assert_non_null(term->option.name);
        assert_int_equal(parse_option("", term, sample_as_typed(term), &parsed), 0);
        assert_is_sample(term, contract_from_message(&parsed.message));
        assert_int_equal(parse_option(term->kind == TERM_FLAG ? "no-" : "", term, "none", &parsed),
                         0);
        assert_true(parsed.given[term->id] && term_get(term, &parsed.terms) == 0);
        if (term->kind == TERM_FLAG)
            continue;
        assert_int_equal(parse_option("", term, "nonsense", &parsed), -EINVAL);
        assert_contains(why.text, term->option.name);
    }
}

TEST(replay_overrides_every_term_that_has_an_option)
{
    for_each_term (term) {
        const char *value = sample_as_typed(term);
        struct replay_plan plan = { 0 };

        if (!term->option.name)
            continue;
        assert_int_equal(trace_add_queue(&plan.trace, &(struct trace_queue){ .name = "q" }, &why),
                         0);
        snprintf(text, sizeof(text), "q:%s%s%s", term->option.name, value ? "=" : "",
                 value ? value : "");
        assert_int_equal(override_terms(&plan, text, &why), 0);
        assert_is_sample(term, plan.trace.queues[0].contract);
        plan_free(&plan);
    }
}

TEST(the_message_carries_every_term_in_the_field_of_its_key)
{
    for_each_term (term) {
        Gpuarb__Contract full = GPUARB__CONTRACT__INIT, copy = GPUARB__CONTRACT__INIT, *unpacked;
        struct contract contract = sample(term);
        uint8_t packed[256];
        Gpuarb__CuMask mask;

        contract_to_message(&contract, &full, &mask);
        term_copy_in_message(term->id, &copy, &full);
        unpacked = gpuarb__contract__unpack(NULL, gpuarb__contract__pack(&copy, packed), packed);
        assert_is_sample(term, contract_from_message(unpacked));
        gpuarb__contract__free_unpacked(unpacked, NULL);
    }
}

TEST(every_field_of_the_message_is_a_term_or_says_where_the_queue_runs)
{
    static const char *const others[] = { "name", "device", "runner", "confined", "lenient" };

    assert_int_equal(gpuarb__contract__descriptor.n_fields, TERMS_TOTAL + ARRAY_SIZE(others));
}

TEST(the_public_struct_carries_every_term)
{
    for_each_term (term) {
        const struct contract contract = sample(term);
        struct gpuarb_cu_mask mask;
        const struct gpuarb_contract public = contract_to_public(&contract, &mask);

        assert_int_equal(public.flags & ~(uint32_t)PUBLIC_TERM_FLAGS, 0);
        assert_is_sample(term, contract_from_public(&public));
    }
}

TEST(a_trace_carries_every_term)
{
    for_each_term (term) {
        FILE *file = fmemopen(text, sizeof(text), "w+");
        struct trace_writer writer;
        struct trace trace;

        trace_writer_start(&writer, file, &(struct trace_header){ .origin = "record" });
        trace_write_queue(&writer, &(struct trace_queue){ "q", .contract = sample(term) });
        assert_int_equal(trace_writer_close(&writer, &why), 0);
        assert_contains(text, term->key);
        assert_int_equal(fseek(file, 0, SEEK_SET), 0);
        assert_int_equal(trace_read(&trace, file, "t", &why), 0);
        assert_is_sample(term, trace.queues[0].contract);
        trace_free(&trace);
        fclose(file);
    }
}

TEST(a_rule_grants_each_permission_by_its_key)
{
    for_each_term (term) {
        struct config config;
        FILE *file;

        if (!term->permission)
            continue;
        file = tmpfile();
        if (!file)
            fail_msg("cannot create a temporary file");
        fprintf(file, "{\"rules\": [{\"user\": \"*\", \"%s\": true}]}", term->permission);
        fflush(file);
        snprintf(text, sizeof(text), "/proc/self/fd/%d", fileno(file));
        assert_int_equal(config_load(&config, text, &why), 0);
        for_each_term (each) {
            assert_int_equal(config.rules.list[0].allows[each->id], each == term);
            assert_false(config.rules.otherwise.allows[each->id]);
        }
        config_free(&config);
        fclose(file);
    }
}

/* Leaves in text what `gpuarbctl set` prints for a queue with this contract. */
static void print_status(struct contract contract, bool json)
{
    Gpuarb__Contract asked = GPUARB__CONTRACT__INIT;
    Gpuarb__Granted granted = GPUARB__GRANTED__INIT;
    Gpuarb__QueueStatus queue = GPUARB__QUEUE_STATUS__INIT;
    Gpuarb__Adjusted adjusted = GPUARB__ADJUSTED__INIT;
    FILE *out = fmemopen(text, sizeof(text), "w");
    Gpuarb__CuMask mask;

    contract_to_message(&contract, &asked, &mask);
    queue.asked = &asked;
    queue.granted = &granted;
    adjusted.queue = &queue;
    adjusted.queues = &adjusted.queue;
    adjusted.n_queues = 1;
    if (json)
        status_print_adjusted_json(&adjusted, out);
    else
        assert_int_equal(status_print_contracts(&adjusted, out, &why), 0);
    assert_int_equal(fclose(out), 0);
}

TEST(status_json_gives_every_term)
{
    for_each_term (term) {
        union term_json values[TERMS_TOTAL] = { 0 };
        struct json_field fields[TERMS_TOTAL];
        struct contract contract = { 0 };
        const cJSON *asked;
        cJSON *root;

        print_status(sample(term), true);
        root = cJSON_Parse(text);
        asked = cJSON_GetObjectItem(cJSON_GetObjectItem(root, "queue"), "asked");
        contract_json_fields(fields, values);
        for_each_term (each) {
            const cJSON *item = cJSON_GetObjectItem(asked, each->key);
            bool is_size_of_mask = term->id == TERM_CU_MASK && each->id == TERM_CUS;

            assert_non_null(item);
            if (!cJSON_IsNull(item) && !is_size_of_mask)
                assert_int_equal(json_read_value(item, &fields[each->id], &why), 0);
        }
        assert_int_equal(contract_from_json(&contract, values, &why), 0);
        assert_is_sample(term, contract);
        cJSON_Delete(root);
    }
}

TEST(status_text_shows_every_column_and_flag)
{
    static char defaults[sizeof(text)];

    print_status((struct contract){ 0 }, false);
    memcpy(defaults, text, sizeof(text));
    for_each_term (term) {
        print_status(sample(term), false);
        if (term->kind == TERM_FLAG || term->kind == TERM_CHOICE)
            assert_contains(text, term->member);
        if (term->column)
            assert_contains(text, term->column);
        if (term->column || term_confines(term))
            assert_string_not_equal(text, defaults);
    }
}

TEST(values_outside_a_terms_range_are_refused)
{
    for_each_term (term) {
        int64_t max = term->kind == TERM_CHOICE ? 1 : term->max;

        assert_int_equal(term_check(term, 0, &why), 0);
        if (term->kind == TERM_FLAG || term->kind == TERM_MASK)
            continue;
        assert_int_equal(term_check(term, term->min, &why), 0);
        assert_int_equal(term_check(term, max, &why), 0);
        assert_true(term_check(term, term->min == 1 ? -1 : term->min - 1, &why) < 0);
        assert_true(max == INT64_MAX || term_check(term, max + 1, &why) < 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(options_set_and_clear_every_term_that_can_change),
        cmocka_unit_test(replay_overrides_every_term_that_has_an_option),
        cmocka_unit_test(the_message_carries_every_term_in_the_field_of_its_key),
        cmocka_unit_test(every_field_of_the_message_is_a_term_or_says_where_the_queue_runs),
        cmocka_unit_test(the_public_struct_carries_every_term),
        cmocka_unit_test(a_trace_carries_every_term),
        cmocka_unit_test(a_rule_grants_each_permission_by_its_key),
        cmocka_unit_test(status_json_gives_every_term),
        cmocka_unit_test(status_text_shows_every_column_and_flag),
        cmocka_unit_test(values_outside_a_terms_range_are_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
