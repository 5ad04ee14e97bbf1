/* The output of status, top and metrics, for the mock machine of tests/watch/fixture.h. */
#include <stdlib.h>

#include "base/clock.h"
#include "client/ctl/metrics/families.h"
#include "client/ctl/status.h"
#include "client/ctl/top/frame.h"
#include "tests/test.h"
#include "tests/watch/fixture.h"

#define CONTAINER 4026532999

static char shown[1 << 16];
static struct reason why;

/* Runs a statement that prints to `out`, and stores the output in `shown`, with single spaces. */
#define SHOW(statement)                                                                            \
    do {                                                                                           \
        FILE *out = fmemopen(shown, sizeof(shown), "w");                                           \
        statement;                                                                                 \
        assert_int_equal(fclose(out), 0);                                                          \
        squeeze(shown);                                                                            \
    } while (0)

static void squeeze(char *text)
{
    for (const char *from = text; (*text = *from); from++)
        text += from[0] != ' ' || from[1] != ' ';
}

/* Returns the process list as text such as "100 worker 5; 300 unmanaged 7", with memory in MiB. */
static const char *listing(void)
{
    static char text[256];
    const struct gpu_processes *processes = fixture_list_processes();
    FILE *out = fmemopen(text, sizeof(text), "w");

    text[0] = '\0';
    for (size_t i = 0; i < processes->count; i++)
        fprintf(out, "%s%u %s %jd", i ? "; " : "", processes->list[i].pid,
                process_role_names[processes->list[i].role],
                (intmax_t)processes->list[i].memory_bytes >> 20);
    fclose(out);
    return text;
}

static void populate(void)
{
    fixture_nvml_lists(LIST_COMPUTE, 300, 3 * MIB);
    fixture_nvml_lists(LIST_COMPUTE, WORKER_PID, MIB);
    fixture_nvml_lists(LIST_COMPUTE, 500, 5 * MIB);
    fixture_nvml_lists(LIST_GRAPHICS, 300, 3 * MIB);
    fixture_nvml_lists(LIST_GRAPHICS, 400, 4 * MIB);
    fixture_nvml_lists(LIST_MPS, CLIENT_PID, 2 * MIB);
    fixture_process(300, OWN_UID, "stray\033[2J\"\xff");
    fixture_process(400, OWN_UID + 1, "Xorg");
    fixture_process(500, 0, "nvidia-cuda-mps");
}

/* This test must run first, because NVML is started only once. */
TEST(a_driver_that_will_not_answer_is_named)
{
    fixture.nvml->init_result = 9;
    assert_string_equal(listing(), "");
    SHOW(status_print_text(&fixture.snapshot, out, &why));
    assert_contains(shown, "GPU processes could not be listed: NVML does not start: Some Error");

    fixture.nvml->init_result = NVML_SUCCESS;
    fixture.nvml->uuid = "GPU-9999";
    assert_contains(fixture_list_processes()->error.text,
                    "NVML does not offer GPU-1234: Not Found");

    fixture.nvml->uuid = "MIG-1234";
    fixture.nvml->lists[LIST_GRAPHICS].result = NVML_ERROR_NOT_SUPPORTED;
    assert_string_equal(fixture_list_processes()->error.text, "");
    fixture.nvml->lists[LIST_COMPUTE].result = NVML_ERROR_NOT_SUPPORTED;
    assert_contains(fixture_list_processes()->error.text, "NVML lists no processes");
}

TEST(nvml_processes_are_listed_once_with_role_and_memory)
{
    populate();
    assert_string_equal(listing(), "100 worker 1; 200 client 2; 300 unmanaged 3; 400 unmanaged 4; "
                                   "500 mps-server 5");
    SHOW(status_print_text(&fixture.snapshot, out, &why));
    assert_contains(shown, "\npython 200 0 2.00 MiB client lab\n");
    assert_contains(shown, "\nstray?[2J\"? 300 0 3.00 MiB unmanaged -\n");
    assert_contains(shown, "Start them with `gpuarbctl run`");
    SHOW(status_print_json(&fixture.snapshot, out));
    assert_contains(shown, "\"name\": \"Xorg\",\n \"role\": \"unmanaged\"");
}

TEST(a_hosted_client_that_also_opens_the_gpu_is_unmanaged)
{
    fixture.status.n_queues = 1;
    fixture_nvml_lists(LIST_COMPUTE, CLIENT_PID, MEMORY_UNKNOWN);
    assert_string_equal(listing(), "200 unmanaged -1");
}

TEST(a_long_list_is_whole)
{
    for (uint32_t pid = 1000; pid < 1300; pid++)
        fixture_nvml_lists(LIST_COMPUTE, pid, MIB);
    assert_int_equal(fixture_list_processes()->count, 300);
}

TEST(other_users_processes_show_only_as_a_sum)
{
    populate();
    fixture.status.sees_all = false;
    assert_string_equal(listing(), "100 worker 1; 200 client 2; 300 unmanaged 3; 0 others 9");
    SHOW(status_print_json(&fixture.snapshot, out));
    assert_null(strstr(shown, "Xorg"));
}

TEST(pids_of_another_namespace_are_not_called_unmanaged)
{
    fixture_pid_namespace(fixture.status.pid_namespace = CONTAINER);
    fixture_process(9000, OWN_UID, "a namesake");
    fixture_nvml_lists(LIST_COMPUTE, 9000, MIB);
    assert_string_equal(listing(), "9000 unknown 1");
    assert_string_equal(fixture_list_processes()->list[0].name, "");

    fixture_nvml_lists(LIST_COMPUTE, WORKER_PID, MIB);
    assert_string_equal(listing(), "100 worker 1; 9000 unmanaged 1");
}

TEST(kfd_processes_are_listed_for_the_right_gpu)
{
    fixture.device.backend = "hip";
    fixture.device.uuid = "GPU-00000000000000ff";
    assert_contains(fixture_list_processes()->error.text, "has no node for GPU-00000000000000ff");

    fixture_file("cpu_cores_count 8\nsimd_count 0\n", "kfd/topology/nodes/0/properties");
    fixture_file("simd_count 4\nlocation_id 768\ndomain 1\n", "kfd/topology/nodes/1/properties");
    fixture_file("11\n", "kfd/topology/nodes/1/gpu_id");
    fixture_file("simd_count 4\nunique_id 255\n", "kfd/topology/nodes/2/properties");
    fixture_file("22\n", "kfd/topology/nodes/2/gpu_id");
    fixture_file("1048576\n", "kfd/proc/%d/vram_22", CLIENT_PID);
    fixture_file("0\n", "kfd/proc/%d/vram_11", CLIENT_PID);
    fixture_file("2097152\n", "kfd/proc/300/vram_22");
    fixture_file("3145728\n", "kfd/proc/300/vram_11");
    assert_string_equal(listing(), "200 client 1; 300 unmanaged 2");
    fixture.device.uuid = "GPU-0001:03:00";
    assert_string_equal(listing(), "300 unmanaged 3");
}

static void count_launches(void)
{
    static Gpuarb__Count graph = GPUARB__COUNT__INIT, odd = GPUARB__COUNT__INIT;
    static Gpuarb__Count *launches[] = { &graph }, *unpaced[] = { &odd, &odd };

    graph.name = "graph";
    graph.count = 42;
    odd.name = "cuLaunch\"Odd";
    odd.count = 3;
    fixture.gate.launches = launches;
    fixture.gate.n_launches = 1;
    fixture.gate.unpaced = unpaced;
    fixture.gate.n_unpaced = 2;
}

TEST(status_shows_runners_launches_and_unpaced_calls)
{
    SHOW(status_print_text(&fixture.snapshot, out, &why));
    assert_contains(shown, "\nhosted 1 python[200] worker 7 ");
    assert_contains(shown, "\ngated 2 python[200] gate ");
    assert_null(strstr(shown, "WARNING"));

    count_launches();
    fixture.gate.warning = "two GPUs\a";
    SHOW(status_print_text(&fixture.snapshot, out, &why));
    assert_contains(shown, "GRAPH COPY UNPACED\ngated 0 0 0 42 0 6\n");
    assert_contains(shown, "\ngated two GPUs?\n");
    assert_contains(shown, "may wait for them: cuLaunch\"Odd (3 calls), cuLaunch");
    SHOW(status_print_json(&fixture.snapshot, out));
    assert_contains(shown, "\"runner\": \"gate\"");
    assert_contains(shown, "\"graph\": 42");
    assert_contains(shown, "\"entry_point\": \"cuLaunch\\\"Odd\",\n \"calls\": 3");
}

TEST(status_shows_each_time_slice_and_its_reason)
{
    fixture.hosted.status.time_slice_reason = "it is alone\033[2J";
    fixture.gated.status.time_slice_ns = 128 * USEC;
    fixture.gated.status.preemptible = true;
    fixture.gated.status.time_slice_reason = "it is outranked";
    SHOW(status_print_text(&fixture.snapshot, out, &why));
    assert_contains(shown, "\nQUEUE TIME SLICE YIELDS BY REASON\n"
                           "hosted default pacing it is alone?[2J\n"
                           "gated 128 us preemption it is outranked\n");
    assert_null(strstr(shown, "On device"));
    SHOW(status_print_json(&fixture.snapshot, out));
    assert_contains(shown, "\"time_slice_ns\": null,\n \"preemptible\": false,");
    assert_contains(shown, "\"time_slice_ns\": 128000,\n \"preemptible\": true,\n"
                           " \"time_slice_reason\": \"it is outranked\"");
}

TEST(a_gpu_without_preemption_gets_one_line_and_the_cpu_none)
{
    fixture.device.no_preemption = "it is off\a";
    fixture.hosted.status.time_slice_reason = fixture.device.no_preemption;
    SHOW(status_print_text(&fixture.snapshot, out, &why));
    assert_contains(shown,
                    "\n\nOn device 0, launches are paced instead of preempted: it is off?.\n\n");
    assert_null(strstr(shown, "TIME SLICE"));

    fixture.status.policy = "off";
    SHOW(status_print_text(&fixture.snapshot, out, &why));
    assert_contains(shown, "launches are not preempted: it is off");

    fixture.device.backend = "cpu";
    SHOW(status_print_text(&fixture.snapshot, out, &why));
    assert_null(strstr(shown, "it is off"));
    SHOW(status_print_json(&fixture.snapshot, out));
    assert_contains(shown, "\"no_preemption\": \"it is off");
}

TEST(nothing_is_said_of_time_slices_for_an_older_daemon)
{
    SHOW(status_print_text(&fixture.snapshot, out, &why));
    assert_null(strstr(shown, "TIME SLICE"));
    assert_null(strstr(shown, "preempt"));
    SHOW(status_print_json(&fixture.snapshot, out));
    assert_contains(shown, "\"no_preemption\": null");
    assert_contains(shown, "\"preemptible\": null,\n \"time_slice_reason\": null");
}

TEST(a_long_launch_is_not_noted_for_a_preemptible_queue)
{
    fixture.status.max_blocking_ns = fixture.hosted.asked.budget_ns = MSEC;
    fixture.gated.status.longest_launch_ns = 80 * MSEC;
    SHOW(status_print_text(&fixture.snapshot, out, &why));
    assert_contains(shown, "over max_blocking");
    fixture.gated.status.preemptible = true;
    SHOW(status_print_text(&fixture.snapshot, out, &why));
    assert_null(strstr(shown, "over max_blocking"));
    SHOW(status_print_json(&fixture.snapshot, out));
    assert_null(strstr(shown, "over max_blocking"));
}

TEST(metrics_count_each_process_once_and_escape_its_name)
{
    populate();
    count_launches();
    fixture.worker.reserved_bytes = 10;
    fixture.hosted.asked.runner = GPUARB__RUNNER__RUNNER_LEASE;
    fixture_list_processes();
    SHOW(metrics_print(&fixture.snapshot, out, false));
    assert_contains(shown, "\ngpuarb_tenant_memory_bytes{tenant=\"lab\",device=\"0\"} 2097162\n");
    assert_contains(shown, "queue=\"gated\",id=\"2\"} 2097152\n");
    assert_contains(shown, "queue=\"gated\",id=\"2\",kind=\"graph\"} 42\n");
    assert_contains(shown, "name=\"stray?[2J\\\"?\",role=\"unmanaged\"} 3145728\n");
}

TEST(a_frame_is_the_difference_of_two_statuses)
{
    static uint64_t ended[] = { 0, 90, 6, 4 }, waits[] = { 94, 2, 0 }, early[] = { 0, 10 };
    Gpuarb__Status earlier = fixture.status;
    Gpuarb__QueueStatus before = fixture.gated.status, *queues[] = { &before };
    Gpuarb__Totals totals = GPUARB__TOTALS__INIT, *now = &fixture.gated.totals;
    struct frame frame;

    earlier.uptime_ns = SEC;
    earlier.queues = queues;
    earlier.n_queues = 1;
    before.totals = &totals;
    totals.used_ns = 100 * MSEC;
    totals.ended = early;
    totals.waits = early + 1;
    totals.n_ended = 2;
    totals.n_waits = 1;

    fixture.status.uptime_ns = 3 * SEC;
    fixture.gated.status.held_ns = SEC;
    fixture.gated.status.held_by = "hosted";
    now->used_ns = 600 * MSEC;
    now->wait_ns = 86 * MSEC;
    now->run_ns = 172 * MSEC;
    now->ended = ended;
    now->waits = waits;
    now->n_ended = ARRAY_SIZE(ended);
    now->n_waits = ARRAY_SIZE(waits);

    assert_int_equal(frame_make(&frame, &earlier, &fixture.snapshot, &why), 0);
    frame_sort(&frame, SORT_GPU);
    SHOW(frame_print_text(&frame, out, &why));
    assert_contains(shown, "CLIENT\ngated 0 25.0% 45.0 10 1.00 ms <1.00 s 2.00 ms 50% hosted ");
    frame_sort(&frame, SORT_MEMORY);
    assert_string_equal(frame.queues[0].queue->asked->name, "hosted");
    frame_free(&frame);

    earlier.pid++; /* a restart */
    assert_int_equal(frame_make(&frame, &earlier, &fixture.snapshot, &why), 0);
    assert_int_equal(frame.span_ns, 3 * SEC);
    assert_int_equal(frame.queues[1].activity.jobs, 100);
    frame_free(&frame);
}

TEST(a_device_is_never_more_than_full)
{
    struct frame frame;

    fixture.status.uptime_ns = SEC;
    fixture.tenant_totals.used_ns = 1400 * MSEC;
    assert_int_equal(frame_make(&frame, NULL, &fixture.snapshot, &why), 0);
    SHOW(frame_print_text(&frame, out, &why));
    assert_contains(shown, "|] 100% ");
    frame_free(&frame);
}

TEST(top_keeps_both_ends_of_a_long_name)
{
    struct frame frame;

    fixture.gated.status.asked->name = "pedestrian-detector-of-the-front-left-camera-stream7";
    assert_int_equal(frame_make(&frame, NULL, &fixture.snapshot, &why), 0);
    SHOW(frame_print_text(&frame, out, &why));
    assert_contains(shown, "\npedestrian-de~amera-stream7 0 ");
    frame_free(&frame);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(a_driver_that_will_not_answer_is_named),
        FIXTURE_TEST(nvml_processes_are_listed_once_with_role_and_memory),
        FIXTURE_TEST(a_hosted_client_that_also_opens_the_gpu_is_unmanaged),
        FIXTURE_TEST(a_long_list_is_whole),
        FIXTURE_TEST(other_users_processes_show_only_as_a_sum),
        FIXTURE_TEST(pids_of_another_namespace_are_not_called_unmanaged),
        FIXTURE_TEST(kfd_processes_are_listed_for_the_right_gpu),
        FIXTURE_TEST(status_shows_runners_launches_and_unpaced_calls),
        FIXTURE_TEST(status_shows_each_time_slice_and_its_reason),
        FIXTURE_TEST(a_gpu_without_preemption_gets_one_line_and_the_cpu_none),
        FIXTURE_TEST(nothing_is_said_of_time_slices_for_an_older_daemon),
        FIXTURE_TEST(a_long_launch_is_not_noted_for_a_preemptible_queue),
        FIXTURE_TEST(metrics_count_each_process_once_and_escape_its_name),
        FIXTURE_TEST(a_frame_is_the_difference_of_two_statuses),
        FIXTURE_TEST(a_device_is_never_more_than_full),
        FIXTURE_TEST(top_keeps_both_ends_of_a_long_name),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
