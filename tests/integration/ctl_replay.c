/*
 * Tests `gpuarbctl replay`. Every deadline is a nanosecond or an hour, so that the machine's speed
 * cannot change an outcome.
 */
#include <errno.h>
#include <glob.h>
#include <signal.h>
#include <unistd.h>

#include "tests/integration/raw.h"
#include "tests/integration/traces.h"

#define THIRD ",'period_ns':1e7,'budget_ns':3.2e6"
#define OVERBOOKED HEADER QUEUE("a", THIRD) QUEUE("b", THIRD) QUEUE("c", THIRD) JOBS("a", "")
#define NEVER_ENDING HEADER QUEUE("a", "") QUEUE("b", "") JOBS("a", ",'release_ns':3.6e12")

TEST(every_job_has_its_row)
{
    /* clang-format off */
    const char *trace = trace_of(HEADER
        QUEUE("a", ",'deadline_ns':3.6e12") QUEUE("late", ",'deadline_ns':1")
        QUEUE("skip", ",'deadline_ns':1,'on_late':'skip'") QUEUE("=1,\\'", "")
        JOBS("a", ",'release_ns':1e6,'count':2,'every_ns':2e6") JOBS("late", "") JOBS("skip", "")
        JOBS("=1,\\'", "")
        "{'type':'job','queue':'a','release_ns':2e6,'priority':7,'steps':[{'upload_bytes':5000},"
        "{'fill_bytes':7},{'copy_bytes':9000,'count':2},{'download_bytes':1}]}");
    /* clang-format on */
    const char *keys[] = { "a,0", "a,1", "a,2" };

    CTL(0, "replay", trace, "--csv", "-");
    assert_contains(printed.text, "on the running gpuarbd");
    assert_contains(printed.text, "\nqueue,job,release_ns,start_ns,end_ns,deadline_ns,outcome,");
    for (int i = 0; i < 3; i++) {
        struct row row = row_of(keys[i]);

        assert_int_equal(row.release_ns, (i + 1) * MSEC);
        assert_true(row.release_ns <= row.start_ns && row.start_ns <= row.end_ns);
    }
    assert_starts(row_of("a,2").rest, "3600003000000,ok,arbiter,");
    assert_starts(row_of("late,0").rest, "1,late,");
    assert_contains(printed.text, "\nskip,0,0,,,1,skipped,");
    assert_starts(row_of("\"'=1,\"\"\",0").rest, ",ok,");
}

TEST(policies_are_compared_with_one_calibration)
{
    const char *trace = trace_of(HEADER QUEUE("a", ",'deadline_ns':1") QUEUE("b", "")
                                     JOBS("a", ",'count':3") JOBS("b", ",'count':5"));

    CTL(0, "replay", trace, "--policy=off,fifo", "--json", "--csv", file_of("out.csv", "old"));
    assert_null(strstr(strstr(printed.text, "calibrated") + 1, "calibrated"));
    assert_string_equal(string_at("runs.0.policy"), "off");
    assert_string_equal(string_at("runs.1.policy"), "fifo");
    assert_string_equal(string_at("runs.1.queues.0.backend"), test_backend());
    assert_int_equal(number_at("runs.0.queues.0.misses"), 3);
    assert_int_equal(number_at("runs.1.queues.1.ok"), 5);
    assert_true(number_at("runs.1.queues.1.latency.p50_ns") > 0);
    RUN(&printed, "cat", scratch_path("out.csv"));
    assert_starts(printed.text, "queue,job,");
    assert_contains(printed.text, ",late,off,");
    assert_contains(printed.text, ",ok,fifo,");

    CTL(0, "replay", trace_of(ONE_JOB), "--policy", "arbiter,arbiter");
    assert_contains(printed.text, "latency p99");
}

TEST(more_jobs_than_the_quota_wait_in_the_replayer)
{
    const char *config = file_of("small.json", "{'limits': {'jobs': 64}}");
    const char *trace = trace_of(HEADER QUEUE("a", "") JOBS("a", ",'count':1000"));

    CTL(0, "replay", trace, "--config", config, "--backend", test_backend(), "--max-waiting", "64",
        "--json");
    assert_int_equal(number_at("runs.0.queues.0.ok"), 1000);
    assert_int_equal(number_at("runs.0.queues.0.held_back"), 1000 - 64);
}

TEST(what_the_daemon_refuses_fails_by_name)
{
    CTL(1, "replay", trace_of(ONE_JOB QUEUE("wide", ",'cu_mask':'1000'")));
    assert_contains(printed.text, "queue \"wide\": ");
    CTL(1, "replay", trace_of(ONE_JOB QUEUE("far", ",'device':99")));
    assert_contains(printed.text, "queue \"far\": ");
    CTL(1, "replay", trace_of(ONE_JOB JOBS("a", ",'cu_mask':'1000'")), "--json");
    assert_contains(printed.text, "queue \"a\": job 1 failed: ");
    assert_int_equal(number_at("runs.0.queues.0.failed"), 1);
}

TEST(bad_traces_and_files_are_named)
{
    CTL(1, "replay", trace_of(HEADER QUEUE("a", ",'priorty':1")));
    assert_contains(printed.text, "trace.jsonl:2: unknown key \"priorty\": did you mean");
    CTL(1, "replay", trace_of(HEADER QUEUE("a", "") "{'type':'jobs'}"));
    assert_contains(printed.text, "trace.jsonl:3: unknown record type \"jobs\"");
    assert_contains(printed.text, "has no jobs");
    CTL(1, "replay", trace_of(HEADER QUEUE("a", "") JOBS("a", ",'count':1e12")));
    assert_contains(printed.text, "at most 20000000 jobs");
    CTL(1, "replay", scratch_path("absent\x1b"));
    assert_contains(printed.text, "absent?: No such file");
    CTL(1, "replay", shared_daemon.folder);
    assert_contains(printed.text, "Is a directory");
    CTL(1, "replay", trace_of(ONE_JOB), "--csv", scratch_path("absent/out.csv"));
    assert_contains(printed.text, "cannot write");
    CTL(1, "replay", trace_of(ONE_JOB), "--config", file_of("bad.json", "{'polcy': 'off'}"));
    assert_contains(printed.text, "unknown key \"polcy\"");
    CTL(1, "replay", trace_of(ONE_JOB), "--socket", scratch_path("nobody"), "--policy", "off");
    assert_contains(printed.text, "cannot reach gpuarbd");
}

TEST(bad_options_are_named)
{
    CTL(2, "replay");
    assert_contains(printed.text, "needs a TRACE");
    CTL(2, "replay", trace_of(ONE_JOB), "--policy", "off,");
    assert_contains(printed.text, "--policy takes");
    CTL(2, "replay", trace_of(ONE_JOB), "--backend", "metal");
    assert_contains(printed.text, "--backend takes");
    CTL(2, "replay", trace_of(ONE_JOB), "--max-waiting", "-1");
    assert_contains(printed.text, "--max-waiting takes");
    CTL(2, "replay", trace_of(ONE_JOB), "--csv", scratch_path("trace.jsonl"));
    assert_contains(printed.text, "would overwrite the trace");
}

static pid_t start_replay(const char *trace, const char *policy)
{
    const char *program = build_path("bin/gpuarbctl");
    pid_t pid = fork_dependant(SIGKILL);

    if (pid == 0) {
        setenv("TMPDIR", shared_daemon.folder, 1);
        execl(program, program, "replay", trace, "--policy", policy, NULL);
        _exit(127);
    }
    assert_true(pid > 0);
    return pid;
}

static bool find_private_socket(struct daemon *daemon)
{
    glob_t found;

    if (glob(scratch_path("gpuarb-*/socket"), 0, NULL, &found) != 0)
        return false;
    snprintf(daemon->socket, sizeof(daemon->socket), "%s", found.gl_pathv[0]);
    globfree(&found);
    RUN(&printed, build_path("bin/gpuarbctl"), "status", "--socket", daemon->socket);
    return printed.status == 0;
}

/* Also requires that the calibration and warm-up queues have been closed. */
static bool both_are_open(const Gpuarb__Status *status)
{
    return status->n_queues == 2 && strlen(status->queues[0]->asked->name) == 1 &&
           strlen(status->queues[1]->asked->name) == 1;
}

TEST(queues_are_processes_that_end_with_the_replay)
{
    pid_t replay = start_replay(trace_of(NEVER_ENDING), "arbiter");
    const Gpuarb__Status *status;

    await_true(both_are_open(status = daemon_status(&shared_daemon)));
    assert_int_not_equal(status->queues[0]->pid, status->queues[1]->pid);
    assert_int_equal(kill((pid_t)status->queues[0]->pid, SIGKILL), 0);
    assert_int_equal(await_exit(replay), 1);
    await_true(daemon_status(&shared_daemon)->n_queues == 0);
}

TEST(cancelled_jobs_are_not_called_failed)
{
    const char *trace = trace_of(HEADER QUEUE("a", ",'cap':1") JOBS("a", ",'count':9000"));
    const char *script = "\"$0\" replay \"$1\" & "
                         "until \"$0\" status --json | grep -Eq '\"pending\": [0-9]{4}'; do "
                         "    kill -0 $! || exit 9; sleep 0.05; "
                         "done; "
                         "while \"$0\" cancel a >/dev/null 2>&1; do sleep 0.05; done; wait $!";

    RUN(&printed, "sh", "-c", script, build_path("bin/gpuarbctl"), trace);
    assert_int_equal(printed.status, 1);
    assert_contains(printed.text, "of the jobs were cancelled");
    assert_null(strstr(printed.text, "failed"));
}

TEST(a_private_daemon_goes_with_a_killed_replay)
{
    static const int signals[] = { SIGTERM, SIGKILL };

    for (size_t i = 0; i < ARRAY_SIZE(signals); i++) {
        pid_t replay = start_replay(trace_of(NEVER_ENDING), "fifo");
        struct daemon daemon = { 0 };

        await_true(find_private_socket(&daemon));
        await_true(both_are_open(daemon_status(&daemon)));
        daemon.pid = (pid_t)daemon_status(&daemon)->pid;
        assert_int_equal(kill(replay, signals[i]), 0);
        assert_int_equal(await_exit(replay), 128 + signals[i]);

        *strrchr(daemon.socket, '/') = '\0';
        /* Only after SIGKILL may the clean-up finish later than the replay. */
        if (signals[i] == SIGKILL)
            await_true(access(daemon.socket, F_OK) < 0);
        assert_true(access(daemon.socket, F_OK) < 0);
        assert_true(kill(daemon.pid, 0) < 0 && errno == ESRCH);
    }
}

TEST(a_live_replay_passes_on_guarantees_and_slices)
{
    /* clang-format off */
    const char *trace = trace_of(HEADER "{'type':'tenant','name':'t'}\n"
        QUEUE("a", ",'tenant':'t','period_ns':1e7,'budget_ns':5e6") QUEUE("b", "")
        "{'type':'job','queue':'a','steps':[{'kernel_ns':1e6,'block_ns':1e5,'sliceable':true}]}\n");
    /* clang-format on */

    CTL(0, "replay", trace, "--csv", "-", "--private", "--backend", "cpu");
    assert_starts(row_of("a,0").rest, ",ok,");
    assert_contains(printed.text, "gets its own worker");

    CTL(1, "replay", "--private", "--backend", "cpu", trace_of(OVERBOOKED));
    assert_contains(printed.text, "gpuarbctl: queue \"c\" cannot reserve");
    CTL(1, "replay", trace_of(ONE_JOB "{'type':'tenant','name':'t','weight':5}"));
    assert_contains(printed.text, "tenant \"t\": a live replay");
}

TEST(a_simulation_gives_the_same_bytes_each_time)
{
    static struct output first;
    const char *trace = trace_of(
        HEADER QUEUE("a", ",'period_ns':2e6,'budget_ns':1e5") QUEUE("b", ",'cap':50") QUEUE("c", "")
            JOBS("a", ",'count':9,'every_ns':2e6") JOBS("b", ",'count':9") JOBS("c", ",'count':9"));

    CTL(0, "replay", trace, "--simulate", "--policy", "off,fifo,arbiter", "--csv", "-");
    assert_contains(printed.text, ",ok,arbiter,");
    first = printed;
    CTL(0, "replay", trace, "--simulate", "--policy", "off,fifo,arbiter", "--csv", "-");
    assert_string_equal(printed.text, first.text);
}

TEST(the_ideal_machine_is_exact_and_each_device_is_its_own)
{
    const char *trace = trace_of(HEADER QUEUE("a", "") QUEUE("b", ",'device':0") QUEUE(
        "c", ",'device':1") JOBS("a", "") JOBS("b", ",'count':3") JOBS("c", ""));

    CTL(0, "replay", trace, "--simulate", "--ideal", "--csv", "-", "--max-waiting", "3");
    assert_int_equal(row_of("b,0").start_ns, 20000);
    assert_int_equal(row_of("b,2").end_ns, 80000);
    assert_int_equal(row_of("c,0").end_ns, 20000);
    CTL(0, "replay", trace, "--simulate", "--ideal", "--json");
    assert_int_equal(number_at("runs.0.queues.1.latency.p50_ns"), 60000);
    assert_int_equal(number_at("runs.0.queues.2.device"), 1);
}

TEST(a_simulation_admits_as_the_configured_daemon_would)
{
    const char *trace = trace_of(OVERBOOKED);

    CTL(1, "replay", trace, "--simulate");
    assert_contains(printed.text, "gpuarbctl: queue \"c\" cannot reserve");
    CTL(0, "replay", trace, "--simulate", "--config",
        file_of("config.json", "{'max_blocking':'100us'}"));
    CTL(1, "replay", trace, "--simulate", "--config", file_of("config.json", "{'max_blocking':5}"));
    assert_contains(printed.text, "max_blocking");
    CTL(2, "replay", trace, "--ideal");
    CTL(2, "replay", trace, "--simulate", "--backend", "cpu");
}

#define RUN_OF(name, terms) "{'type':'run','name':'" name "'" terms "}\n"
#define MOST ",'period_ns':1e7,'budget_ns':6e6"
#define PAIR(run, one, other, terms)                                                               \
    QUEUE(one, ",'run':'" run "'" terms) QUEUE(other, ",'run':'" run "'" terms) JOBS(one, "")
#define TWO_BUDGETS                                                                                \
    RUN_OF("r", MOST)                                                                              \
    RUN_OF("s", MOST) PAIR("r", "a", "b", "") PAIR("s", "c", "d", ",'client':'recorded'")

TEST(the_queues_of_a_run_share_its_terms)
{
    /* clang-format off */
    const char *trace = trace_of(HEADER RUN_OF("r", ",'cap':20") RUN_OF("s", MOST)
        PAIR("r", "a", "b", "") PAIR("s", "c", "d", ",'period_ns':1e7")
        JOBS("b", ",'release_ns':3.6e12"));
    /* clang-format on */
    const Gpuarb__Status *status;
    pid_t replay = start_replay(trace, "arbiter");

    await_true((status = daemon_status(&shared_daemon))->n_runs == 2 &&
               status->runs[0]->contract->cap + status->runs[1]->contract->cap == 20 &&
               status->runs[0]->contract->budget_ns + status->runs[1]->contract->budget_ns ==
                   6 * MSEC);
    assert_int_equal(status->n_queues, 4);
    for (size_t i = 0; i < 4; i++) {
        assert_true(status->queues[i]->run);
        assert_int_equal(status->queues[i]->run, status->queues[i ^ 1]->run);
    }
    kill(replay, SIGKILL);
    await_exit(replay);
    await_true(daemon_status(&shared_daemon)->n_queues == 0);

    CTL(1, "replay", trace_of(HEADER TWO_BUDGETS));
    assert_contains(printed.text, "run \"s\": ");
    CTL(0, "replay",
        trace_of("{'type':'header','format':'gpuarb-trace','version':1,'origin':'record'}"
                 "\n" TWO_BUDGETS));
    assert_contains(printed.text, "run \"s\" goes without its budget");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_job_has_its_row),
        cmocka_unit_test(policies_are_compared_with_one_calibration),
        cmocka_unit_test(more_jobs_than_the_quota_wait_in_the_replayer),
        cmocka_unit_test(what_the_daemon_refuses_fails_by_name),
        cmocka_unit_test(bad_traces_and_files_are_named),
        cmocka_unit_test(bad_options_are_named),
        cmocka_unit_test(queues_are_processes_that_end_with_the_replay),
        cmocka_unit_test(cancelled_jobs_are_not_called_failed),
        cmocka_unit_test(a_private_daemon_goes_with_a_killed_replay),
        cmocka_unit_test(a_live_replay_passes_on_guarantees_and_slices),
        cmocka_unit_test(a_simulation_gives_the_same_bytes_each_time),
        cmocka_unit_test(the_ideal_machine_is_exact_and_each_device_is_its_own),
        cmocka_unit_test(a_simulation_admits_as_the_configured_daemon_would),
        cmocka_unit_test(the_queues_of_a_run_share_its_terms),
    };

    return run_with_daemon(tests, NULL);
}
