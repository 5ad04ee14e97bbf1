/* Values, defaults and rules. Misspelt keys and wrong types are in integration/tenants.c. */
#include "daemon/config/config.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/config/cgroup_pattern.h"
#include "daemon/config/pod_name.h"
#include "tests/test.h"

static struct config config;
static struct reason why;
static struct rule_match match;

/* Loads the text with each ' turned into ", followed by this many blanks. */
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

/* Matches a client that has no pid, so nothing is read from /proc. cgroups may be NULL. */
static int match_client(uid_t uid, gid_t supplementary, char *cgroups)
{
    struct peer_identity identity = {
        .peer = { .uid = uid, .gid = uid },
        .socket = -1,
        .knows_groups = true,
        .groups = &supplementary,
        .group_count = 1,
        .cgroups = cgroups,
        .knows_container = true,
        .in_our_container = true,
    };

    return rules_match(&config.rules, &identity, &match, &why);
}

static const struct rule *rule_for(uid_t uid)
{
    assert_int_equal(match_client(uid, uid, NULL), 0);
    return match.rule;
}

/*
 * Returns the client's tenant, and asserts that a reload would find the same rule from that name.
 */
static const char *tenant_of(uid_t uid, gid_t supplementary, char *cgroups)
{
    if (match_client(uid, supplementary, cgroups) < 0)
        fail_msg("%s", why.text);
    assert_ptr_equal(rules_of_tenant(&config.rules, match.tenant), match.rule);
    return match.tenant;
}

TEST(defaults_are_the_documented_ones)
{
    load("{}");
    assert_string_equal(config.backend, "auto");
    assert_ptr_equal(config.policy, &policy_arbiter);
    assert_int_equal(config.release_threshold, 256 * MIB);
    assert_int_equal(config.default_timeout_ns, 10 * SEC);
    assert_int_equal(config.silence_timeout_ns, 100 * MSEC);
    assert_int_equal(config.rules.otherwise.limits[QUOTA_CONNECTIONS], 512);
    assert_int_equal(config.rules.otherwise.limits[QUOTA_QUEUES], 4096);
    assert_int_equal(config.rules.otherwise.limits[QUOTA_JOBS], 65536);
    assert_int_equal(config.rules.otherwise.max_priority, 0);
    assert_false(config.rules.otherwise.allows[TERM_BUSY_POLL]);
}

TEST(no_file_gives_the_same_configuration_as_an_empty_one)
{
    static struct config without_file;

    load("{}");
    assert_int_equal(config_load(&without_file, NULL, &why), 0);
    memcpy(without_file.path, config.path, sizeof(config.path));
    without_file.tree = config.tree;
    without_file.rules.list = config.rules.list;
    assert_memory_equal(&without_file, &config, sizeof(config));
}

TEST(the_default_timeout_stays_within_the_most)
{
    load("{'max_timeout': '2s'}");
    assert_int_equal(config.default_timeout_ns, 2 * SEC);
    expect_refused("{'max_timeout': '2s', 'default_timeout': '3s'}", "more than \"max_timeout\"");
}

TEST(the_silence_timeout_outlasts_the_gap_between_signs_of_life)
{
    load("{'silence_timeout': '40ms'}");
    assert_int_equal(config.silence_timeout_ns, 40 * MSEC);
    expect_refused("{'silence_timeout': '20ms'}", "silence_timeout");
}

TEST(a_rule_starts_from_the_general_limits)
{
    const struct rule *rule;

    load("{'rules': [{'user': 4242, 'tenant': 'robot', 'limits': {'pinned_memory': '1GiB'}}],"
         " 'limits': {'jobs': 7}}");
    rule = rule_for(4242);
    assert_string_equal(rule->tenant, "robot");
    assert_int_equal(rule->limits[QUOTA_JOBS], 7);
    assert_int_equal(rule->limits[QUOTA_PINNED_MEMORY], GIB);
    assert_ptr_equal(rule_for(4243), &config.rules.otherwise);
}

TEST(a_user_is_a_name_or_a_uid)
{
    load("{'rules': [{'user': 'root', 'max_priority': 1}, {'user': '4242', 'max_priority': 2}]}");
    assert_int_equal(rule_for(0)->max_priority, 1);
    assert_int_equal(rule_for(4242)->max_priority, 2);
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

TEST(the_first_rule_that_matches_in_full_decides)
{
    load("{'rules': [{'user': 1, 'group': 50, 'name': 'both'}, {'group': 'root'}, {'group': 50},"
         " {'user': 2, 'tenant': 'two'}, {'cgroup': '/web', 'name': 'web'}, {'user': '*'}]}");
    assert_string_equal(tenant_of(1, 50, "/\n"), "both:1");
    assert_string_equal(tenant_of(2, 50, "/\n"), "group-50:2");
    assert_string_equal(match.rule->label, "rules[2] (group 50)");
    assert_string_equal(tenant_of(50, 7, "/\n"), "group-50:50");
    assert_string_equal(tenant_of(2, 0, "/\n"), "root:2");
    assert_string_equal(tenant_of(2, 7, "/web\n"), "two");
    assert_string_equal(tenant_of(1, 7, "/web/a\n"), "web:1");
    assert_string_equal(tenant_of(1, 7, "/website\n"), "uid:1");
    assert_string_equal(match.rule->label, "rules[5] (user \"*\")");
}

#define JOBS "/system.slice/slurmstepd.scope/job_"
#define BURSTABLE "/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod"
#define POD_UID "8f1c2a34_5b6d_4e7f_8091_a2b3c4d5e6f7"

TEST(each_slurm_job_and_each_pod_is_a_tenant)
{
    load("{'rules': [{'name': 'job', 'cgroup': '" JOBS "*'},"
         " {'name': 'v1', 'cgroup': '/slurm/uid_*/job_*'},"
         " {'name': 'pod', 'cgroup': '" BURSTABLE "*.slice'}]}");
    assert_string_equal(tenant_of(1, 1, JOBS "17/step_0/user/task_0\n"), "job:17");
    assert_string_equal(tenant_of(2, 2, JOBS "17\n"), "job:17");
    assert_string_equal(tenant_of(1, 1, JOBS "18/step_0" JOBS "17\n"), "job:18");
    assert_string_equal(tenant_of(1, 1, "/user.slice" JOBS "17\n"), "uid:1");
    assert_string_equal(tenant_of(1, 1, "/\n/slurm/uid_1/job_9/step_0\n/x\n"), "v1:1/9");
    assert_string_equal(tenant_of(0, 0, BURSTABLE POD_UID ".slice/cri-containerd-ab.scope\n"),
                        "pod:" POD_UID);

    assert_int_equal(match_client(1, 1, JOBS POD_UID POD_UID "\n"), -EPERM);
    assert_contains(why.text, "rule \"job\" would name your tenant");
    assert_int_equal(match_client(1, 1, JOBS "\033[2J\n"), -EPERM);
}

TEST(a_star_stays_within_one_name)
{
    static const struct {
        const char *pattern, *path, *captured;
    } cases[] = {
        { "/", "/", "" },
        { "/", "/a", "" },
        { "/*", "/", NULL },
        { "/a/*", "/a", NULL },
        { "/a/*", "/a\n/b", NULL },
        { "/*/c", "/a/b/c", NULL },
        { "/a*a", "/a", NULL },
        { "/a*a", "/aa", "" },
        { "/*.slice", "/x.slice.slice/y.slice", "x.slice" },
        { "/*-pod*", "/a-pod-podb", "a/-podb" },
        { "/*-*x", "/a-b", NULL },
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct cgroup_captures captures;
        bool matched = cgroup_pattern_match(cases[i].pattern, cases[i].path, &captures);

        assert_string_equal(matched ? captures.text : "no match",
                            cases[i].captured ? cases[i].captured : "no match");
    }
}

TEST(root_in_a_cgroups_rule_administers_only_if_it_says_so)
{
    load("{'rules': [{'cgroup': '/pods/ops', 'tenant': 'ops', 'admin': true},"
         " {'cgroup': '/pods/*'}, {'group': 10, 'admin': true}, {'group': 11, 'admin': false}]}");
    assert_string_equal(tenant_of(0, 0, "/pods/a\n"), "cgroup:a");
    assert_false(match.administers);
    assert_true(tenant_of(4242, 1, "/pods/ops\n") && match.administers);
    assert_true(tenant_of(0, 0, "/host\n") && match.administers);
    assert_true(tenant_of(4242, 10, "/host\n") && match.administers);
    assert_true(tenant_of(0, 11, "/host\n") && !match.administers);
}

TEST(a_cgroup_is_needed_only_by_a_rule_that_could_match)
{
    load("{'rules': [{'user': 1}, {'user': 2, 'cgroup': '/a'}]}");
    assert_int_equal(match_client(1, 1, NULL), 0);
    assert_int_equal(match_client(3, 3, NULL), 0);
    assert_int_equal(match_client(2, 2, NULL), -EPERM);
    assert_string_equal(why.text, "rules[1] (cgroup \"/a\") cannot be evaluated: the process is "
                                  "outside gpuarbd's pid namespace");
}

TEST(rules_that_would_not_do_what_they_say_are_refused)
{
    expect_refused("{'rules': [{'max_priority': 9}]}", "it needs a \"user\"");
    expect_refused("{'rules': [{'group': 'no such group'}]}", "there is no group");
    expect_refused("{'rules': [{'cgroup': 'job_*'}]}", "from the root");
    expect_refused("{'rules': [{'cgroup': '/sys/fs/cgroup/a'}]}", "leave out");
    expect_refused("{'rules': [{'cgroup': '/a/'}]}", "empty name");
    expect_refused("{'rules': [{'cgroup': '/**/a'}]}", "the one wildcard");
    expect_refused("{'rules': [{'user': '*'}, {'group': 1}]}", "takes all who would match it");
    expect_refused("{'rules': [{'cgroup': '/a*'}, {'cgroup': '/ab*/c'}]}", "takes all");
    expect_refused("{'rules': [{'cgroup': '/a/*'}, {'cgroup': '/b/*'}]}", "its own \"name\"");
    expect_refused("{'rules': [{'cgroup': '/*', 'name': 'uid'}]}", "another \"name\"");
    expect_refused("{'rules': [{'user': 1, 'name': 'a:b'}]}", "no colon");
    expect_refused("{'rules': [{'user': 1, 'devices': [0]}]}", "as a string");
}

TEST(a_class_takes_terms_as_options_do)
{
    load("{'classes': {'comment': 'x', 'a': {'priority': -5, 'deadline': '20ms', 'cap': '30%',"
         " 'memory': '20GiB', 'busy_poll': true, 'on_late': 'skip', 'slots': 2}, 'b': {}},"
         " 'rules': [{'user': 7, 'class': 'b', 'classes': ['a']}]}");
    const struct service_class *a = &config.rules.classes.list[0];

    assert_int_equal(a->contract.priority, -5);
    assert_int_equal(a->contract.deadline_ns, 20 * MSEC);
    assert_int_equal(a->contract.cap, 30);
    assert_int_equal(a->contract.memory_bytes, 20 * GIB);
    assert_true(a->contract.busy_poll && a->contract.skip_late && a->slots == 2);
    assert_int_equal(rule_for(7)->other_classes, class_bit(&config.rules.classes, a));
    assert_string_equal(match.service_class->name, "b");

    expect_refused("{'classes': {'a': {'priorty': 1}}}", "did you mean \"priority\"");
    expect_refused("{'classes': {'a': {'priority': 1.5}}}", "class \"a\": \"priority\": ");
    expect_refused("{'classes': {'a': {'deadline': 20}}}", "such as 20ms");
    expect_refused("{'classes': {'a': {'budget': '1ms'}}}", "a budget needs a period");
    expect_refused("{'classes': {'a': {'cus': 4}}}", "a class cannot have CUs");
    expect_refused("{'classes': {'a': 5}}", "an object");
    expect_refused("{'classes': {'a': {}, 'a': {}}}", "given twice");
    expect_refused("{'classes': {'../a': {}}}", "letters and digits");
    expect_refused("{'rules': [{'user': 7, 'class': 'a'}]}", "there is no class \"a\"");
    expect_refused("{'rules': [{'user': 7, 'classes': [1]}]}", "as a string");
}

static const char *tenant_in(uid_t uid, char *cgroups)
{
    assert_int_equal(match_client(uid, uid, cgroups), 0);
    return match.tenant;
}

TEST(a_unit_is_a_tenant_and_root_in_it_is_no_administrator)
{
    load("{'rules': [{'unit': 'ollama.service'}, {'unit': 'vllm@*.service'}, {'unit': "
         "'cpu.service'}]}");
    assert_string_equal(tenant_in(0, "/\n/system.slice/ollama.service\n"), "unit:ollama.service");
    assert_false(match.administers);
    assert_string_equal(tenant_in(5, "/ml.slice/ml-a.slice/vllm@1.service/sub\n"),
                        "unit:vllm@1.service");
    assert_string_equal(tenant_in(5, "/system.slice/_cpu.service\n"), "unit:cpu.service");
    assert_string_equal(
        tenant_in(5, "/user.slice/user-5.slice/user@5.service/app.slice/ollama.service\n"),
        "uid:5");
    assert_string_equal(tenant_in(5, "/system.slice/ollama.service.scope\n"), "uid:5");
    expect_refused("{'rules': [{'unit': 'ollama'}]}", "must end in .service");
    expect_refused("{'rules': [{'unit': '*.service'}, {'unit': 'a.service'}]}", "takes all who");
}

TEST(jobs_pods_and_containers_are_named_alike_in_every_layout)
{
    static char *const tenants[][2] = {
        { "/\n/slurm/uid_1000/job_47/step_0\n", "job:47:1000" },
        { "/slurm_node1/uid_1000/job_47/step_batch\n", "job:47:1000" },
        { "/system.slice/slurmstepd.scope/job_47/step_0/user/task_0\n", "job:47:5" },
        { "/system.slice/node1_slurmstepd.scope/job_47/step_0/user/task_0\n", "job:47:5" },
        { "/hpc.slice/slurmstepd.scope/job_47/step_0/job_48\n", "job:47:5" },
        { "/kubepods/podab-12/c\n", "pod:ab-12" },
        { "/kubepods/burstable/podab-12/c\n", "pod:ab-12" },
        { "/kubepods.slice/kubepods-podab_12.slice/c.scope\n", "pod:ab-12" },
        { "/kubepods.slice/kubepods-besteffort.slice/kubepods-besteffort-podab_12.slice/c.scope\n",
          "pod:ab-12" },
        { "/docker/0123456789abcdef\n", "container:0123456789ab" },
        { "/system.slice/docker-0123456789abcdef.scope\n", "container:0123456789ab" },
        { "/machine.slice/libpod-0123456789abcdef.scope/container\n", "container:0123456789ab" },
        { "/libpod_parent/libpod-0123456789abcdef\n", "container:0123456789ab" },
        { "/system.slice/slurmstepd.scope/system\n", "uid:5" },
        { "/user.slice/user-5.slice/user@5.service/slurmstepd.scope/job_47\n", "uid:5" },
        { "/user.slice/user-5.slice/user@5.service/user.slice/libpod-0123.scope\n", "uid:5" },
    };

    load("{'rules': [{'engine': 'slurm', 'group': 9}, {'engine': 'slurm'},"
         " {'engine': 'kubernetes'}, {'engine': 'container'}]}");
    for (size_t i = 0; i < ARRAY_SIZE(tenants); i++)
        assert_string_equal(tenant_in(5, tenants[i][0]), tenants[i][1]);
    tenant_in(0, tenants[0][0]);
    assert_false(match.administers);
}

TEST(a_qos_or_a_partition_narrows_only_a_rule_for_slurm)
{
    load("{'rules': [{'engine': 'slurm', 'qos': '*'}, {'engine': 'slurm', 'partition': 'gpu*'},"
         " {'engine': 'slurm'}]}");
    tenant_in(5,
              "/slurm/uid_5/job_4294967000/step_0\n"); /* the plugin has saved nothing about it */
    assert_ptr_equal(match.rule, &config.rules.list[2]);
    expect_refused("{'rules': [{'engine': 'slurm', 'qos': 'a,b'}]}", "a rule for each name");
    expect_refused("{'rules': [{'engine': 'slurm', 'partition': 'a, b'}]}", "a rule for each name");
    expect_refused("{'rules': [{'engine': 'slurm', 'qos': ''}]}", "takes one name");
    expect_refused("{'rules': [{'user': '*', 'qos': 'gold'}]}", "need \"engine\": \"slurm\"");
    expect_refused("{'rules': [{'engine': 'slurm', 'partition': 'gpu*'},"
                   " {'engine': 'slurm', 'partition': 'gpu1', 'qos': 'gold'}]}",
                   "takes all who");
}

TEST(only_a_uid_at_the_end_of_a_tenants_name_gives_its_user)
{
    static const char *const of_user[] = { "uid:7", "staff:7", "job:12:7", "hpc:12:7",
                                           "class:batch:7" };
    static const char *const of_none[] = { "box:7",  "box:1:7", "job:7", "container:7",
                                           "gone:7", "uid:7x",  "7" };
    uint32_t uid;

    load("{'rules': [{'name': 'staff', 'group': 50}, {'name': 'box', 'cgroup': '/boxes/*'},"
         " {'name': 'hpc', 'engine': 'slurm'}]}");
    for (size_t i = 0; i < ARRAY_SIZE(of_user); i++) {
        assert_true(rules_user_of_tenant(&config.rules, of_user[i], &uid));
        assert_int_equal(uid, 7);
    }
    for (size_t i = 0; i < ARRAY_SIZE(of_none); i++)
        assert_false(rules_user_of_tenant(&config.rules, of_none[i], &uid));
}

TEST(a_pod_is_named_after_its_folder_of_logs)
{
    char logs[] = "/tmp/gpuarb-pods-XXXXXX", entry[64];
    struct pod_name pod;

    assert_non_null(mkdtemp(logs));
    snprintf(entry, sizeof(entry), "%s/ml_train-0_ab-12", logs);
    assert_int_equal(mkdir(entry, 0700), 0);
    assert_int_equal(pod_name_find(logs, "12", &pod, &why), -ENOENT);
    assert_int_equal(pod_name_find(logs, "ab-12", &pod, &why), 0);
    assert_string_equal(pod.in_namespace, "ml");
    assert_string_equal(pod.name, "train-0");
    rmdir(entry);
    rmdir(logs);
}

TEST(through_the_socket_of_a_class_only_rules_about_cgroups_apply)
{
    struct peer_identity root = {
        .socket = -1,
        .cgroups = "/docker/0123456789abcdef\n",
        .knows_container = true,
    };

    load("{'classes': {'a': {}, 'b': {}}, 'rules': [{'user': 0, 'tenant': 'root', 'admin': true},"
         " {'engine': 'slurm', 'class': 'b', 'admin': true, 'cap': 20}]}");
    assert_int_equal(rules_match_in_class(&config.rules, &root, "a", &match, &why), 0);
    assert_string_equal(match.tenant, "container:0123456789ab");
    assert_false(match.administers);
    root.cgroups = "/slurm/uid_7/job_1\n";
    assert_int_equal(rules_match_in_class(&config.rules, &root, "a", &match, &why), 0);
    assert_string_equal(match.tenant, "job:1:7");
    assert_string_equal(match.service_class->name, "a");
    assert_int_equal(match.rule->cap, 20);
    assert_false(match.administers);
}

TEST(a_small_amount_without_a_unit_is_warned_about_or_refused)
{
    load("{'release_threshold': 256, 'flight_recorder': '8', 'limits': {'job_memory': 64},\n"
         " 'rules': [{'user': 5, 'limits': {'device_memory': 24576, 'pinned_memory': 4}}]}");
    assert_int_equal(config.warnings.count, 5);
    assert_contains(config.warnings.list[3].text, ":2: \"device_memory\" has no unit");
    assert_int_equal(rule_for(5)->limits[QUOTA_DEVICE_MEMORY], 24576);
    load("{'release_threshold': 0, 'flight_recorder': '8Ki', 'worker_idle': 0,"
         " 'limits': {'queues': 1, 'job_memory': '64B', 'device_memory': 1048576}}");
    assert_int_equal(config.warnings.count, 0);

    expect_refused("{'cpu': {'memory': 24}}", "below the least");
    expect_refused("{'classes': {'a': {'memory': 24}}}", "such as 16GiB");
    expect_refused("{'classes': {'a': {'deadline': 20}}}", "such as 20ms");
    expect_refused("{'worker_idle': 60}", "20ms");
    expect_refused("{'worker_idle': '60'}", "20ms");
}

TEST(every_mistake_has_its_line)
{
#define BEFORE "\xef\xbb\xbf{'comment': ['a,\\'[{', {}, [], -1e3, null],\r\n'cpu': {},\n"
    static const char *const on_line_four[] = {
        "\n'polcy': 1}",
        "'policy': 'off',\n'policy': 'off'}",
        "'max_timeout': '1s',\n'default_timeout': '2s'}",
        "'limits': {'jobs': 1,\n'queues': -1}}",
        "'devices': ['0',\n1]}",
        "'locks': [{},\n{'cu_mask': 'x'}]}",
        "'rules': [{'user': 1},\n{'user': 1\n}]}",
        "'rules': [{'user': 1},\n7]}",
        "'rules': [{'user': 1,\n'group': 'no such group'}]}",
        "'rules': [{'user': 1,\n'cgroup': 'x'}]}",
        "'rules': [{'user': 1,\n'tenant': '',\n'cap': 1}]}",
        "'rules': [{'user': 1, 'limits': {\n'job': 1}}]}",
        "'rules': [\n}",
    };
    char text[256];

    for (size_t i = 0; i < ARRAY_SIZE(on_line_four); i++) {
        snprintf(text, sizeof(text), BEFORE "%s", on_line_four[i]);
        expect_refused(text, ":4: ");
    }
    expect_refused("\n[]", ":2: expected an object");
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
        cmocka_unit_test(no_file_gives_the_same_configuration_as_an_empty_one),
        cmocka_unit_test(the_default_timeout_stays_within_the_most),
        cmocka_unit_test(the_silence_timeout_outlasts_the_gap_between_signs_of_life),
        cmocka_unit_test(a_rule_starts_from_the_general_limits),
        cmocka_unit_test(a_user_is_a_name_or_a_uid),
        cmocka_unit_test(rules_must_agree),
        cmocka_unit_test(the_first_rule_that_matches_in_full_decides),
        cmocka_unit_test(each_slurm_job_and_each_pod_is_a_tenant),
        cmocka_unit_test(a_star_stays_within_one_name),
        cmocka_unit_test(root_in_a_cgroups_rule_administers_only_if_it_says_so),
        cmocka_unit_test(a_cgroup_is_needed_only_by_a_rule_that_could_match),
        cmocka_unit_test(rules_that_would_not_do_what_they_say_are_refused),
        cmocka_unit_test(a_class_takes_terms_as_options_do),
        cmocka_unit_test(a_unit_is_a_tenant_and_root_in_it_is_no_administrator),
        cmocka_unit_test(jobs_pods_and_containers_are_named_alike_in_every_layout),
        cmocka_unit_test(a_qos_or_a_partition_narrows_only_a_rule_for_slurm),
        cmocka_unit_test(only_a_uid_at_the_end_of_a_tenants_name_gives_its_user),
        cmocka_unit_test(a_pod_is_named_after_its_folder_of_logs),
        cmocka_unit_test(through_the_socket_of_a_class_only_rules_about_cgroups_apply),
        cmocka_unit_test(a_small_amount_without_a_unit_is_warned_about_or_refused),
        cmocka_unit_test(every_mistake_has_its_line),
        cmocka_unit_test(devices_are_a_list_of_strings),
        cmocka_unit_test(a_file_takes_at_most_a_mebibyte),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
