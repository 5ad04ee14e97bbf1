/* Values and defaults. Misspelt keys and wrong types are in integration/tenants.c. */
#include "daemon/server/config.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/test.h"

static struct config config;
static struct reason why;

/* The text has ' for ", and is followed by this many blanks. */
static int load_padded(const char *text, int blanks)
{
    char path[] = "/tmp/gpuarb-config-XXXXXX";
    int fd = mkstemp(path), r;

    assert_true(fd >= 0);
    for (; *text; text++)
        dprintf(fd, "%c", *text == '\'' ? '"' : *text);
    dprintf(fd, "%*s", blanks, "");
    close(fd);
    config_free(&config);
    r = config_load(&config, path, &why);
    unlink(path);
    return r;
}

static void load(const char *text)
{
    if (load_padded(text, 0) < 0)
        fail_msg("%s was refused: %s", text, why.text);
}

static void expect_refused(const char *text, const char *words)
{
    assert_true(load_padded(text, 0) < 0);
    assert_contains(why.text, words);
}

TEST(defaults_are_the_documented_ones)
{
    load("{}");
    assert_string_equal(config.backend, "auto");
    assert_int_equal(config.policy, POLICY_ARBITER);
    assert_int_equal(config.release_threshold, 256 * MIB);
    assert_int_equal(config.default_timeout_ns, 10 * SEC);
    assert_int_equal(config.default_rule.limits[QUOTA_CONNECTIONS], 512);
    assert_int_equal(config.default_rule.limits[QUOTA_QUEUES], 4096);
    assert_int_equal(config.default_rule.limits[QUOTA_JOBS], 65536);
    assert_int_equal(config.default_rule.max_priority, 0);
    assert_false(config.default_rule.busy_poll);
}

TEST(the_default_timeout_stays_within_the_most)
{
    load("{'max_timeout': '2s'}");
    assert_int_equal(config.default_timeout_ns, 2 * SEC);
    expect_refused("{'max_timeout': '2s', 'default_timeout': '3s'}", "more than \"max_timeout\"");
}

TEST(a_rule_starts_from_the_general_limits)
{
    const struct rule *rule;

    load("{'rules': [{'user': 4242, 'tenant': 'robot', 'limits': {'pinned_memory': '1GiB'}}],"
         " 'limits': {'jobs': 7}}");
    rule = config_rule_for(&config, 4242);
    assert_string_equal(rule->tenant, "robot");
    assert_int_equal(rule->limits[QUOTA_JOBS], 7);
    assert_int_equal(rule->limits[QUOTA_PINNED_MEMORY], GIB);
    assert_ptr_equal(config_rule_for(&config, 4243), &config.default_rule);
}

TEST(a_user_is_a_name_or_a_uid)
{
    load("{'rules': [{'user': 'root', 'max_priority': 1}, {'user': '4242', 'max_priority': 2}]}");
    assert_int_equal(config_rule_for(&config, 0)->max_priority, 1);
    assert_int_equal(config_rule_for(&config, 4242)->max_priority, 2);
    expect_refused("{'rules': [{'user': -1}]}", "a name or a uid");
    expect_refused("{'rules': [{'user': 1.5}]}", "a name or a uid");
    expect_refused("{'rules': [{'user': '4294967296'}]}", "a name or a uid");
    expect_refused("{'rules': [{'user': true}]}", "a name or a uid");
    expect_refused("{'rules': [{'user': ''}]}", "no user");
}

TEST(rules_must_agree)
{
    load("{'rules': [{'user': 1, 'tenant': 't'}, {'user': 2, 'tenant': 't'}]}");
    expect_refused("{'rules': [{'user': 0}, {'user': 'root'}]}", "rules[1]: an earlier rule");
    expect_refused("{'rules': [{'user': 1, 'tenant': 't'},"
                   " {'user': 2, 'tenant': 't', 'limits': {'jobs': 1}}]}",
                   "other limits");
    expect_refused("{'rules': [{'user': 1, 'tenant': 'uid:2'}]}", "no colon");
}

TEST(devices_are_a_list_of_strings)
{
    load("{'devices': ['1', 'GPU-abc']}");
    assert_int_equal(config.device_count, 2);
    assert_string_equal(config.devices[1], "GPU-abc");
    expect_refused("{'devices': []}", "empty");
    expect_refused("{'devices': [0]}", "as a string");
}

TEST(a_file_takes_at_most_a_mebibyte)
{
    assert_int_equal(load_padded("{}", MIB - 2), 0);
    assert_int_equal(load_padded("{}", MIB - 1), -EFBIG);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(defaults_are_the_documented_ones),
        cmocka_unit_test(the_default_timeout_stays_within_the_most),
        cmocka_unit_test(a_rule_starts_from_the_general_limits),
        cmocka_unit_test(a_user_is_a_name_or_a_uid),
        cmocka_unit_test(rules_must_agree),
        cmocka_unit_test(devices_are_a_list_of_strings),
        cmocka_unit_test(a_file_takes_at_most_a_mebibyte),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
