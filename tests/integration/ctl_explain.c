/*
 * Tests `gpuarbctl explain`. Each test applies the advice to the trace, and a replay must improve.
 */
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

#define write_trace(...) write_trace_as("", __VA_ARGS__)

/* header is empty, or more keys for it that start with a comma. */
PRINTF_LIKE(2, 3) static const char *write_trace_as(const char *header, const char *format, ...)
{
    const char *path = scratch_path("trace.jsonl");
    FILE *file = fopen(path, "we");
    char text[4096];
    int length = snprintf(text, sizeof(text),
                          "{`type`:`header`,`format`:`gpuarb-trace`,`version`:1%s}\n", header);
    va_list args;

    va_start(args, format);
    vsnprintf(text + length, sizeof(text) - (size_t)length, format, args);
    va_end(args);
    for (char *mark = text; (mark = strchr(mark, '`'));)
        *mark = '"';
    if (!file)
        fail_msg("cannot write %s", path);
    fputs(text, file);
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

static const char *config_without_preemption(void)
{
    const char *path = scratch_path("config.json");
    FILE *file = fopen(path, "we");

    if (!file)
        fail_msg("cannot write %s", path);
    fputs("{\"preemption\": false}", file);
    assert_int_equal(fclose(file), 0);
    return path;
}

static int64_t replayed_p99(const char *path)
{
    CTL(0, "replay", path, "--simulate", "--config", config_without_preemption(), "--json");
    return number_at("runs.0.queues.0.latency.p99_ns");
}

/*
 * Checks that the advice contains `words`, and that a replay improves once the camera has the new
 * terms and the rest of the trace is replaced by the new rest.
 */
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

#define QUEUE(name, terms) "{`type`:`queue`,`name`:`" name "`" terms "}\n"
#define RAN(queue, release, start, end, more)                                                      \
    "{`type`:`job`,`queue`:`" queue "`,`release_ns`:" release ",`steps`:[{`kernel_ns`:1e6}],"      \
    "`receipt`:{`outcome`:`ok`,`start_ns`:" start ",`end_ns`:" end more "}}\n"
#define LONG_LAUNCH                                                                                \
    "{`type`:`job`,`queue`:`low`,`steps`:[{`kernel_ns`:8e7}],`receipt`:{`outcome`:`ok`,`start_ns`" \
    ":0,`end_ns`:81e6}}\n"
#define THRICE                                                                                     \
    "{`type`:`job`,`queue`:`camera`,`release_ns`:34e6,`count`:3,`every_ns`:1e6,`steps`:[{`kernel_" \
    "ns`:5e4}]}\n"
#define APART "{`type`:`tenant`,`name`:`t`}\n"
#define LATE_BESIDE_LONG_LAUNCH                                                                    \
    APART QUEUE("it", ",`tenant`:`t`") QUEUE("low", ",`priority`:-1")                              \
        LONG_LAUNCH RAN("it", "1e6", "21e6", "22e6", "")
#define DEVICE(backend) "{`type`:`device`,`backend`:`" backend "`}\n"

TEST(an_irregular_queue_is_told_to_have_its_neighbour_sliced_where_nothing_preempts)
{
    check_advice(",`priority`:9", DEVICE("hip") THRICE APART TRAIN(",`tenant`:`t`", LONG_KERNELS),
                 "launch", "Shorten the launches of train", ",`priority`:9",
                 THRICE APART TRAIN(",`tenant`:`t`", LONG_KERNELS ",`sliceable`:true"));
}

TEST(a_preempted_neighbour_is_blamed_only_for_the_preemption)
{
    explain("camera",
            camera_trace(",`priority`:9", THRICE APART TRAIN(",`tenant`:`t`", LONG_KERNELS)));
    assert_string_equal(string_at("worst.waits.0.cause"), "preemption");
    assert_in_range(number_at("worst.waits.0.waiting_ns"), 200 * USEC, 400 * USEC);
    assert_int_equal(cJSON_GetArraySize(value_at("advice")), 0);

    /* This job was late for some reason that the trace does not show. */
    explain("it", write_trace_as(",`preemption`:true", LATE_BESIDE_LONG_LAUNCH));
    assert_string_equal(string_at("worst.waits.0.cause"), "dispatch");
    assert_string_equal(string_at("worst.waits.1.behind"), "low");
    assert_int_equal(number_at("worst.waits.1.waiting_ns"), 400 * USEC);
}

/* Releases that could not preempt wrote traces like this one. */
TEST(receipts_came_about_without_preemption_unless_the_header_says_otherwise)
{
    explain("it", write_trace_as(",`origin`:`record`", DEVICE("cuda") LATE_BESIDE_LONG_LAUNCH));
    assert_string_equal(string_at("worst.waits.0.cause"), "launch");
    assert_int_equal(number_at("worst.waits.0.waiting_ns"), 20 * MSEC);
}

TEST(a_period_beside_a_preempted_neighbour_is_offered_only_to_hide_the_switch)
{
    explain("camera",
            camera_trace(",`priority`:9", CAMERA APART TRAIN(",`tenant`:`t`", LONG_KERNELS)));
    assert_string_equal(string_at("advice.0.setting"), "period");
    assert_contains(string_at("advice.0.text"), "switch to its context");
}

TEST(receipts_that_show_no_preemption_bring_the_advice_to_turn_it_on)
{
    const char *played = scratch_path("played.jsonl");

    CTL(0, "replay", "--simulate", "--config", config_without_preemption(), "-o", played,
        camera_trace(
            ",`priority`:9",
            THRICE QUEUE(
                "train",
                "") "{`type`:`job`,`queue`:`train`,`leased`:true,`steps`:[{`kernel_ns`:8e7}]}\n"));
    explain("camera", played);
    assert_string_equal(string_at("worst.waits.0.cause"), "launch");
    assert_string_equal(string_at("advice.0.setting"), "preemption");
    CTL(0, "replay", "--simulate", "-o", scratch_path("again.jsonl"), played);
    explain("camera", scratch_path("again.jsonl"));
    assert_string_equal(string_at("worst.waits.0.cause"), "preemption");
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

#define GATED(queue, release, start, end, kernel)                                                  \
    "{`type`:`job`,`queue`:`" queue "`,`leased`:true,`release_ns`:" release                        \
    ",`steps`:[{`kernel_ns`:" kernel "}],`receipt`:{`outcome`:`ok`,`start_ns`:" start              \
    ",`end_ns`:" end ",`kernels_ns`:" kernel "}}\n"
#define SIDE_BY_SIDE(terms)                                                                        \
    APART QUEUE("eager", ",`priority`:50,`overlap`:true,`tenant`:`t`") QUEUE("train", "")          \
        FROM_THE_START("eager", terms, "140", "14e6")                                              \
            FROM_THE_START("train", terms, "420", "42e6")
#define FROM_THE_START(queue, terms, count, end_ns)                                                \
    "{`type`:`job`,`queue`:`" queue "`" terms ",`steps`:[{`kernel_ns`:1e5,`count`:" count          \
    "}],`receipt`:{`outcome`:`ok`,`start_ns`:0,`end_ns`:" end_ns "}}\n"

TEST(advice_is_doubted_where_the_simulator_is_far_from_the_receipts)
{
    explain("eager", write_trace(DEVICE("hip") SIDE_BY_SIDE("")));
    assert_string_equal(string_at("advice.0.setting"), "overlap");
    assert_contains(string_at("remark"), "for a job that took 14.0 ms");
}

TEST(a_gated_program_that_the_simulator_gets_wrong_has_no_simulated_figures)
{
    explain("eager", write_trace(SIDE_BY_SIDE(",`leased`:true")));
    assert_int_equal(cJSON_GetArraySize(value_at("advice")), 0);
    assert_contains(string_at("remark"), "not within 15% of the recorded one");

    /* The server's job took far longer than its steps account for. */
    explain("server", write_trace(QUEUE("server", "") QUEUE("train", ",`priority`:5")
                                      GATED("train", "0", "0", "9e6", "9e6")
                                          GATED("server", "0", "9e6", "14e6", "1e6")));
    assert_string_equal(string_at("advice.0.command"), "gpuarbctl set server --priority 15");
    assert_true(cJSON_IsNull(value_at("advice.0.effect")));
}

TEST(a_gated_program_that_the_simulator_reproduces_has_them)
{
    explain("server", write_trace_as(",`preemption`:true",
                                     QUEUE("server", "") QUEUE("train", ",`priority`:5")
                                         GATED("train", "0", "0", "9e6", "9e6")
                                             GATED("server", "0", "9e6", "10e6", "1e6")));
    assert_string_equal(string_at("advice.0.command"), "gpuarbctl set server --priority 15");
    assert_in_range(number_at("advice.0.effect.after.worst_ns"), MSEC, 1400 * USEC);
}

/* The server's job is recorded as 1.1 ms of kernels, of which the preemption was a part. */
static const char *recorded_pair(const char *terms)
{
    return write_trace_as(",`origin`:`record`,`preemption`:true",
                          DEVICE("cuda") "{`type`:`queue`,`name`:`server`,`priority`:50%s}\n" QUEUE(
                              "train", "") GATED("train", "0", "0", "9e6", "8e6")
                              GATED("server", "3e6", "3e6", "4.1e6", "1.1e6") "{`type`:`end`}\n",
                          terms);
}

TEST(a_recorded_wait_for_a_preemption_is_counted_once)
{
    explain("server", recorded_pair(""));
    assert_string_equal(string_at("worst.waits.0.cause"), "preemption");
    assert_in_range(number_at("worst.running_ns"), 770 * USEC, 900 * USEC);
    assert_contains(string_at("remark"), "its own kernels");
    CTL(0, "replay", recorded_pair(""), "--simulate", "--json");
    assert_in_range(number_at("runs.0.queues.0.latency.p50_ns"), 1030 * USEC, 1180 * USEC);
    explain("server", recorded_pair(",`period_ns`:1e7"));
    assert_int_equal(number_at("worst.running_ns"), 1100 * USEC);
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
    gpuarb_job blocker = start_blocker(me, hog, 0), burst = submit_spins(me, hog, 200, MSEC);
    gpuarb_job job = submit(me, victim, STEPS(NOOP), NULL);

    release_blocker(me, 0);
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

TEST(advice_for_a_live_queue_names_no_other)
{
    gpuarb_queue hog = open_queue(me, CONTRACT(.name = "hog", .priority = 3));
    char name[24], id[24], command[64];

    open_queue(me, CONTRACT(.name = "twin"));
    snprintf(name, sizeof(name), "%ju", (uintmax_t)hog.id);
    for (int i = 0; i < 2; i++) {
        gpuarb_queue victim = open_queue(me, CONTRACT(.name = i ? "twin" : name));

        hold_up(victim, hog);
        snprintf(id, sizeof(id), "%ju", (uintmax_t)victim.id);
        snprintf(command, sizeof(command), "gpuarbctl set %s --priority 13", id);
        CTL(0, "explain", id, "--json");
        assert_string_equal(string_at("advice.0.command"), command);
    }
}

#define HELD(name) RAN(name, "0", "9e6", "10e6", ",`held_ns`:8e6,`held_by`:`(another tenant)`")

TEST(advice_from_a_file_has_no_command_for_a_doubtful_name)
{
    explain("a#2", write_trace_as(",`origin`:`record`",
                                  QUEUE("a", "") QUEUE("a#2", "") HELD("a#2") "{`type`:`end`}\n"));
    assert_true(cJSON_IsNull(value_at("advice.0.command")));
    assert_contains(string_at("advice.0.text"), "Set --priority 10 by the queue's id");
    explain("7", write_trace(QUEUE("7", "") HELD("7")));
    assert_true(cJSON_IsNull(value_at("advice.0.command")));
    explain("a#2", write_trace(QUEUE("a#2", "") HELD("a#2")));
    assert_string_equal(string_at("advice.0.command"), "gpuarbctl set 'a#2' --priority 10");
}

TEST(the_textbook_policies_are_explained_by_their_own_ranks)
{
    static const char *const headers[] = { ",`policy`:`edf`", ",`policy`:`rm`" };

    for (size_t i = 0; i < ARRAY_SIZE(headers); i++) {
        /* clang-format off */
        const char *path = write_trace_as(headers[i],
            QUEUE("it", ",`priority`:9") QUEUE("high", ",`priority`:5")
            QUEUE("urgent", ",`deadline_ns`:2e7,`period_ns`:2e7")
            RAN("urgent", "0", "0", "9e6", "") RAN("high", "0", "1000", "9e6", "")
            RAN("it", "0", "9e6", "10e6", ""));
        /* clang-format on */

        explain("it", path);
        assert_string_equal(string_at("worst.waits.0.behind"), "urgent");
        assert_string_equal(string_at("worst.waits.0.cause"), "queue");
        CTL(0, "explain", "it", "--trace", path);
        assert_null(strstr(printed.text, ", priority"));
    }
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

#define FORTY_MS(queue)                                                                            \
    "{`type`:`job`,`queue`:`" queue "`,`steps`:[{`kernel_ns`:1e6,`count`:40}]}\n"

/* Two queues of 40 ms each under a cap of 10% wait for about 40 ms and are capped for 720 ms. */
static void check_shared_cap(const char *owner, const char *terms, const char *setting)
{
    explain("a", write_trace("%s" QUEUE("a", "%s") QUEUE("b", "%s") FORTY_MS("a") FORTY_MS("b"),
                             owner, terms, terms));
    assert_string_equal(string_at("worst.waits.0.cause"), "cap");
    assert_in_range(number_at("worst.waits.0.waiting_ns"), 660 * MSEC, 730 * MSEC);
    assert_string_equal(string_at("advice.0.setting"), setting);
}

TEST(under_a_shared_cap_the_cap_is_to_blame_and_not_the_other_queues)
{
    check_shared_cap("{`type`:`run`,`name`:`r`,`cap`:10}\n", ",`run`:`r`", "cap");
    check_shared_cap("{`type`:`run`,`name`:`r`,`cap`:10}\n", ",`run`:`r`,`weight`:50", "run_cap");
    check_shared_cap("{`type`:`run`,`name`:`c`,`cap`:10}\n", ",`class_run`:`c`", "class_cap");
    check_shared_cap("{`type`:`tenant`,`name`:`t`,`cap`:10}\n", ",`tenant`:`t`", "tenant_cap");
}

#define RESERVED(name, budget) QUEUE(name, ",`period_ns`:33e6,`budget_ns`:" budget)
#define FRAMES(name, every)                                                                        \
    "{`type`:`job`,`queue`:`" name "`,`count`:30,`every_ns`:" every                                \
    ",`steps`:[{`kernel_ns`:5e5,`count`:8}]}\n"
#define MAPPER                                                                                     \
    QUEUE("mapper", ",`priority`:10")                                                              \
    "{`type`:`job`,`queue`:`mapper`,`count`:10,`think_ns`:6e7,"                                    \
    "`steps`:[{`kernel_ns`:12e5,`count`:30}]}\n"

TEST(a_job_beyond_its_budget_waits_at_its_ordinary_priority)
{
    static const char *const beyond[] = {
        RESERVED("camera", "3e6") FRAMES("camera", "33e6") MAPPER,
        RESERVED("camera", "5e6") FRAMES("camera", "16.5e6") MAPPER, /* two frames in a period */
    };

    for (size_t i = 0; i < ARRAY_SIZE(beyond); i++) {
        explain("camera", write_trace("%s", beyond[i]));
        assert_string_equal(string_at("worst.waits.0.cause"), "queue");
        assert_string_equal(string_at("worst.waits.0.behind"), "mapper");
        assert_true(cJSON_IsTrue(value_at("worst.over_budget")));
    }
    explain("camera", write_trace("%s", beyond[0]));
    assert_string_equal(string_at("advice.0.setting"), "budget");
    explain("camera", write_trace(RESERVED("camera", "5e6") FRAMES("camera", "33e6") MAPPER));
    assert_true(number_at("worst.waiting_ns") < 2 * MSEC);
    assert_true(cJSON_IsFalse(value_at("worst.over_budget")));
    explain("mapper", write_trace("%s", beyond[0]));
    assert_string_equal(string_at("worst.waits.0.cause"), "queue");
    assert_string_equal(string_at("worst.waits.0.behind"), "camera");
}

TEST(the_name_of_a_restarted_program_means_its_newest_queue)
{
    /* clang-format off */
    const char *path = write_trace_as(",`origin`:`record`",
        QUEUE("a", "") QUEUE("a#2", "") QUEUE("a#3", "") QUEUE("ab#2", "")
        HELD("a") RAN("a#2", "2e7", "29e6", "3e7", ",`held_ns`:8e6,`held_by`:`b`")
        HELD("ab#2") "{`type`:`end`}\n");
    /* clang-format on */

    explain("a", path);
    assert_string_equal(string_at("queue"), "a#2"); /* the third has no jobs */
    CTL(0, "explain", "a", "--trace", path);
    assert_contains(printed.text, "a#2 is a later queue with the name a.");
    CTL(0, "explain", "a#1", "--trace", path);
    assert_null(strstr(printed.text, "is a later queue"));
    explain("a#1", path);
    assert_string_equal(string_at("queue"), "a");
    /* clang-format off */
    explain("a", write_trace_as(",`origin`:`record`", QUEUE("a", "") QUEUE("a#2", "") HELD("a")
        RAN("a#2", "2e7", "29e6", "3e7", ",`held_ns`:8e6,`held_by`:`b`") "{`type`:`end`}\n"));
    /* clang-format on */
    assert_string_equal(string_at("advice.0.command"), "gpuarbctl set a --priority 10");
    explain("a", write_trace(QUEUE("a", "") QUEUE("a#2", "") HELD("a") HELD("a#2")));
    assert_string_equal(string_at("queue"), "a"); /* a person chose these names */
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_queue_behind_a_higher_one_is_told_to_outrank_it),
        cmocka_unit_test(a_regular_queue_behind_long_launches_is_told_to_declare_its_period),
        cmocka_unit_test(a_queue_behind_the_top_priority_is_told_to_reserve),
        cmocka_unit_test(
            an_irregular_queue_is_told_to_have_its_neighbour_sliced_where_nothing_preempts),
        cmocka_unit_test(a_preempted_neighbour_is_blamed_only_for_the_preemption),
        cmocka_unit_test(receipts_came_about_without_preemption_unless_the_header_says_otherwise),
        cmocka_unit_test(a_period_beside_a_preempted_neighbour_is_offered_only_to_hide_the_switch),
        cmocka_unit_test(receipts_that_show_no_preemption_bring_the_advice_to_turn_it_on),
        cmocka_unit_test(a_queue_that_hampers_itself_is_told_how),
        cmocka_unit_test(steps_build_on_each_other_and_name_their_price),
        cmocka_unit_test(a_job_that_nothing_would_help_gets_no_advice),
        cmocka_unit_test(receipts_are_split_by_who_had_the_device),
        cmocka_unit_test(a_job_that_waited_for_its_own_program_is_told_so),
        cmocka_unit_test(advice_is_doubted_where_the_simulator_is_far_from_the_receipts),
        cmocka_unit_test(a_gated_program_that_the_simulator_gets_wrong_has_no_simulated_figures),
        cmocka_unit_test(a_gated_program_that_the_simulator_reproduces_has_them),
        cmocka_unit_test(a_recorded_wait_for_a_preemption_is_counted_once),
        cmocka_unit_test(a_hidden_holder_is_named_and_a_command_is_safe_to_paste),
        cmocka_unit_test(without_a_name_it_takes_the_queue_that_missed),
        SESSION_TEST(the_flight_recorder_explains_a_live_queue),
        SESSION_TEST(advice_for_a_live_queue_names_no_other),
        cmocka_unit_test(advice_from_a_file_has_no_command_for_a_doubtful_name),
        cmocka_unit_test(the_textbook_policies_are_explained_by_their_own_ranks),
        cmocka_unit_test(mistakes_are_named),
        cmocka_unit_test(under_a_shared_cap_the_cap_is_to_blame_and_not_the_other_queues),
        cmocka_unit_test(a_job_beyond_its_budget_waits_at_its_ordinary_priority),
        cmocka_unit_test(the_name_of_a_restarted_program_means_its_newest_queue),
    };

    return run_on_cpu(tests, NULL);
}
