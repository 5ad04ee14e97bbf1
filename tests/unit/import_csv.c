#include "tests/unit/import.h"

#define V1 "Index,KernelName,gpu-id,queue-id,pid,grd,DispatchNs,BeginNs,EndNs,CompleteNs\n"
#define V3 "Kind,Agent_Id,Queue_Id,Kernel_Name,Start_Timestamp,End_Timestamp\n"
#define NSYS "Start (ns),Duration (ns),GrdX,GrdY,GrdZ,BlkX,BlkY,BlkZ,Bytes (MB),Device,Strm,Name\n"
#define AZURE "TIMESTAMP,ContextTokens,GeneratedTokens\r\n"

TEST(rocprof_v1_is_released_at_dispatch_and_cut_where_it_idled)
{
    import(V1 "0,\"f<int, 2>(\"\"x\"\")\",3,0,9,256,12075319737934279,12075319737980510,"
              "12075319738305467,0\n"
              "1,g,3,0,9,256,12075319738000000,12075319738310000,12075319738310007,0\n"
              "2,g,3,0,9,256,12075319747934279,12075319747940000,12075319747940009,0\n");
    assert_string_equal(conversion.format, "rocprof");
    assert_string_equal(jobs(), "queue0@0 k324957 k7\nqueue0@10000000 k9\n");
    assert_string_equal(trace.series[0].steps[0].name, "f<int, 2>(\"x\")");
    assert_int_equal(trace.series[0].steps[1].gap_ns, 4533);
    assert_int_equal(trace.series[0].receipt.start_ns, 46231);
    assert_string_equal(trace.queues[0].device, "");
}

TEST(rocprof_rows_may_be_out_of_order_and_on_several_devices)
{
    static const char text[] = V3 "KERNEL_DISPATCH,\"Agent 5\",2,c,1500,1530\n"
                                  "KERNEL_DISPATCH,\"Agent 4\",1,b,1200,1220\n"
                                  "KERNEL_DISPATCH,\"Agent 4\",1,a,1000,1010\n";

    import(text);
    assert_string_equal(jobs(), "gpu4-queue1@0 k10 k20\ngpu5-queue2@500 k30\n");
    assert_string_equal(trace.queues[1].device, "1");

    settings = (struct import_settings){ .has_device = true, .device = 5, .name = "solver" };
    import(text);
    assert_string_equal(jobs(), "solver-queue2@0 k30\n");
    assert_int_equal(left_out("other devices"), 2);
}

TEST(a_kernel_with_a_row_for_each_counter_is_one_kernel)
{
    import("Agent_Id,Queue_Id,Kernel_Name,Counter_Name,Start_Timestamp,End_Timestamp\n"
           "1,1,a,WAVES,100,150\n1,1,a,CYCLES,100,150\n1,1,a,WAVES,200,260\n");
    assert_string_equal(jobs(), "queue1@0 k50 k60\n");
}

TEST(nsight_has_copies_and_fills_between_its_notices)
{
    import("\nNOTICE: Existing SQLite export found: x.sqlite\n  \"It is assumed, that\n\n"
           "Processing [x.sqlite] with [cuda_gpu_trace.py]...\n" NSYS
           "100,800,,,,,,,0.000,NVIDIA H100 (0),7,[CUDA memset]\n"
           "1000,9000,None,None,None,None,None,None,4.194,NVIDIA H100 (0),7,[CUDA memcpy HtoD]\n"
           "11000,400000,1024,1,1,256,2,1,,NVIDIA H100 (0),7,\"gemm(int, int)\"\n"
           "\nProcessing [x.sqlite] with [cuda_api_sum.py]...\nTime (%),Name\n9.5,cudaMalloc\n");
    assert_string_equal(conversion.format, "nsys");
    assert_string_equal(jobs(), "stream7@0 f1 u4194000 k400000\n");
    assert_int_equal(trace.series[0].steps[2].block_ns, 200000);
    assert_string_equal(trace.devices[0].name, "NVIDIA H100");
    assert_int_equal(left_out("outside the table"), 6);

    import("Start (\u03bcs),Duration (ms),Bytes (MiB),Strm,Name\n1.5,0.25,2,7,[CUDA memset]\n"
           "2000,1.000001,,7,k\n");
    assert_string_equal(jobs(), "stream7@0 f2097152\nstream7@1998500 k1000001\n");

    import("Its output:\n{\"loss\": 1}\n" NSYS
           "100,800,NA,NA,NA,NaN,NaN,NaN,1,G (0),7,[CUDA memset]\n");
    assert_string_equal(jobs(), "stream7@0 f1000000\n");
}

TEST(files_as_people_save_them_give_the_same_trace)
{
    static const char *const forms[] = {
        "Queue_Id,Kernel_Name,Start_Timestamp,End_Timestamp\n1,a,1000000,2000000\n1,b,2000010,"
        "2000020\n",
        "\xef\xbb\xbfQUEUE_ID,kernel name,start_timestamp,End Timestamp\r\n\r\n1,a,1e6,2E+06\r\n"
        ",,,\r\n1,b,2000010,2000020",
        "sep=;\rA title;;;\rEnd_Timestamp;Kernel_Name;Start_Timestamp;Queue_Id;\r"
        "2.000.000;a;1000000,0;1;\r2000020;\"b\";2 000 010;1;\r",
        "Queue_Id\tKernel_Name\tStart_Timestamp\tEnd_Timestamp\tNote\n1.0\ta\t1000000.0\t2000000\t"
        "\"two\nlines\"\n# checked\n1\tb\t\"2,000,010\"\t2000020\t\n",
        "Queue_Id, Kernel_Name, Start_Timestamp, End_Timestamp\n1, \"a\" , 1000000, 2000000\n"
        "Kernel_Name,Queue_Id,Start_Timestamp,End_Timestamp\nb,1,2000010,2000020\n",
        "Queue_Id,Kernel_Name,Start_Timestamp,End_Timestamp\n1,a,1000000,2000000\n"
        "1,b,2000010,2000020\nTotal,,3000010,4000020\n",
    };
    char *clean, wide[512] = "\xff\xfe";

    import(forms[0]);
    assert_string_equal(jobs(), "queue1@0 k1000000 k10\n");
    clean = strdup(written);
    for (size_t i = 1; i < ARRAY_SIZE(forms); i++) {
        import(forms[i]);
        assert_string_equal(written, clean);
    }
    for (size_t i = 0; forms[0][i]; i++)
        wide[2 + 2 * i] = forms[0][i];
    assert_int_equal(import_bytes(wide, 2 + 2 * strlen(forms[0])), 0);
    assert_string_equal(written, clean);
    free(clean);
}

TEST(a_doubtful_row_is_refused_with_its_line)
{
    refuse(V3 "K,1,1,a,100,200\n\nK,1,1,a,300,soon\n", "in:4: End_Timestamp is \"soon\"");
    refuse(V3 "K,1,#DIV/0!,a,100,200\n", "in:2: Queue_Id is");
    refuse(V3 "K,1,1,a,300,200\n", "in:2: it ends before it starts");
    refuse(V3 "K,1,1,a,0,8819330200067564\n", "one of its timestamps is wrong");
    refuse(V3 "K,1,1,f(int, int),100,200\n", "in:2: the row has 7 cells and the header 6");
    refuse(V3 "K,1,1,a,100,200\nK,1,1,a,3",
           "in:3: the row has 5 cells and the header 6: the file may");
    refuse(V3 "K,1,1,\"a,100,200\n", "in:2: a quote is never closed");
    refuse(V3 "K,1,1,a,1,2\n" NSYS, "in:3: another format");
    refuse("Queue_Id;Kernel_Name;BeginNs;EndNs\r1;a;1.234;5000\r",
           "in: BeginNs is \"1.234\", which could");
    refuse("Kernel_Name,BeginNs,EndNs,EndNs\n", "in:1: there are two columns like \"EndNs\"");
    refuse("Start (ticks),Duration (ns),Strm,Name\n", "the unit of column \"Start (ticks)\"");
    refuse(V3 "K,1,1,a,1,2\nK,1,1,a,9999999999999998,9999999999999999\n", "104 days");
}

TEST(lost_timestamps_and_absent_work_are_refused_by_name)
{
    refuse(V3 "K,1,1,a,8.1097E+14,8.1098E+14\n", "in:2: its timestamps were rounded away");
    refuse(V3 "K,1,1,a,810970000000000,810970000000000\n", "rounded away");
    refuse(NSYS "5000000,7,1,1,1,1,1,1,,G (0),7,a\n5000000,8,1,1,1,1,1,1,,G (0),7,a\n"
                "5000000,9,1,1,1,1,1,1,,G (0),7,a\n",
           "rounded away");
    refuse("Index,KernelName,gpu-id,queue-id\n0,a,0,0\n", "--timestamp on");
    refuse(V3, "has no GPU work");
    refuse("Start (ns),Duration (ns),Name,Result\n1,2,cudaMalloc,0\n", "no known format");
    refuse("Processing [a.sqlite]...\nSKIPPED: a.sqlite does not contain GPU trace data.\n",
           "has no GPU work");
    refuse(" \n", "is empty");
    refuse("SQLite format 3", "nsys stats");
}

TEST(a_row_that_was_never_timed_is_left_out)
{
    import(V3 "K,1,1,a,8819330200067564,8819330200067569\nK,1,2,b,0,0\n");
    assert_string_equal(jobs(), "queue1@0 k5\n");
    assert_int_equal(left_out("never timed"), 1);
    refuse(V3 "K,1,1,a,0,0\n", "never taken");
}

TEST(timestamps_cut_to_15_digits_get_a_note)
{
#define TWO_ROWS                                                                                   \
    V3 "K,1,1,a,8819330200067560,8819330200116300\nK,1,1,a,8819330200118670,8819330200219570\n"
    import(TWO_ROWS "K,1,1,a,8819330200220000,8819330200230001\n");
    assert_int_equal(conversion.note_count, 0);
    import(TWO_ROWS "K,1,1,a,8819330200220000,8819330200230000\n");
    assert_contains(conversion.notes[0].text, "only 15 digits");
}

TEST(azure_arrivals_take_their_cost_from_the_user)
{
    static const char text[] = AZURE "2023-11-16 23:59:59.9799600,4808,10\r\n"
                                     "2023-11-17 00:00:02,1,1\r\n2023-11-17 00:00:00.0319601,3,8";

    refuse(text, "--cost");
    set_cost("", 5 * MSEC);
    import(text);
    assert_string_equal(
        jobs(), "requests@0 k5000000\nrequests@52000100 k5000000\nrequests@2020040000 k5000000\n");

    set_cost("", MSEC);
    settings.length_ns = SEC;
    import(text);
    assert_int_equal(trace.job_count, 2);
    assert_int_equal(left_out("--for"), 1);
    refuse(AZURE "17:04.0,4808,10\r\n", "in:2: TIMESTAMP is \"17:04.0\"");
}

TEST(a_long_burst_is_cut_into_jobs_that_a_daemon_takes)
{
    struct draft draft;

    fputs(V3, draft_begin(&draft));
    for (int i = 0; i < STEPS_MAX + 10; i++)
        fprintf(draft.out, "K,1,1,%0300d,%d,%d\n", i % 7, 10 * i, 10 * i + 9);
    for (long i = 0; i < 20; i++)
        fprintf(draft.out, "K,1,2,k,%ld,%ld\n", i * SEC / 5, (i + 1) * SEC / 5);
    fprintf(draft.out, "K,1,3,k,0,%ld\n", 30 * SEC);
    assert_int_equal(draft_import(&draft), 0);
    assert_int_equal(conversion.totals.kernel_ns, 9 * (STEPS_MAX + 10) + 34 * SEC);
    assert_int_equal(trace.series[0].step_count, STEPS_MAX);
    assert_int_equal(trace.series[1].step_count, 10);
    assert_int_equal(trace.queues[1].job_count, 10);
    assert_int_equal(trace.queues[2].contract.timeout_ns, 120 * SEC);
}

TEST(too_many_streams_share_queues_and_lose_no_kernel)
{
    struct draft draft;

    fputs(V3, draft_begin(&draft));
    for (int i = 0; i < 1000; i++)
        fprintf(draft.out, "K,%d,%d,k,%d,%d\n", i == 999, i, 10 * i, 10 * i + 3);
    assert_int_equal(draft_import(&draft), 0);
    assert_true(trace.queue_count <= IMPORT_QUEUES_MAX);
    assert_int_equal(conversion.totals.kernel_ns, 3000);
    assert_int_equal(trace.queues[trace.queue_count - 1].job_count, 1);
}

#define BRIEF(unit) "Start (ns),Duration (" unit "),Strm,Name\n"

TEST(a_column_has_one_number_format)
{
    import(BRIEF("ns") "5,7.250,7,a\n90000000,2.000.001,7,a\n99000000,31.000,7,a\n");
    assert_int_equal(conversion.totals.kernel_ns, 7250 + 2000001 + 31000);
    import(BRIEF("us") "5,\"7,250\",7,a\n90000000,2.5,7,a\n");
    assert_int_equal(conversion.totals.kernel_ns, 7250000 + 2500);
    import("Start (ns);Duration (us);Strm;Name\n5;7.250;7;a\n90000000;2.5;7;a\n");
    assert_int_equal(conversion.totals.kernel_ns, 7250 + 2500);

    refuse(BRIEF("ns") "5,7.250,7,a\n90000,800,7,a\n", "Duration (ns) is \"7.250\", which could");
    refuse(BRIEF("us") "5,7.250,7,a\n90000000,2.000.001,7,a\n",
           "in:3: Duration (us) is \"2.000.001\", in another number format than \"7.250\"");
}

TEST(times_that_are_too_coarse_for_their_kernels_are_refused)
{
    refuse(BRIEF("sec") "5,0.0003,7,a\n9000000,0.0001,7,a\n", "is rounded to 100 us");
    import(BRIEF("sec") "5,0.0613,7,a\n");
    assert_contains(conversion.notes[0].text, "rounded to 100 us");
    import(BRIEF("ms") "5,0.0021,7,a\n");
    assert_int_equal(conversion.note_count, 0);
}

TEST(impossible_times_are_counted_and_corrected)
{
    import(V3 "K,1,1,a,100,150\nK,1,1,a,300,200\nK,1,1,a,400,470\nK,1,1,a,,\n");
    assert_string_equal(jobs(), "queue1@0 k50 k70\n");
    assert_int_equal(left_out("impossible times"), 1);
    assert_int_equal(left_out("never timed"), 1);
    assert_contains(conversion.notes[0].text, "in:3: it ends before it starts");

    import(V3 "K,1,1,a,1000,900000000000\nK,1,1,a,21000,44000\nK,1,1,a,41000,42000\n");
    assert_string_equal(jobs(), "queue1@0 k20000 k23000 k1000\n");
    assert_int_equal(left_out("past the next start"), 1);
    assert_int_equal(trace.queues[0].contract.timeout_ns, 0);
}

TEST(a_device_clock_that_is_ahead_is_no_wait)
{
    import(V1 "0,a,0,0,9,256,1000000,31000400,31000500,1009000\n"
              "1,a,0,0,9,256,3000000,33000400,33000500,3009000\n");
    assert_string_equal(jobs(), "queue0@0 k100\nqueue0@2000000 k100\n");
    assert_contains(conversion.notes[0].text, "differ by about 30.0 ms");

    import(V1 "0,a,0,0,9,256,1000000,3001000000,3001000100,3001009000\n");
    assert_int_equal(trace.series[0].receipt.start_ns, 3 * SEC);
}

TEST(nsight_is_read_in_aligned_columns_and_beside_other_reports)
{
    import(" ** CUDA GPU Trace (cuda_gpu_trace):\n\n"
           " Start (ns)  Duration (ns)  GrdX  Bytes (MB)   Device   Strm       Name\n"
           " ----------  -------------  ----  ----------  --------  ----  --------------\n"
           "  1,200,000          4,500    16              Card (0)     7  f(int,  float)\n"
           "  1,210,000            800             2.500  Card (0)     7  [CUDA memset]\n\n"
           " ** CUDA API Summary (cuda_api_sum):\n\n Time (%)  Name\n --------  ----\n"
           "     99.0  cudaFree\n");
    assert_string_equal(jobs(), "stream7@0 k4500 f2500000\n");
    assert_string_equal(trace.series[0].steps[0].name, "f(int,  float)");

    import(BRIEF("ns") "5,70,7,a\n\nTime (%),Total Time (ns),Calls,Name\n99,70,1,a\n");
    assert_string_equal(jobs(), "stream7@0 k70\n");
}

TEST(a_format_that_is_not_read_is_named)
{
    refuse("Time (%),Total Time (ns),Name\n99,70,a\n", "--report cuda_gpu_trace");
    refuse("==9== Profiling result:\n\"Start\",\"Duration\"\n", "nvprof");
    refuse("[{\"Start (ns)\":5,\"Name\":\"a\"}]", "Nsight Systems' JSON");
    refuse("{\"traceEvents\":[{\"args\":{\"BeginNs\":\"5\"}}]}", "results.csv");
    refuse("{\"traceEvents\":[{\"args\":{\"name\":\"/device:GPU:1\"}}]}", "XLA");
    refuse("{\"a\":1}\n{\"a\":2}\n", "JSON with neither");
}

TEST(burstgpt_counts_seconds_and_mooncake_milliseconds)
{
    set_cost("", 7);
    import("Timestamp,Model,Request tokens\n40,a,1\n40,a,1\n40,a,1\n42,b,1\n");
    assert_string_equal(jobs(),
                        "requests@0 k7\nrequests@0 k7\nrequests@0 k7\nrequests@2000000000 k7\n");
    set_cost("", 7);
    import("{\"timestamp\":5,\"input_length\":1}\r\n\n{\"input_length\":1,\"timestamp\":30}");
    assert_string_equal(jobs(), "requests@0 k7\nrequests@25000000 k7\n");
    refuse("{\"timestamp\":5,\"input_length\":1}\n{\"times", "in:2: the file is cut short");
}

TEST(an_escaped_surrogate_pair_is_one_character)
{
    import("[{\"ph\":\"X\",\"cat\":\"kernel\",\"ts\":1,\"dur\":1,"
           "\"name\":\"\\ud83d\\ude80\\u00e9\\u20ac\\ud83d!\"}]");
    assert_string_equal(trace.series[0].steps[0].name, "\U0001F680\u00e9\u20ac?!");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rocprof_v1_is_released_at_dispatch_and_cut_where_it_idled),
        cmocka_unit_test(rocprof_rows_may_be_out_of_order_and_on_several_devices),
        cmocka_unit_test(a_kernel_with_a_row_for_each_counter_is_one_kernel),
        cmocka_unit_test(nsight_has_copies_and_fills_between_its_notices),
        cmocka_unit_test(files_as_people_save_them_give_the_same_trace),
        cmocka_unit_test(a_doubtful_row_is_refused_with_its_line),
        cmocka_unit_test(lost_timestamps_and_absent_work_are_refused_by_name),
        cmocka_unit_test(a_row_that_was_never_timed_is_left_out),
        cmocka_unit_test(timestamps_cut_to_15_digits_get_a_note),
        cmocka_unit_test(azure_arrivals_take_their_cost_from_the_user),
        cmocka_unit_test(a_long_burst_is_cut_into_jobs_that_a_daemon_takes),
        cmocka_unit_test(too_many_streams_share_queues_and_lose_no_kernel),
        cmocka_unit_test(a_column_has_one_number_format),
        cmocka_unit_test(times_that_are_too_coarse_for_their_kernels_are_refused),
        cmocka_unit_test(impossible_times_are_counted_and_corrected),
        cmocka_unit_test(a_device_clock_that_is_ahead_is_no_wait),
        cmocka_unit_test(nsight_is_read_in_aligned_columns_and_beside_other_reports),
        cmocka_unit_test(a_format_that_is_not_read_is_named),
        cmocka_unit_test(burstgpt_counts_seconds_and_mooncake_milliseconds),
        cmocka_unit_test(an_escaped_surrogate_pair_is_one_character),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
