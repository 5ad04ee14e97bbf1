/* `gpuarbctl scenario` as a user runs it. $GPUARB_TEST_DATA has the framework's own configs. */
#include <sched.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "client/lab/trace/trace.h"
#include "tests/integration/ctl.h"

#define SPIN(ns) "'filename':'./bin/timer_spin.so','additional_info':" #ns
#define PROBE(orders) "'filename':'./probe.so','additional_info':'" orders "'"
#define ENDLESS "'max_iterations':0"
#define PROCESSES "'use_processes':true"
#define SYNCED "'sync_every_iteration':true"
#define SCENARIO(status, ...) CTL(status, "scenario", "run.json", __VA_ARGS__)

static char checkout[PATH_MAX];
static cJSON *logs[2];

/*
 * Writes the config into a new folder. Single quotes stand for double quotes, and the first of
 * repeated keys counts.
 */
static void write_config(const char *top, const char *first, const char *second)
{
    char text[2048], folder[96];
    FILE *file;

    snprintf(folder, sizeof(folder), "%s/XXXXXX", shared_daemon.folder);
    assert_non_null(mkdtemp(folder));
    assert_int_equal(chdir(folder), 0);
    assert_int_equal(symlink(build_path("tests/probe.so"), "probe.so"), 0);
    assert_int_equal(symlink(build_path("examples/plugin.so"), "example.so"), 0);
    snprintf(text, sizeof(text),
             "{%s,'name':'a \\\"test\\\"','max_iterations':3,'max_time':0,'gpu_device_id':0,"
             "'plugins':[{%s,'log_name':'out/0.json','thread_count':2,'block_count':8},"
             "{%s,'log_name':'out/1.json','thread_count':2,'block_count':8}]}",
             top, first, second);
    for (char *quote = text; (quote = strchr(quote, '\''));)
        *quote = '"';
    file = fopen("run.json", "we");
    if (!file)
        fail_msg("cannot write the config");
    fputs(text, file);
    assert_int_equal(fclose(file), 0);
}

static void read_logs(void)
{
    for (size_t i = 0; i < ARRAY_SIZE(logs); i++) {
        char *text = read_file(i ? "out/1.json" : "out/0.json", NULL);

        cJSON_Delete(logs[i]);
        logs[i] = cJSON_ParseWithOpts(text, NULL, true);
        if (!logs[i])
            fail_msg("log %zu is not JSON:\n%s", i, text);
        free(text);
    }
}

static void run(int status, const char *top, const char *first, const char *second)
{
    write_config(top, first, second);
    SCENARIO(status, "--json");
    read_logs();
}

static const cJSON *member(const cJSON *object, const char *key)
{
    const cJSON *item = cJSON_GetObjectItemCaseSensitive(object, key);

    if (!item)
        fail_msg("there is no %s", key);
    return item;
}

/* Returns an iteration's record, or NULL past the last. The records of its kernels follow it. */
static const cJSON *iteration(size_t log, int index)
{
    const cJSON *record = member(logs[log], "times")->child;

    while (record && (!cJSON_HasObjectItem(record, "cpu_times") || index-- > 0))
        record = record->next;
    return record;
}

static int iterations(size_t log)
{
    int count = 0;

    while (iteration(log, count))
        count++;
    return count;
}

static double began(const cJSON *record, const char *key)
{
    return member(record, key)->child->valuedouble;
}

static double ended(const cJSON *record, const char *key)
{
    return member(record, key)->child->next->valuedouble;
}

static const char *keys_of(const cJSON *object)
{
    static char text[512];
    char *end = text;

    for (const cJSON *item = object->child; item; item = item->next)
        end += sprintf(end, "%s ", item->string);
    return text;
}

static void load_trace(struct trace *trace)
{
    struct reason why;

    if (trace_load(trace, "out/run.trace.jsonl", &why) < 0)
        fail_msg("%s", why.text);
    assert_string_equal(trace->cut.text, "");
}

TEST(logs_have_the_frameworks_layout)
{
    run(0, "'do_warmup':true", SPIN(1000) ",'label':'one','release_time':0.02", SPIN(0));
    assert_string_equal(
        keys_of(logs[0]),
        "scenario_name plugin_name label release_time compute_unit_count "
        "threads_per_compute_unit clock_rate warp_size starting_clock PID TID times ");
    assert_string_equal(member(logs[0], "scenario_name")->valuestring, "a \"test\"");
    assert_string_equal(member(logs[0], "plugin_name")->valuestring, "Timer Spin");
    assert_null(member(logs[0], "times")->child->child);
    assert_string_equal(keys_of(iteration(0, 0)),
                        "copy_in_times execute_times copy_out_times cpu_times cpu_core ");
    assert_string_equal(keys_of(iteration(0, 0)->next),
                        "kernel_name block_count thread_count shared_memory kernel_launch_times "
                        "block_times block_cus ");
    assert_int_equal(cJSON_GetArraySize(member(iteration(0, 2)->next, "block_times")), 16);
    assert_int_equal(iterations(0), 3);
    assert_true(began(iteration(0, 0), "cpu_times") >= 0.02);
    assert_false(cJSON_HasObjectItem(logs[1], "label"));
    assert_int_equal(member(logs[0], "PID")->valueint, member(logs[1], "PID")->valueint);
    assert_int_not_equal(member(logs[0], "TID")->valueint, member(logs[1], "TID")->valueint);
    assert_int_equal(number_at("plugins.1.iterations"), 3);
}

TEST(processes_are_pinned_and_start_together)
{
    char core[96];
    int here = sched_getcpu();

    snprintf(core, sizeof(core), SPIN(0) ",'cpu_core':%d", here);
    run(0, PROCESSES ",'omit_block_times':true", core, SPIN(0) ",'initialization_delay':0.1");
    assert_int_not_equal(member(logs[0], "PID")->valueint, member(logs[1], "PID")->valueint);
    assert_false(cJSON_HasObjectItem(logs[0], "TID"));
    assert_true(began(iteration(0, 0), "cpu_times") >= 0.1);
    for (int i = 0; i < 3; i++) {
        assert_int_equal(member(iteration(0, i), "cpu_core")->valueint, here);
        assert_null(member(iteration(0, i)->next, "block_times")->child);
    }
}

TEST(a_barrier_holds_and_lets_a_member_go_at_its_time)
{
    run(0, SYNCED "," PROCESSES ",'max_iterations':20", SPIN(0),
        SPIN(4000000) ",'block_count':1,'max_time':0.03");
    assert_int_equal(iterations(0), 20);
    assert_in_range(iterations(1), 1, 8);
    for (int i = 0; i < iterations(1); i++)
        assert_true(began(iteration(0, i + 1), "cpu_times") >= ended(iteration(1, i), "cpu_times"));
}

TEST(periods_release_on_time_and_misses_are_logged)
{
    run(0, "'max_iterations':4", SPIN(0) ",'period':0.02,'job_deadline':100,'priority':5",
        SPIN(100000) ",'job_deadline':0.00005");
    for (int i = 0; i < 4; i++) {
        double release = member(iteration(0, i), "release")->valuedouble;

        assert_float_equal(release - member(iteration(0, 0), "release")->valuedouble, 0.02 * i,
                           1e-7);
        assert_float_equal(member(iteration(0, i), "deadline")->valuedouble - release, 100, 1e-7);
        assert_true(began(iteration(0, i), "cpu_times") >= release);
        assert_true(cJSON_IsFalse(member(iteration(0, i), "deadline_missed")));
        assert_true(cJSON_IsTrue(member(iteration(1, i), "deadline_missed")));
    }
    assert_int_equal(member(logs[1], "deadline_misses")->valueint, 4);
    assert_int_equal(number_at("plugins.0.misses"), 0);
}

/* Without a deadline or priority, the plugin that began first would end first. */
TEST(an_earlier_deadline_or_a_higher_priority_overtakes)
{
    run(0, "'max_iterations':1", SPIN(5000000) ",'block_count':200,'job_deadline':60",
        SPIN(5000000) ",'block_count':200,'job_deadline':20,'release_time':0.03");
    assert_true(ended(iteration(1, 0), "execute_times") < ended(iteration(0, 0), "execute_times"));
    run(0, "'max_iterations':1", SPIN(5000000) ",'block_count':200,'job_deadline':20",
        SPIN(5000000) ",'block_count':200,'priority':1,'release_time':0.03");
    assert_true(ended(iteration(1, 0), "execute_times") < ended(iteration(0, 0), "execute_times"));
}

TEST(the_trace_has_every_block_on_its_cus_and_replays)
{
    size_t blocks[2] = { 0 };
    struct trace trace;

    write_config(PROCESSES, SPIN(1000) ",'label':'low','compute_unit_mask':'0xfffffffc0000000'",
                 SPIN(1000) ",'label':'high','compute_unit_mask':'0x00000003fffffff'");
    SCENARIO(1, "--json");
    assert_contains(printed.text, "plugins[1]: \"compute_unit_mask\" leaves no CU");
    assert_int_equal(access("out", F_OK), -1);
    SCENARIO(0, "--fit");
    assert_contains(printed.text, "high: compute_unit_mask had 30 of 60 CUs, and now has 2 of 4");
    load_trace(&trace);
    assert_int_equal(trace.job_count, 6);
    for (const struct trace_launch *at = trace.launches; at < trace.launches + trace.launch_count;
         at++) {
        const struct trace_receipt *receipt = &trace_find_series(&trace, at->job)->receipt;
        size_t high = strcmp(trace.queues[at->queue].name, "high") == 0;

        for (size_t i = 0; i < at->block_count; i++, blocks[high]++) {
            assert_in_range(at->blocks[i].cu, 2 * high, 2 * high + 1);
            assert_in_range(at->blocks[i].start_ns, receipt->start_ns, receipt->end_ns - 1000);
        }
    }
    assert_memory_equal(blocks, ((size_t[]){ 24, 24 }), sizeof(blocks));
    trace_free(&trace);
    CTL(0, "report", "out/run.trace.jsonl", "-o", "run.html");
    assert_contains(printed.text, "48 blocks");
    CTL(0, "replay", "out/run.trace.jsonl", "--simulate");
}

TEST(a_plugin_gets_its_parameters_and_its_kernels_are_logged)
{
    const cJSON *kernel;
    char *text;

    run(0, "'do_warmup':true",
        "'filename':'./probe.so','thread_count':[8,4,2],'compute_unit_mask':'0x5f0',"
        "'additional_info':{ 'n': [1e7, true] }",
        "'filename':'./example.so'");
    assert_contains(printed.text, "threads 8,4,2 blocks 8,1,1 device 0 of 4 CUs mask fffff0f5,"
                                  "ffffffff,ffffffff,ffffffff info {\"n\":[10000000,true]}");
    assert_contains(printed.text, "after 7");
    kernel = iteration(0, 0)->next;
    assert_string_equal(member(kernel, "kernel_name")->valuestring, "a \"quoted\"\n\x01 name");
    assert_int_equal(member(kernel, "shared_memory")->valueint, 48);
    assert_string_equal(keys_of(kernel->next),
                        "block_count thread_count shared_memory kernel_launch_times block_times ");
    text = read_file("out/0.json", NULL);
    assert_contains(text, "[0.000000000, 0.000000000, 0.000000000], "
                          "\"block_times\": [0.000007000,18446744073709.551615000]}");
    free(text);

    assert_string_equal(member(logs[1], "plugin_name")->valuestring, "Example Sum");
    assert_float_equal(began(iteration(1, 2)->next, "kernel_launch_times"),
                       began(iteration(1, 2), "execute_times"), 0.1);
    /* The plugin reports the same instant as its first two launch times. */
    for (int i = 0; i < 3; i++)
        assert_true(began(iteration(1, i)->next, "kernel_launch_times") ==
                    ended(iteration(1, i)->next, "kernel_launch_times"));
}

TEST(a_plugins_lease_holds_later_deadlines_back)
{
    struct trace trace;

    run(0, PROCESSES ",'max_iterations':1", PROBE("dawdles") ",'job_deadline':10",
        PROBE("") ",'job_deadline':20,'release_time':0.2");
    assert_true(began(iteration(1, 0), "copy_in_times") >= ended(iteration(0, 0), "cpu_times") ||
                began(iteration(1, 0), "cpu_times") < began(iteration(0, 0), "copy_in_times"));
    load_trace(&trace);
    assert_int_equal(trace.job_count, 2);
    assert_true(trace.series[0].leased);
    trace_free(&trace);
}

TEST(a_failing_plugin_ends_the_run_and_leaves_whole_logs)
{
    static const struct {
        const char *top, *entry, *error;
        int iterations;
    } cases[] = {
        { SYNCED "," ENDLESS, PROBE("copy_in fails"), "(probe#2): the plugin's copy_in failed", 2 },
        { PROCESSES "," ENDLESS, PROBE("execute fails"), "execute failed", 2 },
        { ENDLESS, PROBE("copy_out fails"), "copy_out failed", 2 },
        { ENDLESS, PROBE("initialize fails"), "initialize failed", 0 },
        { PROCESSES "," SYNCED "," ENDLESS, PROBE("execute crashes"), "killed by signal 9", 2 },
        { ENDLESS, PROBE("execute crashes"), "the plugins' process was killed", 2 },
        { PROCESSES "," ENDLESS, PROBE("execute exits"), "exited early", 2 },
        { PROCESSES, PROBE("cleanup crashes"), "killed by signal 9", 3 },
        { ENDLESS, "'filename':'./absent.so'", "./absent.so: cannot open", 0 },
        { ENDLESS, "'filename':'probe.so'", "start it with ./", 0 },
        { ENDLESS, "'filename':'libm.so.6'", "exports no RegisterPlugin", 0 },
        { ENDLESS, "'filename':'vector_add','additional_info':{'vector_length':1e15}", "blocks",
          0 },
    };
    struct trace trace;

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        run(1, cases[i].top, PROBE("well"), cases[i].entry);
        assert_contains(string_at("error"), cases[i].error);
        assert_contains(member(logs[0], "error")->valuestring, cases[i].error);
        assert_int_equal(iterations(1), cases[i].iterations);
        if (cases[i].iterations && !strstr(cases[i].error, "plugins' process"))
            assert_contains(printed.text, "cleaned up \"well\"");
        assert_int_equal(strstr(printed.text, "fails\" after 3") != NULL, i < 3);
        load_trace(&trace);
        trace_free(&trace);
    }
}

static bool has_iterated(const char *path, int count)
{
    char *text = access(path, R_OK) == 0 ? read_file(path, NULL) : NULL, *at = text;

    while (at && count--)
        at = strstr(at + (at != text), "cpu_times");
    free(text);
    return at;
}

static pid_t start(const char *const *argv)
{
    pid_t pid = fork_dependant(SIGINT);

    if (pid > 0)
        return pid;
    signal(SIGINT, SIG_DFL);
    execv(argv[0], (char *const *)argv);
    _exit(127);
}

static int end_by_signal(int number)
{
    pid_t pid =
        start((const char *const[]){ build_path("bin/gpuarbctl"), "scenario", "run.json", NULL });

    await_true(has_iterated("out/0.json", 1) && has_iterated("out/1.json", 2));
    kill(pid, number);
    return await_exit(pid);
}

TEST(a_signal_ends_an_endless_run_even_if_a_plugin_hangs)
{
    write_config(PROCESSES "," ENDLESS, SPIN(0) ",'period':50,'priority':1",
                 PROBE("execute hangs"));
    assert_int_equal(end_by_signal(SIGINT), 1);
    read_logs();
    assert_string_equal(member(logs[1], "error")->valuestring, "the run was interrupted");

    write_config(ENDLESS, SPIN(0) ",'period':50,'priority':1", PROBE("execute hangs"));
    assert_int_equal(end_by_signal(SIGKILL), 128 + SIGKILL);
    read_logs();
    assert_int_equal(iterations(1), 2);
}

TEST(outputs_that_cannot_be_kept_are_refused)
{
    static const char *const cases[][2] = {
        { SPIN(0) ",'log_name':'out/../out/0.json'", "is already the log of plugins[0]" },
        { SPIN(0) ",'log_name':'run.json'", "\"log_name\": run.json is the scenario itself" },
        { SPIN(0) ",'log_name':'run.json/log'", "\"log_name\": cannot write run.json/log" },
        { SPIN(0) ",'log_name':'/dev/full'", "No space left on device" },
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        write_config(ENDLESS, SPIN(0), cases[i][0]);
        SCENARIO(1, "--json");
        assert_contains(printed.text, cases[i][1]);
        if (!strstr(printed.text, "No space"))
            assert_int_equal(access("out/0.json", F_OK), -1); /* an empty file is not JSON */
    }
    write_config("'gpu_device_id':7", SPIN(0), SPIN(0));
    SCENARIO(1, "--json");
    assert_contains(printed.text, "\"gpu_device_id\"");
    SCENARIO(2, "--policy", "best");
    SCENARIO(2, "--for", "3");
}

TEST(a_config_can_be_piped_to_a_private_daemon)
{
    write_config(ENDLESS, SPIN(0), SPIN(0) ",'log_name':'/dev/null'");
    RUN(&printed, "sh", "-c", "\"$0\" scenario - --policy off --for 20ms --json <run.json",
        build_path("bin/gpuarbctl"));
    assert_int_equal(printed.status, 0);
    assert_contains(printed.text, "on a private gpuarbd");
    assert_string_equal(string_at("policy"), "off");
    assert_string_equal(string_at("trace"), "out/0.trace.jsonl");
}

/* The script has its own time limits, which on a busy machine can exceed the harness's timeout. */
TEST(the_frameworks_scenarios_and_ours_all_run)
{
    const char *data = getenv("GPUARB_TEST_DATA");
    char folder[PATH_MAX];
    int status;
    pid_t pid;

    assert_int_equal(chdir(checkout), 0);
    snprintf(folder, sizeof(folder), "%s/scenarios", data ? data : "../shared/data");
    setenv("GPUARB_TEST_BACKEND", "cpu", 1);
    unsetenv("TEST_TOTALS");
    pid = start((const char *const[]){ "tests/gpu/check-scenarios", build_path("."), folder,
                                       scratch_path("checked"), NULL });
    assert_int_equal(waitpid(pid, &status, 0), pid);
    assert_int_equal(status, 0);
    if (access(folder, R_OK) < 0)
        skip();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(logs_have_the_frameworks_layout),
        cmocka_unit_test(processes_are_pinned_and_start_together),
        cmocka_unit_test(a_barrier_holds_and_lets_a_member_go_at_its_time),
        cmocka_unit_test(periods_release_on_time_and_misses_are_logged),
        cmocka_unit_test(an_earlier_deadline_or_a_higher_priority_overtakes),
        cmocka_unit_test(the_trace_has_every_block_on_its_cus_and_replays),
        cmocka_unit_test(a_plugin_gets_its_parameters_and_its_kernels_are_logged),
        cmocka_unit_test(a_plugins_lease_holds_later_deadlines_back),
        cmocka_unit_test(a_failing_plugin_ends_the_run_and_leaves_whole_logs),
        cmocka_unit_test(a_signal_ends_an_endless_run_even_if_a_plugin_hangs),
        cmocka_unit_test(outputs_that_cannot_be_kept_are_refused),
        cmocka_unit_test(a_config_can_be_piped_to_a_private_daemon),
        cmocka_unit_test(the_frameworks_scenarios_and_ours_all_run),
    };

    return getcwd(checkout, sizeof(checkout)) ? run_on_cpu(tests, NULL) : EXIT_FAILURE;
}
