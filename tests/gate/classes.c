/* Classes, for programs that have only the gate, for runs and for the library's clients. */
#include <signal.h>

#include "base/cuda_abi.h"
#include "client/lab/trace/trace.h"
#include "tests/gate/rig.h"
#include "tests/integration/ctl.h"
#include "tests/integration/session.h"

#define SERVING "'serving': {'priority': 50, 'deadline': '20ms'}"
#define BATCH "'batch': {'priority': -10}"
#define TRAIN "'class': 'batch'"
#define TRAIN_OR_SERVE "'class': 'batch', 'classes': ['serving']"

/* Each ' stands for ". The tests' user is no administrator, so a signal asks for the reload. */
static void configure(const char *classes, const char *rule)
{
    unsigned reloads = times_logged(&shared_daemon, "reloaded");
    char text[512];

    snprintf(text, sizeof(text), "{'classes': {%s}, 'rules': [{'user': '*', 'admin': false, %s}]}",
             classes, rule);
    for (char *quote = text; (quote = strchr(quote, '\''));)
        *quote = '"';
    rewrite_config(&shared_daemon, text);
    kill(shared_daemon.pid, SIGHUP);
    await_true(times_logged(&shared_daemon, "reloaded") > reloads);
}

/* Starts one of the rig's programs with the gate and these terms, but not under `run`. */
static struct gated_program *unwrapped(const char *program, const char *terms)
{
    static const char script[] = "exec env LD_PRELOAD=\"$0/lib/gpuarb/libgpuarb-gate.so\" "
                                 "${2:+\"GPUARB_CONTRACT=$2\"} \"$0/tests/gate/$1\"";

    plain_build_only();
    return program_exec(WORDS("sh", "-c", script, build_path("."), program, terms));
}

static struct gated_program *launching(const char *terms)
{
    struct gated_program *program = unwrapped("program", terms);

    ask(program, "plain 10; sync");
    return program;
}

static void assert_terms(const char *name, const char *class_name, int priority, int deadline_ms)
{
    const Gpuarb__QueueStatus *queue = queue_named(name);

    assert_non_null(queue);
    assert_string_equal(queue->class_name, class_name);
    assert_int_equal(queue->asked->priority, priority);
    assert_int_equal(queue->asked->deadline_ns, deadline_ms * MSEC);
}

static void assert_run_refused(struct gated_program *program, const char *words)
{
    tell(program, "plain 10; sync");
    assert_int_equal(program_finish(program), 1);
    assert_contains(program->said, words);
}

static void assert_no_room(struct gated_program *program, int mib)
{
    tell(program, "linear %d", mib);
    assert_int_equal(await_answer(program), CUDA_ERROR_OUT_OF_MEMORY);
}

TEST(the_gate_alone_joins_and_gets_its_rules_class)
{
    configure(SERVING, "'class': 'serving'");
    assert_string_equal(launching("")->said, "");
    assert_terms("program", "serving", 50, 20);
    assert_string_equal(launching("name=less,priority=0,deadline=none")->said, "");
    assert_terms("less", "serving", 0, 0);

    CTL(0, "status", "--json");
    assert_string_equal(string_at("queues.0.class"), "serving");
    assert_int_equal(number_at("classes.0.terms.priority"), 50);
    CTL(0, "status");
    assert_contains(printed.text, "CLASS    QUEUES  PRIORITY  DEADLINE\nserving       2        50");
    CTL(0, "metrics");
    assert_contains(printed.text, "class=\"serving\"");
}

TEST(a_program_that_nobody_wrapped_gets_less_and_goes_on)
{
    configure(SERVING "," BATCH, TRAIN);
    assert_contains(launching("name=a,priority=50,deadline=5ms")->said, "\"batch\" stops at -10");
    assert_terms("a", "batch", -10, 5);
    assert_contains(launching("name=b,class=serving")->said, "needs a rule that allows it");
    assert_terms("b", "batch", -10, 0);
    assert_contains(launching("name=c,class=gone")->said, "there is no class \"gone\"");
    assert_terms("c", "batch", -10, 0);
    assert_contains(launching("name=d,priority=-20,dedline=1ms")->said, "did you mean deadline?");
    assert_terms("d", "batch", -20, 0);
    launching("name=e,period=10ms,budget=5ms,busy_poll,cus=2,exclusive,cap=30");
    assert_int_equal(queue_named("e")->asked->budget_ns, 0);
    assert_false(queue_named("e")->asked->busy_poll);
    assert_int_equal(queue_named("e")->asked->cap, 30);
}

TEST(a_budget_that_does_not_fit_ends_no_unwrapped_program)
{
    configure("'firm': {'period': '10ms', 'budget': '6ms'}," BATCH,
              TRAIN ", 'classes': ['firm'], 'reservations': true");
    assert_string_equal(launching("name=a,class=firm")->said, "");
    assert_string_equal(launching("name=b,class=firm")->said, "");
    assert_contains(launching("name=c,period=10ms,budget=6ms")->said, "cannot reserve");
    assert_terms("c", "batch", -10, 0);
}

TEST(a_run_picks_a_class_that_its_rule_allows_and_stays_under_it)
{
    configure(SERVING "," BATCH ", 'top': {'priority': 90}", TRAIN_OR_SERVE);
    ask(PROGRAM("usual"), "plain 10; sync");
    assert_terms("usual", "batch", -10, 0);
    ask(PROGRAM("picked", "--class", "serving", "--priority", "30"), "plain 10; sync");
    assert_terms("picked", "serving", 30, 20);

    assert_run_refused(PROGRAM("a", "--class", "top"), "class \"top\" needs a rule that allows it");
    assert_run_refused(PROGRAM("b", "--class", "servng"), "did you mean \"serving\"?");
    assert_run_refused(PROGRAM("c", "--priority", "0"), "\"batch\" stops at -10");
    CTL(1, "set", "usual", "--priority", "0");
    CTL(1, "set", "picked", "--priority", "51");
    CTL(0, "set", "picked", "--priority", "50");
    assert_terms("picked", "serving", 50, 20);
}

TEST(set_cannot_give_the_priority_of_a_class_to_a_program_outside_it)
{
    configure("'urgent': {'priority': 50, 'cap': 5}", "'classes': ['urgent']");
    launching("name=outside");
    RUN(&printed, "env", "GPUARB_CONTRACT=class=urgent", build_path("bin/gpuarbctl"), "set",
        "outside", "--priority", "50");
    assert_contains(printed.text, "stops at 0");
    assert_terms("outside", "", 0, 0);
}

TEST(the_cap_of_a_class_binds_all_of_a_tenants_processes_and_runs)
{
    struct gated_program *other;

    configure("'slow': {'cap': 1}", "'class': 'slow'");
    other = PROGRAM("other", "--cap", "100");
    ask(other, "plain 10; sync");
    struct gated_program *spender = unwrapped("program", "name=spender");

    ask(spender, "plain 300000; sync");
    program_finish(spender);
    tell(other, "plain 10; sync");
    await_true(strcmp(queue_named("other")->stopped, "capped") == 0);
    configure("'slow': {}", "'class': 'slow'");
    assert_int_equal(await_answer(other), 0);
}

TEST(the_memory_of_a_class_is_shared_by_processes_runs_and_hosted_buffers)
{
    struct gated_program *alone, *wrapped;
    struct session session = { 0 };
    gpuarb_buffer buffer;

    configure("'small': {'memory': '200MiB'}", "'class': 'small'");
    alone = unwrapped("memory", "");
    ask(alone, "gpu 0; linear 100");
    wrapped = PROGRAM("m", "--memory", "1GiB", "--", build_path("tests/gate/memory"));
    ask(wrapped, "gpu 0");
    assert_no_room(wrapped, 102);
    assert_contains(wrapped->said, "the memory limit of this program's class");

    session.client = connect_to(&shared_daemon, 0);
    session.queue = open_queue(&session, NULL);
    assert_refused(gpuarb_device_alloc(session.client, session.queue, 102 * MIB, &buffer), -EDQUOT,
                   "class's memory limit");
    device_buffer(&session, 40 * MIB);
    assert_no_room(alone, 62);
    configure("'small': {'memory': '200MiB'}", "'class': 'small', 'tenant': 'renamed'");
    assert_no_room(alone, 62);
    ask(alone, "linear 60");
    gpuarb_disconnect(session.client);

    configure("'small': {'memory': '400MiB'}", "'class': 'small'");
    ask(wrapped, "linear 200");
}

TEST(a_memory_limit_in_the_environment_binds_each_process)
{
    configure(BATCH, TRAIN);
    for (int i = 0; i < 2; i++) {
        struct gated_program *program = unwrapped("memory", "name=small,memory=100MiB");

        ask(program, "gpu 0; linear 100");
        assert_no_room(program, 2);
        assert_string_equal(daemon_status(&shared_daemon)->gated_memory[0]->name, "small");
    }
}

TEST(hosted_and_leased_queues_get_the_class)
{
    struct session session = { 0 };

    configure(SERVING, "'class': 'serving'");
    session.client = connect_to(&shared_daemon, 0);
    open_queue(&session, CONTRACT(.name = "hosted"));
    open_queue(&session, CONTRACT(.name = "leased", .priority = 7, .flags = GPUARB_LEASED));
    assert_terms("hosted", "serving", 50, 20);
    assert_terms("leased", "serving", 7, 20);
    assert_refused(try_queue(session.client, CONTRACT(.priority = 51)), -EPERM, "stops at 50");
    gpuarb_disconnect(session.client);
}

TEST(a_reload_moves_connected_programs_and_keeps_what_they_chose)
{
    struct gated_program *plain;

    configure(SERVING "," BATCH, TRAIN_OR_SERVE);
    plain = launching("name=plain");
    launching("name=own,class=serving,priority=30,deadline=5ms");
    ask(PROGRAM("run", "--class", "serving"), "plain 10; sync");

    configure("'serving': {'priority': 60, 'deadline': '9ms', 'cap': 50}," BATCH,
              "'class': 'serving'");
    assert_terms("plain", "serving", 60, 9);
    assert_terms("own", "serving", 30, 5);
    assert_terms("run", "serving", 60, 9);

    configure(BATCH, TRAIN);
    assert_terms("plain", "batch", -10, 0);
    assert_terms("own", "batch", -10, 5);
    assert_terms("run", "batch", -10, 0);

    /* The run's class is gone, so a daemon that refused it would leave it unmanaged. */
    daemon_restart(&shared_daemon, SIGTERM);
    await_true(queue_named("run") && queue_named("plain"));
    assert_terms("run", "batch", -10, 0);

    configure("", "'weight': 100");
    assert_terms("plain", "", 0, 0);
    ask(plain, "plain 10; sync");
}

TEST(a_tenant_has_the_weight_of_its_usual_class_unless_its_rule_gives_one)
{
    configure("'light': {'weight': 25}", "'class': 'light'");
    assert_int_equal(daemon_status(&shared_daemon)->tenants[0]->weight, 25);
    configure("'light': {'weight': 25}", "'class': 'light', 'weight': 40");
    assert_int_equal(daemon_status(&shared_daemon)->tenants[0]->weight, 40);
}

TEST(a_recording_has_the_cap_of_the_class_of_a_run)
{
    configure("'traced': {'cap': 37}", "'class': 'traced'");
    ask(PROGRAM("recorded", "--cap", "90"), "plain 10; sync");
    await_true(queue_named("recorded")->pending == 0);
    CTL(0, "record", "--last", "1h", "-o", "-");
    assert_contains(printed.text, "\"cap\":37");
    assert_contains(printed.text, "\"run\":\"recorded\",\"class_run\":\"traced");
}

static void assert_recorded_caps(const struct trace *trace, const char *name, unsigned of_class,
                                 unsigned of_tenant)
{
    const struct trace_queue *queue = trace_find_queue(trace, name);

    if (!queue || !queue->class_run)
        fail_msg("the trace has no queue %s with a class", name);
    assert_true(queue->job_count > 0);
    assert_int_equal(queue->class_run->contract.cap, of_class);
    assert_int_equal(trace->tenants[queue->tenant - 1].cap, of_tenant);
}

static void launch_and_settle(struct gated_program *program, const char *name)
{
    ask(program, "plain 10; sync");
    await_true(queue_named(name)->pending == 0);
}

TEST(a_recording_that_spans_a_reload_has_the_caps_of_each_job)
{
    const char *path = scratch_path("reloads.jsonl");
    struct gated_program *program;
    struct trace trace;
    struct reason why;

    configure("'changed': {'cap': 37}", "'class': 'changed'");
    program = PROGRAM("lasting", "--cap", "90");
    launch_and_settle(program, "lasting");
    configure("'changed': {'cap': 58}", "'class': 'changed'");
    launch_and_settle(program, "lasting");
    launch_and_settle(PROGRAM("later", "--cap", "90"), "later");
    configure("'changed': {'cap': 58}", "'class': 'changed', 'cap': 80");
    launch_and_settle(program, "lasting");
    configure("'changed': {'cap': 58, 'priority': -1}", "'class': 'changed', 'cap': 80");
    launch_and_settle(program, "lasting");
    CTL(0, "record", "--last", "1h", "-o", path);

    assert_int_equal(trace_load(&trace, path, &why), 0);
    assert_recorded_caps(&trace, "lasting", 37, 0);
    assert_recorded_caps(&trace, "lasting#2", 58, 0);
    assert_recorded_caps(&trace, "later", 58, 0);
    assert_recorded_caps(&trace, "lasting#3", 58, 80);
    assert_null(trace_find_queue(&trace, "lasting#4")); /* a job's record has its priority */
    trace_free(&trace);
    CTL(0, "replay", "--simulate", path);
}

TEST(a_recording_has_the_weight_and_minimum_of_each_jobs_tenant)
{
    static const struct {
        const char *queue;
        uint32_t weight, min;
    } expected[] = { { "shared", 200, 20 }, { "shared#2", 300, 20 }, { "shared#3", 300, 30 } };
    const char *path = scratch_path("shares.jsonl");
    struct gated_program *program;
    struct trace trace;
    struct reason why;

    configure("", "'tenant': 'team', 'weight': 200, 'min': 20");
    program = PROGRAM("shared", "--cap", "90");
    launch_and_settle(program, "shared");
    configure("", "'tenant': 'team', 'weight': 300, 'min': 20");
    launch_and_settle(program, "shared");
    configure("", "'tenant': 'team', 'weight': 300, 'min': 30");
    launch_and_settle(program, "shared");
    CTL(0, "record", "--last", "1h", "-o", path);

    assert_int_equal(trace_load(&trace, path, &why), 0);
    for (size_t i = 0; i < ARRAY_SIZE(expected); i++) {
        const struct trace_queue *queue = trace_find_queue(&trace, expected[i].queue);

        assert_non_null(queue);
        assert_int_equal(trace.tenants[queue->tenant - 1].weight, expected[i].weight);
        assert_int_equal(trace.tenants[queue->tenant - 1].min, expected[i].min);
    }
    trace_free(&trace);
    CTL(0, "replay", "--simulate", path);
}

TEST(a_minimum_must_fit_under_the_cap_of_its_class)
{
    configure("'slow': {'cap': 20}", "'class': 'slow', 'minimums': true");
    assert_run_refused(PROGRAM("a", "--min", "21"), "more than the cap of class \"slow\", 20%");
    ask(PROGRAM("fits", "--min", "20"), "plain 10; sync");
    CTL(1, "set", "fits", "--min", "21");
    assert_int_equal(queue_named("fits")->asked->min, 20);
    assert_contains(launching("name=b,min=21")->said, "more than the cap of class");
    assert_int_equal(queue_named("b")->asked->min, 0);
}

TEST(a_capped_rank_that_nobody_wrapped_goes_on_for_one_that_waits)
{
    struct gated_program *first, *second;

    configure("'slow': {'cap': 1}", "'class': 'slow'");
    first = launching("name=first");
    second = unwrapped("program", "name=second");
    ask(second, "gpu 1; plain 1; sync");
    ask(first, "plain block");
    ask(second, "plain 900000; sync"); /* its cap takes 90 s to pay for this */
    ask(second, "plain 1000; sync; plain 1000; sync");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        GATE_TEST(the_gate_alone_joins_and_gets_its_rules_class),
        GATE_TEST(a_program_that_nobody_wrapped_gets_less_and_goes_on),
        GATE_TEST(a_budget_that_does_not_fit_ends_no_unwrapped_program),
        GATE_TEST(a_run_picks_a_class_that_its_rule_allows_and_stays_under_it),
        GATE_TEST(set_cannot_give_the_priority_of_a_class_to_a_program_outside_it),
        GATE_TEST(the_cap_of_a_class_binds_all_of_a_tenants_processes_and_runs),
        GATE_TEST(the_memory_of_a_class_is_shared_by_processes_runs_and_hosted_buffers),
        GATE_TEST(a_memory_limit_in_the_environment_binds_each_process),
        GATE_TEST(hosted_and_leased_queues_get_the_class),
        GATE_TEST(a_reload_moves_connected_programs_and_keeps_what_they_chose),
        GATE_TEST(a_tenant_has_the_weight_of_its_usual_class_unless_its_rule_gives_one),
        GATE_TEST(a_recording_has_the_cap_of_the_class_of_a_run),
        GATE_TEST(a_recording_that_spans_a_reload_has_the_caps_of_each_job),
        GATE_TEST(a_recording_has_the_weight_and_minimum_of_each_jobs_tenant),
        GATE_TEST(a_minimum_must_fit_under_the_cap_of_its_class),
        GATE_TEST(a_capped_rank_that_nobody_wrapped_goes_on_for_one_that_waits),
    };

    setenv("DOUBLE_CONTEXT_MIB", "0", true);
    return run_tests_on_double(tests, ARRAY_SIZE(tests));
}
