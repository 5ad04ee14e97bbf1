/* `gpuarbctl explain`. Its advice is put into the trace, and a replay must then be better. */
#include "tests/integration/ctl.h"
#include "tests/integration/session.h"

/* Traces here use ` for the double quote. */
#define CAMERA                                                                                     \
    "{`type`:`job`,`queue`:`camera`,`release_ns`:1e6,`count`:100,`every_ns`:1e7,"                  \
    "`steps`:[{`upload_bytes`:4e6},{`kernel_ns`:5e4,`count`:10}]}\n"
#define TRAIN(terms, step)                                                                         \
    "{`type`:`queue`,`name`:`train`" terms "}\n"                                                   \
    "{`type`:`job`,`queue`:`train`,`count`:30,`every_ns`:33e6,`steps`:[{`count`:7," step "}]}\n"
#define SHORT_KERNELS "`kernel_ns`:2e5},{`kernel_ns`:2e5,`count`:30"
#define LONG_KERNELS "`kernel_ns`:3e6"

PRINTF_LIKE(1, 2) static const char *write_trace(const char *format, ...)
{
    const char *path = scratch_path("trace.jsonl");
    FILE *file = fopen(path, "we");
    char text[4096];
    va_list args;

    va_start(args, format);
    vsnprintf(text, sizeof(text), format, args);
    va_end(args);
    for (char *mark = text; (mark = strchr(mark, '`'));)
        *mark = '"';
    if (!file)
        fail_msg("cannot write %s", path);
    fprintf(file, "{\"type\":\"header\",\"format\":\"gpuarb-trace\",\"version\":1}\n%s", text);
    assert_int_equal(fclose(file), 0);
    return path;
}

static const char *camera_trace(const char *terms, const char *rest)
{
    return write_trace("{`type`:`queue`,`name`:`camera`%s}\n%s", terms, rest);
}

static void explain(const char *queue, const char *path)
{
    int64_t waits_ns = 0;
    const cJSON *wait;

    CTL(0, "explain", queue, "--trace", path, "--json");
    cJSON_ArrayForEach (wait, value_at("worst.waits"))
        waits_ns += (int64_t)cJSON_GetObjectItem(wait, "waiting_ns")->valuedouble;
    assert_int_equal(waits_ns, number_at("worst.waiting_ns"));
    assert_int_equal(waits_ns + number_at("worst.transfers_ns") + number_at("worst.running_ns") +
                         number_at("worst.idle_ns"),
                     number_at("worst.latency_ns"));
}

static int64_t replayed_p99(const char *path)
{
    CTL(0, "replay", path, "--simulate", "--json");
    return number_at("runs.0.queues.0.latency.p99_ns");
}

/* The advice is these words; with it taken, the camera has the new terms and the new rest. */
static void check_advice(const char *terms, const char *rest, const char *cause, const char *words,
                         const char *new_terms, const char *new_rest)
{
    int64_t before_ns = replayed_p99(camera_trace(terms, rest)), promised_ns, after_ns;

    explain("camera", camera_trace(terms, rest));
    assert_string_equal(string_at("worst.waits.0.cause"), cause);
    promised_ns = number_at("advice.0.effect.after.worst_ns");
    if (cJSON_IsNull(value_at("advice.0.command")))
        assert_contains(string_at("advice.0.text"), words);
    else
        assert_string_equal(string_at("advice.0.command"), words);
    after_ns = replayed_p99(camera_trace(new_terms, new_rest ? new_rest : rest));
    assert_true(after_ns < before_ns * 2 / 3);
    assert_true(after_ns <= promised_ns);
}

TEST(a_queue_behind_a_higher_one_is_told_to_outrank_it)
{
    check_advice("", CAMERA TRAIN(",`priority`:5", SHORT_KERNELS), "queue",
                 "gpuarbctl set camera --priority 15", ",`priority`:15", NULL);
}

TEST(a_regular_queue_behind_long_launches_is_told_to_declare_its_period)
{
    check_advice(",`priority`:9", CAMERA TRAIN("", LONG_KERNELS ",`block_ns`:3e6"), "launch",
                 "gpuarbctl set camera --period 10.0ms", ",`priority`:9,`period_ns`:1e7", NULL);
}

TEST(a_queue_behind_the_top_priority_is_told_to_reserve)
{
    check_advice("", CAMERA TRAIN(",`priority`:99", SHORT_KERNELS), "queue",
                 "gpuarbctl set camera --period 10.0ms --budget 936us",
                 ",`period_ns`:1e7,`budget_ns`:936e3", NULL);
}

TEST(an_irregular_queue_is_told_to_have_its_neighbour_sliced)
{
#define THRICE                                                                                     \
    "{`type`:`job`,`queue`:`camera`,`release_ns`:34e6,`count`:3,`every_ns`:1e6,`steps`:[{`kernel_" \
    "ns`:5e4}]}\n"
#define APART "{`type`:`tenant`,`name`:`t`}\n"
    check_advice(",`priority`:9", THRICE APART TRAIN(",`tenant`:`t`", LONG_KERNELS), "launch",
                 "Shorten the launches of train", ",`priority`:9",
                 THRICE APART TRAIN(",`tenant`:`t`", LONG_KERNELS ",`sliceable`:true"));
}

TEST(a_queue_that_hampers_itself_is_told_how)
{
    check_advice(",`cap`:3", CAMERA, "cap", "gpuarbctl set camera --cap none", "", NULL);
    check_advice(",`cus`:8", CAMERA, "dispatch", "gpuarbctl set camera --cus all", "", NULL);
    check_advice("",
                 "{`type`:`job`,`queue`:`camera`,`count`:100,"
                 "`steps`:[{`upload_bytes`:4e7},{`kernel_ns`:8e5}]}\n",
                 "backlog", "Open the queue with out_of_order", ",`out_of_order`:true", NULL);
}

TEST(steps_build_on_each_other_and_name_their_price)
{
    explain("camera", camera_trace(",`deadline_ns`:2e6",
                                   CAMERA TRAIN(",`priority`:5", LONG_KERNELS ",`block_ns`:3e6")));
    assert_string_equal(string_at("advice.0.setting"), "priority");
    assert_string_equal(string_at("advice.1.setting"), "period");
    assert_int_equal(number_at("advice.1.effect.before.misses"),
                     number_at("advice.0.effect.after.misses"));
    assert_int_equal(number_at("advice.1.effect.after.misses"), 0);
    assert_string_equal(string_at("advice.1.price.queue"), "train");
}

TEST(a_job_that_nothing_would_help_gets_no_advice)
{
    explain("camera", camera_trace("", CAMERA));
    assert_true(cJSON_IsTrue(value_at("simulated")));
    assert_int_equal(number_at("worst.running_ns"), 500 * USEC);
    assert_int_equal(cJSON_GetArraySize(value_at("advice")), 0);
    assert_contains(string_at("remark"), "its own kernels");
}

#define QUEUE(name, terms) "{`type`:`queue`,`name`:`" name "`" terms "}\n"
#define RAN(queue, release, start, end, more)                                                      \
    "{`type`:`job`,`queue`:`" queue "`,`release_ns`:" release ",`steps`:[{`kernel_ns`:1e6}],"      \
    "`receipt`:{`outcome`:`ok`,`start_ns`:" start ",`end_ns`:" end more "}}\n"

TEST(receipts_are_split_by_who_had_the_device)
{
    /* clang-format off */
    explain("it", write_trace(
        QUEUE("it", "") QUEUE("high", ",`priority`:2") QUEUE("mid", ",`priority`:1")
        QUEUE("low", ",`priority`:-1") QUEUE("far", ",`device`:`1`,`priority`:50")
        RAN("low", "0", "0", "90e6", "")
        RAN("far", "0", "0", "90e6", "")
        RAN("mid", "0", "1e6", "9e6", "")
        RAN("high", "3e6", "3e6", "5e6", "")
        RAN("it", "0", "9e6", "10e6", "")
        RAN("high", "12e6", "12e6", "19e6", "")
        RAN("it", "2e6", "10e6", "22e6", ",`kernels_ns`:3e6,`transfers_ns`:2e6")));
    /* clang-format on */
    assert_true(cJSON_IsFalse(value_at("simulated")));
    assert_int_equal(number_at("worst.latency_ns"), 20 * MSEC);
    assert_int_equal(number_at("worst.transfers_ns"), 2 * MSEC);
    assert_string_equal(string_at("worst.waits.0.behind"), "high");
    assert_int_equal(number_at("worst.waits.0.waiting_ns"), 9 * MSEC);
    assert_string_equal(string_at("worst.waits.1.behind"), "mid");
    assert_int_equal(number_at("worst.waits.1.waiting_ns"), 5 * MSEC);
    assert_string_equal(string_at("worst.waits.2.cause"), "backlog");
    assert_int_equal(cJSON_GetArraySize(value_at("worst.waits")), 3);
}

TEST(a_job_that_waited_for_its_own_program_is_told_so)
{
    explain("it",
            write_trace(QUEUE("it", "") "{`type`:`job`,`queue`:`it`,`steps`:[{`kernel_ns`:1e3},"
                                        "{`kernel_ns`:1e3,`gap_ns`:2e5}],`receipt`:{`outcome`:`ok`,"
                                        "`start_ns`:1e4,`end_ns`:212e3}}\n"));
    assert_int_equal(number_at("worst.idle_ns"), 200 * USEC);
    assert_int_equal(cJSON_GetArraySize(value_at("advice")), 0);
    assert_contains(string_at("remark"), "waited for its program");
}

TEST(advice_is_doubted_where_the_simulator_is_far_from_the_receipts)
{
#define LEASED(queue, count, end_ns)                                                               \
    "{`type`:`job`,`queue`:`" queue "`,`leased`:true,`steps`:[{`kernel_ns`:1e5,`count`:" count     \
    "}],`receipt`:{`outcome`:`ok`,`start_ns`:0,`end_ns`:" end_ns "}}\n"

    explain("eager", write_trace(QUEUE("eager", ",`priority`:50,`overlap`:true,`pid`:1")
                                     QUEUE("train", ",`pid`:2") LEASED("eager", "140", "14e6")
                                         LEASED("train", "420", "42e6")));
    assert_string_equal(string_at("advice.0.setting"), "overlap");
    assert_contains(string_at("remark"), "for a job that took 14.0 ms");
}

TEST(a_hidden_holder_is_named_and_a_command_is_safe_to_paste)
{
    const char *path = write_trace(QUEUE("it's $(x)", "") RAN(
        "it's $(x)", "0", "9e6", "10e6", ",`held_ns`:8e6,`held_by`:`(another tenant)`"));

    explain("it's $(x)", path);
    assert_string_equal(string_at("worst.waits.0.behind"), "(another tenant)");
    assert_true(cJSON_IsNull(value_at("advice.0.effect")));
    assert_string_equal(string_at("advice.0.command"),
                        "gpuarbctl set 'it'\\''s $(x)' --priority 10");
}

TEST(without_a_name_it_takes_the_queue_that_missed)
{
    CTL(0, "explain", "--trace",
        camera_trace(",`deadline_ns`:1e6,`on_late`:`skip`",
                     CAMERA TRAIN(",`priority`:5", "`kernel_ns`:1e6")));
    assert_contains(printed.text, "camera, priority 0: 100 simulated jobs");
    assert_contains(printed.text, "behind train, priority 5");
    assert_contains(printed.text, "would help:\n\n  gpuarbctl set camera --priority 15\n");
}

static void hold_up(gpuarb_queue victim, gpuarb_queue hog)
{
    gpuarb_job blocker = close_gate(me, hog, 0), burst = submit_spins(me, hog, 200, MSEC);
    gpuarb_job job = submit(me, victim, STEPS(NOOP), NULL);

    open_gate(me, 0);
    expect(me, blocker, GPUARB_OK);
    expect(me, burst, GPUARB_OK);
    expect(me, job, GPUARB_OK);
}

TEST(the_flight_recorder_explains_a_live_queue)
{
    gpuarb_queue victim = open_queue(me, CONTRACT(.name = "victim"));
    char id[24];

    hold_up(victim, open_queue(me, CONTRACT(.name = "hog", .priority = 3)));
    snprintf(id, sizeof(id), "%ju", (uintmax_t)victim.id);
    CTL(0, "explain", id, "--json");
    assert_string_equal(string_at("queue"), "victim");
    assert_string_equal(string_at("worst.waits.0.behind"), "hog");
    assert_true(number_at("worst.waits.0.waiting_ns") > 190 * MSEC);
    assert_string_equal(string_at("advice.0.command"), "gpuarbctl set victim --priority 13");
    CTL(1, "explain", "victin");
    assert_contains(printed.text, "in the last 60s: did you mean victim?");
    CTL(1, "explain", "victim", "--last", "1us");
    assert_contains(printed.text, "no job ran to its end");
}

TEST(mistakes_are_named)
{
    CTL(2, "explain", "--last", "5");
    CTL(2, "explain", "--last", "5s", "--trace", "x");
    CTL(1, "explain", "--trace", scratch_path("absent"));
    assert_contains(printed.text, "absent");
    CTL(1, "explain", "--trace", camera_trace("", ""));
    assert_contains(printed.text, "no job ran to its end");
    CTL(1, "explain", camera_trace("", CAMERA));
    assert_contains(printed.text, "for a trace, use --trace");
    CTL(1, "explain", "--socket", scratch_path("nobody"));
    assert_contains(printed.text, "Start gpuarbd");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_queue_behind_a_higher_one_is_told_to_outrank_it),
        cmocka_unit_test(a_regular_queue_behind_long_launches_is_told_to_declare_its_period),
        cmocka_unit_test(a_queue_behind_the_top_priority_is_told_to_reserve),
        cmocka_unit_test(an_irregular_queue_is_told_to_have_its_neighbour_sliced),
        cmocka_unit_test(a_queue_that_hampers_itself_is_told_how),
        cmocka_unit_test(steps_build_on_each_other_and_name_their_price),
        cmocka_unit_test(a_job_that_nothing_would_help_gets_no_advice),
        cmocka_unit_test(receipts_are_split_by_who_had_the_device),
        cmocka_unit_test(a_job_that_waited_for_its_own_program_is_told_so),
        cmocka_unit_test(advice_is_doubted_where_the_simulator_is_far_from_the_receipts),
        cmocka_unit_test(a_hidden_holder_is_named_and_a_command_is_safe_to_paste),
        cmocka_unit_test(without_a_name_it_takes_the_queue_that_missed),
        SESSION_TEST(the_flight_recorder_explains_a_live_queue),
        cmocka_unit_test(mistakes_are_named),
    };

    return run_on_cpu(tests, NULL);
}
