/*
 * Tests loops, dependencies, merging and options in replays. Times are exact on the ideal machine.
 */
#include <pty.h>
#include <unistd.h>

#include "tests/integration/traces.h"

#define IDEAL(status, ...) CTL(status, "replay", "--simulate", "--ideal", "--csv", "-", __VA_ARGS__)

/* clang-format off */
#define PIPELINE HEADER QUEUE("in", "") QUEUE("out", ",'device':1") QUEUE("log", "")               \
    JOBS("in", ",'id':1,'count':1000,'think_ns':1e5,'until_ns':3e5")                               \
    JOBS("out", ",'id':2,'count':1000,'after':[1]")                                                \
    JOBS("log", ",'count':1000,'after':[2],'think_ns':5000")
/* clang-format on */

TEST(a_closed_loop_thinks_after_each_end)
{
    IDEAL(0, trace_of(HEADER QUEUE("a", ",'deadline_ns':25000")
                          JOBS("a", ",'release_ns':7,'count':3,'think_ns':1000")));
    assert_int_equal(row_of("a,0").release_ns, 7);
    assert_int_equal(row_of("a,2").release_ns, 42007);
    assert_starts(row_of("a,2").rest, "67007,ok,");
}

TEST(dependants_move_and_end_with_a_loop_across_devices)
{
    IDEAL(0, trace_of(PIPELINE));
    assert_int_equal(row_of("in,2").release_ns, 240000);
    assert_int_equal(row_of("out,2").release_ns, 240000);
    assert_int_equal(row_of("out,2").start_ns, 260000);
    assert_int_equal(row_of("log,2").release_ns, 285000);
    assert_null(strstr(printed.text, "\nin,3,"));
    assert_null(strstr(printed.text, "\nlog,3,"));
    CTL(0, "replay", "--simulate", "--json", trace_of(PIPELINE));
    assert_int_equal(number_at("runs.0.queues.2.jobs"), number_at("runs.0.queues.0.ok"));
}

/* clang-format off */
static const char *const chains = HEADER
    QUEUE("low", ",'priority':-5") QUEUE("high", "") QUEUE("skip", ",'on_late':'skip'")
    JOBS("low", ",'id':1,'count':20,'think_ns':3e5") JOBS("high", ",'after':[1]")
    JOBS("skip", ",'id':3,'deadline_ns':1,'after':[1]")
    JOBS("high", ",'after':[3],'release_ns':1") JOBS("high", ",'after':[3],'release_ns':2,'think_ns':9");
/* clang-format on */

static void assert_chains_were_kept(void)
{
    assert_int_equal(row_of("low,7").release_ns, row_of("low,6").end_ns + 300 * USEC);
    assert_true(row_of("high,0").start_ns >= row_of("low,19").end_ns);
    assert_starts(row_of("high,1").rest, ",skipped,");
    assert_starts(row_of("high,2").rest, ",ok,");
}

TEST(live_and_simulated_replays_keep_the_same_order)
{
    CTL(0, "replay", trace_of(chains), "--csv", "-");
    assert_chains_were_kept();
    CTL(0, "replay", trace_of(chains), "--csv", "-", "--simulate");
    assert_chains_were_kept();
}

#define RECORDED(name, client, release)                                                            \
    QUEUE(name, ",'client':'" client "'") JOBS(name, ",'release_ns':" release)

static bool is_late(const char *job)
{
    return strncmp(strchr(row_of(job).rest, ','), ",late", 5) == 0;
}

TEST(a_name_in_set_includes_the_restarts_of_a_recorded_program)
{
    /* clang-format off */
    const char *path = trace_of(
        "{'type':'header','format':'gpuarb-trace','version':1,'origin':'record'}\n"
        RECORDED("a", "node", "0") JOBS("a", ",'release_ns':2e6") RECORDED("a#2", "node", "1e6")
        RECORDED("a#3", "node", "3e6") RECORDED("a#4", "other", "4e6") "{'type':'end'}\n");
    /* clang-format on */

    IDEAL(0, path, "--set", "a:deadline=1us");
    assert_true(is_late("a,0") && is_late("a#3,0"));
    assert_false(is_late("a#2,0") || is_late("a#4,0")); /* concurrent, and another program */
    IDEAL(0, path, "--set", "a#1:deadline=1us");
    assert_true(is_late("a,0") && !is_late("a#3,0"));
    IDEAL(0, path, "--set", "a#3:deadline=1us");
    assert_true(is_late("a#3,0") && !is_late("a,0"));
    IDEAL(0, file_of("other.jsonl", HEADER QUEUE("b", "") JOBS("b", "")), path, path, "--set",
          "a:deadline=1us");
    assert_true(is_late("a#3,0") && !is_late("a#5,0") && !is_late("b,0"));
}

TEST(traces_are_merged)
{
    const char *path = trace_of(HEADER QUEUE("a", "") JOBS("a", ",'id':5,'release_ns':1e6")
                                    JOBS("a", ",'after':[5],'think_ns':7"));
    const char *other = file_of("other.jsonl", HEADER QUEUE("a", "") JOBS("a", ",'id':5")
                                                   JOBS("a", ",'after':[5],'think_ns':9"));

    IDEAL(0, path, other);
    assert_contains(printed.text, "is called \"a#2\"");
    assert_int_equal(row_of("a,1").release_ns, 1020007);
    assert_int_equal(row_of("a#2,1").release_ns, 20009);
    IDEAL(1, path,
          file_of("other.jsonl", HEADER "{"
                                        "\n"));
    assert_contains(printed.text, "other.jsonl:2: ");
}

TEST(a_mask_is_simulated_on_a_device_like_its_own)
{
#define ON_FOUR_CUS HEADER "{'type':'device','cus':4}\n"
    const char *half =
        file_of("half.jsonl", ON_FOUR_CUS QUEUE("a", ",'cu_mask':'1-2'") JOBS("a", ""));

    IDEAL(0, half);
    assert_int_equal(row_of("a,0").end_ns, 40000);
    IDEAL(0, trace_of(HEADER QUEUE("b", "") JOBS("b", ",'release_ns':1e6")), half);
    assert_int_equal(row_of("a,0").end_ns, 40000);
    IDEAL(0, trace_of(ON_FOUR_CUS QUEUE("a", "") JOBS("a", "")), "--set", "a:cus=66");
    assert_int_equal(row_of("a,0").end_ns, 40000);
}

TEST(contracts_are_overridden)
{
    const char *trace = trace_of(HEADER QUEUE("a:1", ",'priority':5") QUEUE("b", "") JOBS("a:1", "")
                                     JOBS("b", ",'priority':-9,'deadline_ns':1"));

    IDEAL(0, trace);
    assert_int_equal(row_of("b,0").start_ns, 20000);
    IDEAL(0, trace, "--set", "*:deadline=1ms", "--set=b:priority=6,cu_mask=0-31,32-65,no-overlap");
    assert_true(row_of("b,0").start_ns == 0 && row_of("b,0").end_ns == 40000);
    assert_starts(row_of("b,0").rest, "1000000,ok,");
    IDEAL(0, trace, "--set", "a:1:device=1,tenant=uid:7");
    assert_int_equal(row_of("b,0").start_ns, 0);

    IDEAL(1, trace, "--set", "c:cap=5");
    assert_contains(printed.text, "there is no queue \"c\", only \"a:1\", \"b\"");
    IDEAL(2, trace, "--set", "b:priorty=5");
    assert_contains(printed.text, "did you mean priority?");
    IDEAL(2, trace, "--set", "b:deadline=5");
    IDEAL(2, trace, "--set", "b:exclusive=no");
    IDEAL(2, trace, "--set", "priority=5");
}

TEST(speed_changes_releases_and_nothing_else)
{
    const char *trace = trace_of(HEADER QUEUE("a", ",'deadline_ns':1e6")
                                     JOBS("a", ",'release_ns':4e6,'count':2,'every_ns':2e6")
                                         JOBS("a", ",'release_ns':7e6,'think_ns':8e3"));

    IDEAL(0, trace, "--speed", "2");
    assert_true(row_of("a,1").release_ns == 3 * MSEC && row_of("a,1").end_ns == 3020000);
    assert_starts(row_of("a,1").rest, "4000000,");
    assert_int_equal(row_of("a,2").release_ns, 3024000);
    IDEAL(0, trace, "--speed", "0.5x");
    assert_int_equal(row_of("a,0").release_ns, 8 * MSEC);
    IDEAL(2, trace, "--speed", "0");
    IDEAL(2, trace, "--speed", "nan");
    IDEAL(1, trace_of(ONE_JOB JOBS("a", ",'release_ns':9e15")), "--speed", "0.5");
    assert_contains(printed.text, "104 days");
}

TEST(a_short_trace_is_repeated_on_its_beat_and_a_long_one_is_cut)
{
    const char *longer = file_of(
        "long.jsonl", HEADER QUEUE("b", "") QUEUE("late", "") JOBS("late", ",'release_ns':9e6")
                          JOBS("b", ",'release_ns':5e5,'count':9,'every_ns':1e6"));

    IDEAL(0, trace_of(HEADER QUEUE("a", "") JOBS("a", ",'count':2,'every_ns':1e6")), longer,
          "--for", "5ms");
    assert_int_equal(row_of("a,2").release_ns, 2 * MSEC);
    assert_int_equal(row_of("a,4").release_ns, 4 * MSEC);
    assert_int_equal(row_of("b,4").release_ns, 4500 * USEC);
    assert_null(strstr(printed.text, "\na,5,"));
    assert_null(strstr(printed.text, "\nb,5,"));
    assert_null(strstr(printed.text, "\nlate,"));

    IDEAL(0, longer, "--for", "2ms", "--speed", "2");
    assert_int_equal(row_of("b,3").release_ns, 1750 * USEC);
    assert_null(strstr(printed.text, "\nb,4,"));

    IDEAL(2, longer, "--for", "0");
    IDEAL(2, longer, "--for", "2600h");
    IDEAL(1, trace_of(ONE_JOB), "--for", "1h");
    assert_contains(printed.text, "it lasts 20.0 us, so --for would make more than");
}

TEST(a_lap_waits_for_the_one_before_and_keeps_its_shape)
{
    const char *step = trace_of(ONE_JOB JOBS("a", ",'release_ns':5e4"));
    const char *hog = file_of("hog.jsonl", HEADER QUEUE("hog", ",'priority':9,'period_ns':1e9")
                                               JOBS("hog", ",'count':10"));

    IDEAL(0, step, hog, "--for", "1ms");
    assert_int_equal(row_of("a,1").end_ns, 240000);
    assert_int_equal(row_of("a,2").release_ns, 240000);
    assert_int_equal(row_of("a,3").release_ns, 290000);
    assert_int_equal(row_of("a,4").release_ns, 310000);

    CTL(0, "replay", step, "--for", "1s", "--speed", "0.01", "--csv", "-");
    assert_true(row_of("a,2").release_ns >= row_of("a,1").end_ns);
    assert_int_equal(row_of("a,3").release_ns - row_of("a,2").release_ns, 5 * MSEC);
}

TEST(each_lap_has_its_own_loops_and_dependencies)
{
    static struct output first;

    IDEAL(0,
          trace_of(HEADER QUEUE("in", "") QUEUE("out", ",'device':1")
                       JOBS("in", ",'id':1,'count':2,'think_ns':1e5") JOBS("out", ",'after':[1]")),
          "--for", "500us", "-o", scratch_path("laps.jsonl"));
    assert_int_equal(row_of("in,3").release_ns, 360000);
    assert_int_equal(row_of("out,1").start_ns, 380000);
    assert_null(strstr(printed.text, "\nout,2,"));
    first = printed;
    IDEAL(0, scratch_path("laps.jsonl"));
    assert_string_equal(printed.text, first.text);
}

TEST(a_notice_names_its_policy_where_several_are_compared)
{
    CTL(0, "replay", "--simulate", "--policy", "off,arbiter",
        trace_of(HEADER QUEUE("a", ",'period_ns':1e6") JOBS("a", "")));
    assert_contains(printed.text, "off: queue \"a\": under this policy");
}

TEST(a_run_is_written_as_a_trace_that_replays_alike)
{
    static struct output first;
    struct trace run;

    IDEAL(0, trace_of(PIPELINE), "-o", scratch_path("run.jsonl"));
    first = printed;
    IDEAL(0, scratch_path("run.jsonl"));
    assert_string_equal(printed.text, first.text);

    CTL(0, "replay", "--simulate", "--policy", "fifo,arbiter", "-o", scratch_path("run.jsonl"),
        trace_of(ONE_JOB QUEUE("b", ",'priority':1,'cus':8") JOBS("b", "")));
    run = loaded(scratch_path("run.arbiter.jsonl"));
    assert_string_equal(run.header.origin, "simulation");
    assert_string_equal(run.series[0].receipt.held_by, "b");
    assert_int_equal(cu_set_count(run.series[1].receipt.cus), 8);
    trace_free(&run);
    run = loaded(scratch_path("run.fifo.jsonl"));
    assert_string_equal(run.header.policy, "fifo");
    trace_free(&run);

    CTL(2, "replay", trace_of(ONE_JOB), "-o", scratch_path("trace.jsonl"));
    CTL(2, "replay", trace_of(ONE_JOB), "-o", "-", "--csv", "-");
    CTL(1, "replay", trace_of(ONE_JOB), "--simulate", "-o", "/dev/full");
}

TEST(a_count_far_beyond_the_end_costs_nothing)
{
    IDEAL(0, trace_of(HEADER QUEUE("a", "") JOBS("a", ",'count':1e12,'every_ns':1000")), "--for",
          "3us");
    assert_int_equal(row_of("a,2").release_ns, 2000);
    assert_null(strstr(printed.text, "a,3,"));
    IDEAL(0, trace_of(HEADER QUEUE("a", "") JOBS("a", ",'count':1e7,'think_ns':0,'until_ns':3e4")
                          JOBS("a", ",'release_ns':1e6")));
    assert_int_equal(row_of("a,2").release_ns, MSEC);
}

TEST(a_summary_is_the_same_whether_or_not_the_jobs_are_kept)
{
    const char *trace = trace_of(HEADER QUEUE("a", ",'deadline_ns':3e4") QUEUE("b", "") JOBS(
        "a", ",'count':3,'every_ns':7e4") JOBS("b", ",'think_ns':5e4"));
    char *forgetful;

    CTL(0, "replay", trace, "--simulate", "--for", "1s", "--json");
    forgetful = strdup(printed.text);
    CTL(0, "replay", trace, "--simulate", "--for", "1s", "--json", "--csv", "/dev/null");
    assert_string_equal(printed.text, forgetful);
    free(forgetful);
}

#define RECORDING "{'type':'header','format':'gpuarb-trace','version':1,'origin':'record'}\n"
#define RAN_TWICE(terms, second_ns)                                                                \
    trace_of(RECORDING QUEUE("a", ",'client':'p'," terms) QUEUE("b", ",'client':'p'," terms)       \
                 JOBS("a", ",'count':2,'every_ns':1e6")                                            \
                     JOBS("b", ",'release_ns':" second_ns) "{'type':'end'}\n")
#define RESERVED "'period_ns':1e7,'budget_ns':6e6"

TEST(a_recorded_queue_takes_over_what_its_predecessor_had_reserved)
{
    CTL(0, "replay", RAN_TWICE(RESERVED, "1e7"), "--simulate", "--for", "50ms");
    assert_null(strstr(printed.text, "without its budget"));
    CTL(0, "replay", RAN_TWICE("'cu_mask':'0-7','exclusive':true", "1e7"), "--simulate");
    assert_null(strstr(printed.text, "without its budget"));
    CTL(0, "replay", RAN_TWICE(RESERVED, "5e8"));
    assert_null(strstr(printed.text, "without its budget"));

    CTL(0, "replay", RAN_TWICE(RESERVED, "0"), "--simulate");
    assert_contains(printed.text, "queue \"b\": some jobs ran without its budget");
    CTL(1, "replay", RAN_TWICE(RESERVED, "1e7"), "--simulate", "--set", "b:budget=9.9ms");
    assert_contains(printed.text, "cannot reserve");
}

TEST(a_file_cut_short_is_replayed_up_to_the_cut)
{
    IDEAL(0, trace_of(ONE_JOB "{'type':'dropped','count':4}\n{'type':'job','que"));
    assert_contains(printed.text, "trace.jsonl:5: the file is cut short");
    assert_contains(printed.text, "dropped 4 jobs");
    assert_int_equal(row_of("a,0").end_ns, 20000);
}

TEST(progress_is_shown_on_a_terminal_alone)
{
    const char *trace = trace_of(ONE_JOB JOBS("a", ",'release_ns':7e8"));
    const char *program = build_path("bin/gpuarbctl");
    char shown[8192] = "";
    size_t size = 0;
    int terminal;
    pid_t pid = forkpty(&terminal, NULL, NULL, NULL);

    if (pid == 0) {
        setenv("TERM", "xterm", 1);
        execl(program, program, "replay", trace, "-o", scratch_path("live.jsonl"), NULL);
        _exit(127);
    }
    for (ssize_t got; (got = read(terminal, shown + size, sizeof(shown) - 1 - size)) > 0;)
        size += (size_t)got;
    close(terminal);
    assert_int_equal(await_exit(pid), 0);
    assert_contains(shown, "]  50%");
    assert_contains(shown, "REPLAYER LAG");
    CTL(0, "replay", scratch_path("live.jsonl"));
    assert_null(strchr(printed.text, '\r'));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_closed_loop_thinks_after_each_end),
        cmocka_unit_test(dependants_move_and_end_with_a_loop_across_devices),
        cmocka_unit_test(live_and_simulated_replays_keep_the_same_order),
        cmocka_unit_test(a_name_in_set_includes_the_restarts_of_a_recorded_program),
        cmocka_unit_test(traces_are_merged),
        cmocka_unit_test(a_mask_is_simulated_on_a_device_like_its_own),
        cmocka_unit_test(contracts_are_overridden),
        cmocka_unit_test(speed_changes_releases_and_nothing_else),
        cmocka_unit_test(a_short_trace_is_repeated_on_its_beat_and_a_long_one_is_cut),
        cmocka_unit_test(a_lap_waits_for_the_one_before_and_keeps_its_shape),
        cmocka_unit_test(each_lap_has_its_own_loops_and_dependencies),
        cmocka_unit_test(a_notice_names_its_policy_where_several_are_compared),
        cmocka_unit_test(a_run_is_written_as_a_trace_that_replays_alike),
        cmocka_unit_test(a_count_far_beyond_the_end_costs_nothing),
        cmocka_unit_test(a_summary_is_the_same_whether_or_not_the_jobs_are_kept),
        cmocka_unit_test(a_recorded_queue_takes_over_what_its_predecessor_had_reserved),
        cmocka_unit_test(a_file_cut_short_is_replayed_up_to_the_cut),
        cmocka_unit_test(progress_is_shown_on_a_terminal_alone),
    };

    return run_with_daemon(tests, NULL);
}
