/* The end-to-end latencies that `replay` and `report` give for chains of dependent jobs. */
#include "tests/integration/traces.h"

#define ROBOT HEADER QUEUE("camera", "") QUEUE("detector", "") QUEUE("planner", "")
#define RAN(queue, id, after, release, end, outcome)                                               \
    JOBS(queue, ",'id':" #id ",'after':[" after "],'release_ns':" #release                         \
                ",'receipt':{'outcome':'" outcome "','start_ns':" #release ",'end_ns':" #end "}")

static void report_on(const char *trace)
{
    CTL(0, "report", trace_of(trace), "-o", scratch_path("page.html"), "--json");
}

static int count_at(const char *path)
{
    return cJSON_GetArraySize(value_at(path));
}

TEST(a_pass_lasts_from_its_first_release_and_ignores_links_back_to_the_camera)
{
    /* clang-format off */
    report_on(ROBOT
              RAN("camera", 1, "", 1000, 2000, "ok")
              RAN("detector", 2, "1", 1100, 3000, "ok")
              RAN("planner", 3, "2", 1200, 4000, "ok")
              RAN("camera", 4, "1,3", 11000, 12000, "ok")
              RAN("detector", 5, "4,2", 11100, 13000, "ok")
              RAN("detector", 6, "5", 11150, 14000, "ok")
              RAN("planner", 7, "6", 11200, 18000, "late")
              RAN("camera", 8, "7", 21000, 22000, "ok")
              RAN("detector", 9, "8", 21100, 23000, "ok")
              RAN("planner", 10, "9", 21200, 99000, "failed"));
    /* clang-format on */
    assert_int_equal(count_at("by_run.0.chains"), 1);
    assert_int_equal(count_at("by_run.0.chains.0.queues"), 3);
    assert_int_equal(number_at("by_run.0.chains.0.passes"), 3);
    assert_int_equal(number_at("by_run.0.chains.0.misses"), 1);
    assert_int_equal(number_at("by_run.0.chains.0.broken"), 1);
    assert_int_equal(number_at("by_run.0.chains.0.latency.p50_ns"), 3000);
    assert_int_equal(number_at("by_run.0.chains.0.latency.max_ns"), 7000);
}

TEST(chains_that_join_count_from_the_earliest_and_those_that_fork_are_separate)
{
    /* clang-format off */
    report_on(ROBOT QUEUE("lidar", "") QUEUE("logger", "")
              RAN("lidar", 1, "", 500, 900, "ok")
              RAN("camera", 2, "", 1000, 2000, "ok")
              RAN("detector", 3, "2", 1100, 3000, "ok")
              RAN("planner", 4, "1,3", 1200, 4000, "ok")
              RAN("logger", 5, "2", 1300, 9000, "ok"));
    /* clang-format on */
    assert_int_equal(count_at("by_run.0.chains"), 2);
    assert_string_equal(string_at("by_run.0.chains.0.queues.0"), "camera");
    assert_int_equal(number_at("by_run.0.chains.0.latency.max_ns"), 3500);
    assert_string_equal(string_at("by_run.0.chains.1.queues.1"), "logger");
    assert_int_equal(number_at("by_run.0.chains.1.latency.max_ns"), 8000);
}

TEST(a_replay_and_the_report_of_its_results_agree)
{
    /* clang-format off */
    const char *trace = trace_of(
        ROBOT
        JOBS("camera", ",'id':1,'count':5,'every_ns':1e6")
        JOBS("detector", ",'id':2,'after':[1],'count':5,'every_ns':1e6,'release_ns':1000")
        JOBS("planner", ",'after':[2],'count':5,'think_ns':1e5"));
    /* clang-format on */
    char path[96];
    int64_t longest_ns;

    snprintf(path, sizeof(path), "%s", trace);
    CTL(0, "replay", path, "--simulate", "--policy", "off,arbiter");
    assert_contains(printed.text, "camera -> detector -> planner  arbiter");
    CTL(0, "replay", path, "--simulate", "--json");
    assert_int_equal(number_at("runs.0.chains.0.passes"), 5);
    longest_ns = number_at("runs.0.chains.0.latency.max_ns");
    assert_in_range(longest_ns, 160 * USEC, 400 * USEC);

    CTL(0, "replay", path, "--simulate", "-o", scratch_path("run.jsonl"));
    CTL(0, "report", scratch_path("run.jsonl"), "-o", scratch_path("page.html"), "--json");
    assert_int_equal(number_at("by_run.0.chains.0.latency.max_ns"), longest_ns);
    CTL(0, "replay", path, "--simulate", "--json", "--for", "50ms");
    assert_in_range(number_at("runs.0.chains.0.passes"), 10, 60);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_pass_lasts_from_its_first_release_and_ignores_links_back_to_the_camera),
        cmocka_unit_test(chains_that_join_count_from_the_earliest_and_those_that_fork_are_separate),
        cmocka_unit_test(a_replay_and_the_report_of_its_results_agree),
    };

    return run_on_cpu(tests, NULL);
}
