/* gpuarbctl set, pause, resume and cancel. */
#include <inttypes.h>

#include "tests/integration/ctl.h"
#include "tests/integration/session.h"

static const char *id_of(gpuarb_queue queue)
{
    static char text[24];

    snprintf(text, sizeof(text), "%" PRIu64, queue.id);
    return text;
}

static bool is_null(const char *path)
{
    return cJSON_IsNull(value_at(path));
}

static bool is_true(const char *path)
{
    assert_true(cJSON_IsBool(value_at(path)));
    return cJSON_IsTrue(value_at(path));
}

TEST(each_command_has_help_with_examples)
{
    static const char *const commands[] = { "set", "pause", "resume", "cancel" };

    for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
        CTL(0, commands[i], "--help");
        assert_contains(printed.text, "Examples:");
        CTL(2, commands[i]);
        assert_contains(printed.text, "needs a TARGET");
    }
}

TEST(wrong_terms_are_named)
{
    static const struct {
        const char *first, *second, *words;
    } cases[] = {
        { "--priority", "100", "--priority: \"100\" is not a whole number from -99 to 99" },
        { "--priority", "-100", "from -99 to 99" },
        { "--priority", "4294967297", "from -99 to 99" },
        { "--priority", "high", "from -99 to 99" },
        { "--priority", "5%", "from -99 to 99" },
        { "--deadline", "5", "--deadline: " },
        { "--period", "-5ms", "--period: " },
        { "--budget", "5 parsecs", "--budget: " },
        { "--timeout", "99999999999999h", "--timeout: " },
        { "--weight", "0", "from 1 to 10000" },
        { "--weight", "1.5", "from 1 to 10000" },
        { "--cap", "0", "from 1 to 100" },
        { "--cap", "101%", "from 1 to 100" },
        { "--cap", "%", "from 1 to 100" },
        { "--cus", "0", "--cus: " },
        { "--cu-mask", "3-1", "not a CU mask" },
        { "--on-late", "drop", "neither run nor skip" },
        { "--cus=1", "--cu-mask=0", "--cus or --cu-mask, not both" },
        { "--no-exclusive", "--exclusive", "--exclusive or --no-exclusive, not both" },
        { "--busy-poll", "--no-busy-poll", "not both" },
        { "--cap=1", "--cap=2", "given twice" },
        { "--wieght", "1", "did you mean --weight?" },
        { "--json", NULL, "needs a term" },
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        CTL(2, "set", "camera", cases[i].first, cases[i].second);
        assert_contains(printed.text, cases[i].words);
    }
}

TEST(what_no_queue_can_be_called_is_wrong_usage)
{
    static char longer_than_a_packet[100000];

    memset(longer_than_a_packet, 'q', sizeof(longer_than_a_packet) - 1);
    CTL(2, "pause", longer_than_a_packet);
    CTL(2, "pause", "");
    CTL(2, "pause", "a\033[2J");
    assert_contains(printed.text, "\"a?[2J\" cannot be");
}

TEST(an_absent_queue_or_daemon_is_a_failure)
{
    CTL(1, "pause", "nobody");
    assert_contains(printed.text, "nobody");
    CTL(1, "cancel", "987654321");
    assert_contains(printed.text, "987654321");
    CTL(1, "resume", "camera", "--socket", scratch_path("absent"));
    assert_contains(printed.text, "Start gpuarbd");
}

TEST(a_misspelt_target_gets_a_suggestion)
{
    open_queue(me, CONTRACT(.name = "train.py"));
    open_queue(me, CONTRACT(.name = "serve.py"));
    CTL(1, "pause", "train");
    assert_contains(printed.text, "did you mean \"train.py\"?");
    CTL(1, "evict", "sevre.py");
    assert_contains(printed.text, "did you mean \"serve.py\"?");
}

TEST(terms_are_set_kept_and_cleared)
{
    open_queue(me, CONTRACT(.name = "camera"));
    CTL(0, "set", "camera", "--priority", "-7", "--deadline", "15ms", "--period", "20ms",
        "--budget", "1.5ms", "--on-late", "skip", "--timeout", "3s", "--busy-poll");
    assert_contains(printed.text, "1.50 ms");
    assert_contains(printed.text, "skip_late,busy_poll");

    CTL(0, "set", "camera", "--weight", "300", "--cap", "40%", "--json");
    assert_int_equal(number_at("queue.asked.priority"), -7);
    assert_int_equal(number_at("queue.asked.deadline_ns"), 15 * MSEC);
    assert_int_equal(number_at("queue.asked.period_ns"), 20 * MSEC);
    assert_int_equal(number_at("queue.asked.budget_ns"), 1500 * USEC);
    assert_int_equal(number_at("queue.asked.weight"), 300);
    assert_int_equal(number_at("queue.asked.cap"), 40);
    assert_int_equal(number_at("queue.granted.timeout_ns"), 3 * SEC);
    CTL(0, "status");
    assert_contains(printed.text, " 300  40% ");

    CTL(0, "set", "camera", "--budget", "none", "--overlap", "--json");
    assert_true(is_null("queue.asked.budget_ns") && is_true("queue.asked.overlap"));

    CTL(0, "set", "camera", "--priority=none", "--deadline=none", "--period=none", "--weight=none",
        "--cap=none", "--timeout=none", "--on-late=run", "--no-overlap", "--no-busy-poll",
        "--json");
    assert_int_equal(number_at("queue.asked.priority"), 0);
    assert_true(is_null("queue.asked.deadline_ns") && is_null("queue.asked.timeout_ns"));
    assert_true(is_null("queue.asked.period_ns"));
    assert_true(is_null("queue.asked.weight") && is_null("queue.asked.cap"));
    assert_string_equal(string_at("queue.asked.on_late"), "run");
    assert_false(is_true("queue.asked.overlap") || is_true("queue.asked.busy_poll"));
}

TEST(a_count_and_a_mask_replace_each_other)
{
    cpu_only();
    open_queue(me, CONTRACT(.name = "camera", .cus = 1));
    CTL(0, "set", "camera", "--cu-mask", "2-3", "--exclusive", "--json");
    assert_string_equal(string_at("queue.granted.cu_mask"), "2-3");
    assert_true(is_true("queue.asked.exclusive"));
    CTL(0, "status", "--json");
    assert_string_equal(string_at("queues.0.granted.cu_mask"), "0-1");

    CTL(0, "set", "camera", "--cus", "3", "--no-exclusive", "--json");
    assert_true(is_null("queue.asked.cu_mask"));
    assert_int_equal(number_at("queue.granted.cus"), 3);
    CTL(0, "set", "camera", "--cus", "all", "--json");
    assert_int_equal(number_at("queue.granted.cus"), me->device.cus);
}

TEST(a_refused_change_leaves_the_contract_whole)
{
    open_queue(me, CONTRACT(.name = "camera", .period_ns = 10 * MSEC, .budget_ns = 6 * MSEC));
    open_queue(me, CONTRACT(.name = "lidar", .priority = 3));
    CTL(1, "set", "lidar", "--priority", "9", "--period", "10ms", "--budget", "6ms");
    assert_contains(printed.text, "gpuarbd refused");
    CTL(0, "status", "--json");
    assert_int_equal(number_at("queues.2.asked.priority"), 3);
    assert_true(is_null("queues.2.asked.budget_ns"));
}

TEST(an_id_tells_namesakes_apart)
{
    gpuarb_queue second;

    open_queue(me, CONTRACT(.name = "twin"));
    second = open_queue(me, CONTRACT(.name = "twin"));
    CTL(1, "set", "twin", "--priority", "4");
    CTL(0, "set", id_of(second), "--priority", "4");
    CTL(0, "status", "--json");
    assert_int_equal(number_at("queues.1.asked.priority"), 0);
    assert_int_equal(number_at("queues.2.asked.priority"), 4);

    open_queue(me, CONTRACT(.name = "007"));
    CTL(0, "pause", "007", "--json");
    assert_string_equal(string_at("queue.name"), "007");
}

TEST(a_paused_queue_waits_until_it_is_resumed)
{
    gpuarb_queue queue = open_queue(me, CONTRACT(.name = "training", .priority = 9));
    gpuarb_job job;

    CTL(0, "pause", "training");
    assert_contains(printed.text, "Paused training (id ");
    job = submit(me, queue, STEPS(APPEND(me, 1)), NULL);
    run(me, STEPS(APPEND(me, 2)));
    expect_pending(me, job);
    CTL(0, "status");
    assert_contains(printed.text, " paused ");
    CTL(0, "status", "--json");
    assert_string_equal(string_at("queues.1.stopped"), "paused");

    CTL(0, "resume", id_of(queue), "--json");
    assert_true(is_null("queue.stopped"));
    expect(me, job, GPUARB_OK);
    assert_string_equal(log_text(me), "2 1");
}

TEST(cancel_ends_pending_jobs_and_leaves_the_queue_open)
{
    gpuarb_queue queue = open_queue(me, CONTRACT(.name = "training"));
    gpuarb_job first, second;

    CTL(0, "pause", "training");
    first = submit(me, queue, STEPS(APPEND(me, 1)), NULL);
    second = submit(me, queue, STEPS(APPEND(me, 2)), NULL);
    CTL(0, "cancel", "training", "--json");
    assert_int_equal(number_at("cancelled"), 2);
    expect(me, first, GPUARB_CANCELLED);
    expect(me, second, GPUARB_CANCELLED);
    CTL(0, "cancel", "training");
    assert_contains(printed.text, "Cancelled 0 jobs of training");

    CTL(0, "resume", "training");
    assert_contains(printed.text, "Resumed training");
    expect(me, submit(me, queue, STEPS(APPEND(me, 3)), NULL), GPUARB_OK);
    assert_string_equal(log_text(me), "3");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_command_has_help_with_examples),
        cmocka_unit_test(wrong_terms_are_named),
        cmocka_unit_test(what_no_queue_can_be_called_is_wrong_usage),
        cmocka_unit_test(an_absent_queue_or_daemon_is_a_failure),
        SESSION_TEST(a_misspelt_target_gets_a_suggestion),
        SESSION_TEST(terms_are_set_kept_and_cleared),
        SESSION_TEST(a_count_and_a_mask_replace_each_other),
        SESSION_TEST(a_refused_change_leaves_the_contract_whole),
        SESSION_TEST(an_id_tells_namesakes_apart),
        SESSION_TEST(a_paused_queue_waits_until_it_is_resumed),
        SESSION_TEST(cancel_ends_pending_jobs_and_leaves_the_queue_open),
    };

    return run_with_daemon(tests, NULL);
}
