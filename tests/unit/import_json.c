#include "tests/unit/import.h"

#define EVENT(category, name, ts, dur, args)                                                       \
    "  {\n    \"ph\": \"X\", \"cat\": \"" category "\", \"name\": \"" name "\", \"pid\": 0, "      \
    "\"tid\": 7,\n    \"ts\": " #ts ", \"dur\": " #dur ", \"args\": {" args "}\n  },\n"
#define LINK(id) "\"correlation\": " #id
#define KERNEL(ts, dur, id) EVENT("kernel", "k", ts, dur, LINK(id))
#define CALL(ts, id) EVENT("cuda_runtime", "launch", ts, 1, LINK(id))
#define PROFILE(events) "{\"traceEvents\": [\n" events "  {}\n]}\n"

#define TASK(id, load) "{\"id\": \"" id "\", \"load\": {\"type\": " load "}}"
#define WORKLOAD(seconds, tasks) "{\"tasks\": [\n" tasks "], \"time\": " #seconds "}"

/* clang-format off */

TEST(work_is_released_when_it_was_launched)
{
    import("{\"displayTimeUnit\": \"ms\", \"traceEvents\": [\n"
           KERNEL(1699236267071058.125, 3.136, 1)
           EVENT("cuda_driver", "cuLaunchKernel", 1699236267071050, 1, LINK(1))
           CALL(1699236267072000.001, 2)
           KERNEL(1699236267072900, 2, 2)
           KERNEL(1699236267072010, 1, 2)
           CALL(1699236267073000, 3)
           KERNEL(1699236267075000, 4, 9)
           EVENT("gpu_user_annotation", "ProfilerStep#1", 1699236267071058, 9000, "")
           EVENT("cuda_sync", "Stream Sync", 1699236267071058, 9000, LINK(3))
           "], \"deviceProperties\": [{\"id\": 0, \"name\": \"H\\u00e9\", \"numSms\": 132}]}");
    assert_string_equal(conversion.format, "pytorch");
    assert_string_equal(jobs(),
                        "stream7@0 k3136\nstream7@950001 k1000 k2000\nstream7@3950000 k4000\n");
    assert_int_equal(left_out("gpu_user_annotation"), 1);
    assert_int_equal(left_out("runtime calls"), 1);
    assert_string_equal(trace.devices[0].name, "H\u00e9");
    assert_int_equal(trace.devices[0].cus, 132);
}

TEST(a_wide_gap_gives_a_job_for_each_profiler_step)
{
    settings.gap_ns = SEC;
    import(PROFILE(CALL(10, 1) KERNEL(20, 1, 1) CALL(500, 2) KERNEL(1010, 2, 2)
                   CALL(1005, 3) KERNEL(1020, 3, 3)
                   EVENT("user_annotation", "ProfilerStep#2", 1000, 1000, "")
                   EVENT("user_annotation", "ProfilerStep#1", 0, 1000, "")));
    assert_string_equal(jobs(), "stream7@0 k1000 k2000\nstream7@995000 k3000\n");
}

TEST(copies_take_their_size_from_themselves_their_calls_or_their_time)
{
    import(PROFILE(EVENT("gpu_memcpy", "Memcpy DtoH (Device -> Pinned)", 10, 1, "\"bytes\": 64")
                   EVENT("cuda_runtime", "hipMemcpy", 11, 1, LINK(5) ", \"size\": \"2560\"")
                   EVENT("gpu_memcpy", "Memcpy HtoD (Host -> Device)", 12, 1, LINK(5))
                   EVENT("gpu_memcpy", "Memcpy HtoH", 13, 1, "\"bytes\": 8")
                   EVENT("gpu_memset", "Memset (Device)", 14, 2, "")));
    assert_string_equal(jobs(), "stream7@0 d64 u2560 f32000\n");
    assert_int_equal(left_out("within the host"), 1);
    assert_contains(conversion.notes[0].text, "guessed");
}

TEST(a_file_from_2021_is_a_bare_array_with_other_names)
{
    import("[{\"ph\":\"X\",\"cat\":\"Kernel\",\"name\":\"k\",\"pid\":0,\"tid\":\"stream 20\","
           "\"ts\":\"110\",\"dur\":5,\"args\":{\"correlation\":4}},"
           "{\"ph\":\"X\",\"cat\":\"Runtime\",\"ts\":100,\"dur\":2,\"args\":{\"correlation\":4}}]");
    assert_string_equal(jobs(), "stream20@0 k5000\n");
    assert_int_equal(trace.series[0].receipt.start_ns, 10000);
}

TEST(the_profilers_own_faults_lose_no_kernel)
{
    import("{\"traceEvents\": [\n"
           EVENT("python_function", "f(\"_test\", {\"a\": 1})\n(1): \xff\1", 1, 1, "")
           EVENT("kernel", "k", 1000, 1, "\"blocks per SM\": inf, \"x\": -nan,")
           CALL(1010, 2) KERNEL(0, 2, 2)
           "], \"INFO\": [\"a \"quoted\" word\"]}");
    assert_string_equal(jobs(), "stream7@0 k1000 k2000\n");
    assert_int_equal(left_out("not valid JSON"), 1);
}

TEST(a_broken_profile_is_refused_with_its_line)
{
    refuse(PROFILE(KERNEL(1, 1, 1) EVENT("kernel", "a\"b", 2, 1, "")), "in:7: not valid JSON near");
    refuse(PROFILE(KERNEL(1, null, 1)), "in:2: \"dur\" is \"null\", which is not a number");
    refuse(PROFILE(KERNEL(1.69924e+15, 1, 1)), "rounded away");
    refuse(PROFILE(KERNEL(1700000000000000, 1, 1) KERNEL(1700000000000000, 2, 2)
                   KERNEL(1700000000000000, 3, 3)), "rounded away: 2 of 3");
    refuse("{\"traceEvents\": [\n" KERNEL(1, 1, 1), "in:6: the file is cut short");
    refuse("[{\"ph\":\"X\",\"cat\":\"cpu_op\",\"name\":\"\"a\"}, {\"ph\":\"X\",\"cat\":\"kernel\"},\n"
           KERNEL(1, 1, 1) "]", "in:1: not valid JSON");
    refuse(PROFILE(KERNEL(1, 1, 1)) PROFILE(KERNEL(2, 1, 1)), "in:8: more follows the end");
    refuse(PROFILE(CALL(1, 1) EVENT("cpu_op", "aten::add", 1, 1, "")), "has no GPU work");
    refuse("{\"rocprofiler-sdk-tool\": [", "--output-format csv");
    refuse("{\"type\":\"header\",\"format\":\"gpuarb-trace\"}\n{}", "a gpuarb trace already");
    refuse("{\"name\": 1}", "neither");
}

TEST(disb_periodic_tasks_are_staggered_and_skip_what_is_overdue)
{
    set_cost("", 2 * MSEC);
    set_cost("a_rt", 3 * MSEC);
    import(WORKLOAD(1.5, TASK("a_rt", "\"periodic\", \"frequency\": 100") ","
                         TASK("b_rt", "\"periodic\", \"frequency\": 1e2, \"priority\": 0") ","
                         TASK("c_be", "\"continuous\"")));
    assert_string_equal(jobs(), "a_rt@0 k3000000\nb_rt@3000000 k2000000\nc_be@0 k2000000\n");
    assert_int_equal(trace.series[1].count, 150);
    assert_int_equal(trace.series[1].every_ns, 10 * MSEC);
    assert_int_equal(trace.queues[0].contract.priority, 50);
    assert_int_equal(trace.queues[0].contract.deadline_ns, 10 * MSEC);
    assert_true(trace.queues[0].contract.skip_late);
    assert_int_equal(trace.queues[2].contract.priority, 0);
    assert_true(trace.series[2].closed_loop);
    assert_int_equal(trace.series[2].until_ns, 1500 * MSEC);
}

TEST(disb_traced_and_poisson_arrivals_end_with_the_workload)
{
    set_cost("", MSEC);
    import("// one task\n{\"time\": 1, \"tasks\": [{\"strategy\": {\"type\": \"trace\", \"trace\": "
           "[40, 1200, 25, 25]}, \"client\": {\"model_name\": \"vgg\"}}]}");
    assert_string_equal(jobs(), "vgg@25000000 k1000000\nvgg@25000000 k1000000\n"
                                "vgg@40000000 k1000000\n");
    assert_int_equal(trace.series[0].terms.deadline_ns, 15 * MSEC);
    assert_int_equal(left_out("after the workload's end"), 1);

    set_cost("", MSEC);
    import(WORKLOAD(100, TASK("p", "\"poisson\", \"frequency\": 50")));
    assert_in_range(trace.job_count, 4700, 5300);
}

TEST(disb_dependants_follow_job_by_job)
{
    set_cost("", MSEC);
    import(WORKLOAD(1, TASK("fuse", "\"dependent\", \"prev_task_ids\": [\"eye\", \"ear\"]") ","
                       TASK("eye", "\"periodic\", \"frequency\": 3") ","
                       TASK("ear", "\"trace\", \"trace\": [7, 9]")));
    assert_int_equal(trace.queues[0].job_count, 2);
    assert_false(trace.queues[1].contract.skip_late);
    for (size_t i = 0; i < 2; i++) {
        const struct trace_series *job = &trace.series[trace.series_count - 2 + i];

        assert_int_equal(trace_find_series(&trace, job->after[0])->release_ns, i * (SEC / 3));
        assert_int_equal(trace_find_series(&trace, job->after[1])->release_ns, (7 + 2 * i) * MSEC);
    }
}

TEST(a_broken_workload_is_refused_by_its_task)
{
    static const char *const cases[][2] = {
        { WORKLOAD(1, TASK("a", "\"bursty\"")), "in:2: task \"a\": its load's \"type\" is \"bursty\"" },
        { WORKLOAD(1, TASK("a", "\"periodic\"")), "no \"frequency\"" },
        { WORKLOAD(1, TASK("a", "\"trace\", \"trace\": [-1]")), "from 0 up" },
        { WORKLOAD(1, TASK("a", "\"dependent\", \"prev_task_ids\": [\"b\"]")), "no such task" },
        { WORKLOAD(1, TASK("a", "\"dependent\", \"prev_task_ids\": [\"a\"]")), "circle" },
        { WORKLOAD(0, TASK("a", "\"continuous\"")), "needs \"time\"" },
        { WORKLOAD(1e6, TASK("a", "\"poisson\", \"frequency\": 1e9")), "--for" },
        { WORKLOAD(1, TASK("a", "\"periodic\", \"frequency\": 0")), "no GPU work" },
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        set_cost("", MSEC);
        refuse(cases[i][0], cases[i][1]);
    }
    refuse(WORKLOAD(1, TASK("a", "\"continuous\"")), "--cost");
    set_cost("b", MSEC);
    refuse(WORKLOAD(1, TASK("a", "\"continuous\"")), "--cost names \"b\"");
}

/* clang-format on */

/* The profile's events straddle the reader's windows, and one event is larger than a window. */
TEST(a_gzipped_profile_is_read_whole_or_not_at_all)
{
    int fd = memfd_create("gzip", MFD_CLOEXEC);
    gzFile file = gzdopen(dup(fd), "wb1");
    size_t size;
    char *bytes;

    gzputs(file, "{\"traceEvents\": [{\"args\": [");
    for (int i = 0; i < 100000; i++)
        gzputs(file, "123456,");
    gzputs(file, "0]}");
    for (int i = 1; i <= 10000; i++)
        gzprintf(file, ",{\"ph\":\"X\",\"cat\":\"kernel\",\"ts\":%d,\"dur\":0.%03d}\n", i, i % 100);
    gzputs(file, "]}");
    gzclose(file);
    size = (size_t)lseek(fd, 0, SEEK_END);
    bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE, fd, 0);

    assert_int_equal(import_bytes(bytes, size), 0);
    assert_int_equal(conversion.totals.kernels, 10000);
    assert_int_equal(conversion.totals.kernel_ns, 100 * 4950);
    assert_int_equal(import_bytes(bytes, size - 3), -EINVAL);
    assert_contains(why.text, "gzip data is cut short");
    bytes[size - 6] ^= 1;
    assert_int_equal(import_bytes(bytes, size), -EINVAL);
    assert_contains(why.text, "gzip data is damaged");
    munmap(bytes, size);
    close(fd);
}

TEST(notices_may_stand_above_json)
{
    import("STAGE: Warm Up\r\n[1/2] done\n" PROFILE(KERNEL(5, 2, 1)));
    assert_string_equal(jobs(), "stream7@0 k2000\n");
    set_cost("", 1000);
    import("Workload A\n" WORKLOAD(1, TASK("a", "\"trace\", \"trace\": [0]")));
    assert_string_equal(jobs(), "a@0 k1000\n");
}

TEST(utf16_is_read_past_the_first_window)
{
    static const char kernels[] = KERNEL(5, 2, 1) KERNEL(9, 2, 1);
    struct draft draft;
    FILE *out = draft_begin(&draft);

    fputs("\xff\xfe", out);
    for (int i = 0; i <= 5001; i++) {
        const char *text = i == 0 ? "[" : i <= 5000 ? kernels : "{}]";

        while (*text)
            fprintf(out, "%c%c", *text++, 0);
    }
    assert_int_equal(draft_import(&draft), 0);
    assert_int_equal(conversion.totals.kernels, 10000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(work_is_released_when_it_was_launched),
        cmocka_unit_test(a_wide_gap_gives_a_job_for_each_profiler_step),
        cmocka_unit_test(copies_take_their_size_from_themselves_their_calls_or_their_time),
        cmocka_unit_test(a_file_from_2021_is_a_bare_array_with_other_names),
        cmocka_unit_test(the_profilers_own_faults_lose_no_kernel),
        cmocka_unit_test(a_broken_profile_is_refused_with_its_line),
        cmocka_unit_test(disb_periodic_tasks_are_staggered_and_skip_what_is_overdue),
        cmocka_unit_test(disb_traced_and_poisson_arrivals_end_with_the_workload),
        cmocka_unit_test(disb_dependants_follow_job_by_job),
        cmocka_unit_test(a_broken_workload_is_refused_by_its_task),
        cmocka_unit_test(a_gzipped_profile_is_read_whole_or_not_at_all),
        cmocka_unit_test(notices_may_stand_above_json),
        cmocka_unit_test(utf16_is_read_past_the_first_window),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
