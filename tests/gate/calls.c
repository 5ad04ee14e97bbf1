/* Each way in which a CUDA program can reach the driver, and that each still works when gated. */
#include <signal.h>
#include <stdio.h>

#include "tests/gate/double.h"
#include "tests/gate/slice_rig.h"

static const char *const kinds[] = { "plain", "extended", "cooperative", "graph", "copy" };

static void assert_gated(struct gated_program *program, const char *kind)
{
    uint64_t before = launches_seen("p", kind);

    await_true(queue_named("p")->pending == 0);
    set_paused("p", true);
    tell(program, "%s 100; sync", kind);
    assert_is_held(program, "p");
    set_paused("p", false);
    assert_int_equal(await_answer(program), 0);
    assert_int_equal(launches_seen("p", kind), before + 1);
}

TEST(every_kind_is_held_and_counted_by_every_route)
{
    static const char *const routes[] = { "link", "dlsym", "proc", "proc_v2" };
    struct gated_program *program = PROGRAM("p");
    long per_thread = 0;

    ask(program, "plain 1; sync");
    for (size_t route = 0; route < ARRAY_SIZE(routes); route++) {
        for (int own = 0; own <= 1; own++) {
            ask(program, "via %s; per-thread %d", routes[route], own);
            for (size_t kind = 0; kind < ARRAY_SIZE(kinds); kind++, per_thread += own)
                assert_gated(program, kinds[kind]);
            assert_int_equal(count_of(program, "per_thread"), per_thread);
        }
    }
    assert_int_equal(count_of(program, "launches"), 41);
    assert_int_equal(queue_named("p")->gate->n_unpaced, 0);
    assert_int_equal(program_finish(program), 0);
    assert_string_equal(program->said, "");
}

TEST(created_streams_are_gated)
{
    struct gated_program *program = PROGRAM("p");

    ask(program, "stream; plain 1; sync");
    for (size_t kind = 0; kind < ARRAY_SIZE(kinds); kind++)
        assert_gated(program, kinds[kind]);
}

TEST(a_driver_that_an_extension_loads_privately_is_gated)
{
    struct gated_program *program =
        PROGRAM("p", "--", build_path("tests/gate/host"), build_path("tests/gate/program.so"));

    ask(program, "plain 1; sync");
    assert_gated(program, "plain");
}

TEST(the_driver_decides_which_default_stream_a_version_means)
{
    struct gated_program *program = PROGRAM("p");

    ask(program, "via proc; per-thread 1; version 4000; plain 1");
    assert_int_equal(count_of(program, "per_thread"), 0);
    ask(program, "version 7000; plain 1; version 12020; plain 1");
    assert_int_equal(count_of(program, "per_thread"), 2);
    assert_int_equal(launches_seen("p", "plain"), 3);
}

TEST(a_newer_version_is_gated_where_the_function_is_the_same_and_reported_where_not)
{
    struct gated_program *program = PROGRAM("p");

    ask(program, "via proc_v2; version %d; graph 1; plain 1", DOUBLE_FUTURE);
    assert_int_equal(count_of(program, "launches"), 2);
    assert_int_equal(launches_seen("p", "graph"), 1);
    assert_int_equal(launches_seen("p", "plain"), 0);
    assert_contains(program->said, "does not know cuLaunchKernel");
    await_true(queue_named("p")->gate->n_unpaced == 1);
    assert_string_equal(queue_named("p")->gate->unpaced[0]->name, "cuLaunchKernel");

    program = PROGRAM("strict", "--strict");
    tell(program, "via proc_v2; version %d; plain 1", DOUBLE_FUTURE);
    assert_int_equal(program_finish(program), 1);
}

TEST(a_second_copy_of_the_driver_is_left_alone_with_a_warning)
{
    struct gated_program *program = PROGRAM("p");
    struct output output;

    RUN(&output, "cp", build_path("tests/gate/libcuda.so.1"), shared_daemon.folder);
    tell(program, "via %s/libcuda.so.1; plain 1", shared_daemon.folder);
    /* That copy of the driver has no context. */
    assert_int_equal(await_answer(program), DOUBLE_INVALID_CONTEXT);
    assert_contains(program->said, "cuLaunchKernel in a second library");
}

TEST(a_driver_that_forwards_to_a_second_library_is_gated_without_a_warning)
{
    char path[PATH_MAX];
    struct output output;
    struct gated_program *program;

    snprintf(path, sizeof(path), "LD_LIBRARY_PATH=%s", build_path("tests/gate/forwarding"));
    program = program_exec(WORDS("env", path, build_path("bin/gpuarbctl"), "run", "--name", "p",
                                 "--strict", build_path("tests/gate/program")));
    ask(program, "plain 1; sync");
    assert_gated(program, "plain");
    ask(program, "via dlsym");
    assert_gated(program, "graph");
    assert_int_equal(count_of(program, "launches"), 3);
    assert_string_equal(program->said, "");

    /* The program itself may still not go around the first library. */
    RUN(&output, "ln", "-s", build_path("tests/gate/forwarding/libcuda.so.1.1"),
        shared_daemon.folder);
    tell(program, "via %s/libcuda.so.1.1; plain 1", shared_daemon.folder);
    assert_int_equal(program_finish(program), 1);
    assert_contains(program->said, "cuLaunchKernel in a second library");
}

TEST(a_launch_on_unknown_streams_is_held_and_reported)
{
    struct gated_program *program = PROGRAM("p");

    ask(program, "multi-device 1 x3");
    assert_int_equal(count_of(program, "launches"), 3);
    assert_contains(program->said, "cuLaunchCooperativeKernelMultiDevice");
    await_true(queue_named("p")->gate && queue_named("p")->gate->n_unpaced == 1 &&
               queue_named("p")->gate->unpaced[0]->count == 3);
    set_paused("p", true);
    tell(program, "multi-device 1");
    assert_is_held(program, "p");

    program = PROGRAM("strict", "--strict");
    ask(program, "ancient 1");
    assert_int_equal(launches_seen("strict", "plain"), 1);
    tell(program, "multi-device 1");
    assert_int_equal(program_finish(program), 1);
}

TEST(errors_are_the_drivers_own)
{
    struct gated_program *program = PROGRAM("p");

    add_idle_rival();
    tell(program, "plain 0");
    assert_int_equal(await_answer(program), CUDA_ERROR_INVALID_VALUE);
    tell(program, "extended 0");
    assert_int_equal(await_answer(program), CUDA_ERROR_INVALID_VALUE);
    tell(program, "gpu none; plain 1");
    assert_int_equal(await_answer(program), DOUBLE_INVALID_CONTEXT);
    ask(program, "gpu 0; plain 1; sync");
    await_true(queue_named("p")->pending == 0);
}

TEST(a_capture_is_neither_held_nor_disturbed)
{
    struct gated_program *program = PROGRAM("p");

    add_idle_rival();
    for (int own = 0; own <= 1; own++) {
        ask(program, "default; per-thread 0; plain block; per-thread %d; %s", own,
            own ? "default" : "stream");
        set_paused("p", true);
        ask(program, "capture; plain 5 x3; copy 8192; sleep 3000");
        set_paused("p", false);
        ask(program, "threads; stream; plain 5 x3"); /* real work, beside the capture */
        ask(program, "sleep 3000; captured; unblock");
        assert_int_equal(count_of(program, "captured"), 4 * (own + 1));
    }
    assert_int_equal(launches_seen("p", "plain"), 2 * (1 + 12));
    assert_gated(program, "graph");
}

TEST(large_copies_go_in_pieces_only_beside_a_rival)
{
    struct gated_program *program = PROGRAM("p");

    ask(program, "copy 16; copy 9001");
    assert_int_equal(count_of(program, "copies"), 2);
    add_idle_rival();
    await_true(queue_named("p")->pending == 0);
    ask(program, "forget; copy 9001");
    assert_int_equal(count_of(program, "copies"), 2 + 5);
    assert_int_equal(count_of(program, "largest_copy"), 2 * MIB);
    assert_int_equal(launches_seen("p", "copy"), 2);
}

TEST(a_copy_of_cuda_13_2_is_gated)
{
    struct gated_program *program = PROGRAM("p", "--strict");

    ask(program, "via proc_v2; version 13020; plain 1; sync");
    assert_gated(program, "copy");
}

TEST(nothing_of_the_gates_outlives_a_stream_or_a_context)
{
    struct gated_program *program = PROGRAM("p");

    add_idle_rival();
    ask(program, "stream; plain 5 x3; plain block");
    assert_true(count_of(program, "live_events") > 0);
    ask(program, "destroy; unblock");
    await_true(queue_named("p")->pending == 0);
    ask(program, "sleep 1");
    assert_int_equal(count_of(program, "live_events"), 0);
    ask(program, "default; plain 5 x3; reset 0; plain 5 x3; sync");
    assert_int_equal(program_finish(program), 0);
}

TEST(threads_launch_at_once_on_shared_and_own_streams)
{
    struct gated_program *program = PROGRAM("p");

    for (int contested = 0; contested <= 1; contested++) {
        ask(program, "threads; plain 5 x50; sync; per-thread 1; plain 5 x50; stream; plain 5 x50; "
                     "sync; destroy");
        if (!contested)
            add_idle_rival();
    }
    assert_int_equal(launches_seen("p", "plain"), 2 * 4 * 150);
    await_true(queue_named("p")->pending == 0);
    assert_int_equal(program_finish(program), 0);
}

TEST(a_thread_is_not_cancelled_inside_the_gate)
{
    struct gated_program *program = PROGRAM("p");

    ask(program, "cancelled; plain 1"); /* this launch connects to the daemon */
    await_true(queue_named("p")->pending == 0);
    set_paused("p", true);
    tell(program, "cancelled; plain 1");
    assert_is_held(program, "p");
    set_paused("p", false);
    assert_int_equal(await_answer(program), 0);
    assert_int_equal(launches_seen("p", "plain"), 2);

    /* The gate writes a warning during this look-up. */
    ask(program, "cancelled; via proc_v2; version %d; plain 1", DOUBLE_FUTURE);
    assert_contains(program->said, "does not know cuLaunchKernel");
    assert_gated(program, "plain");
    assert_int_equal(program_finish(program), 0);
}

TEST(a_thread_that_is_cancelled_inside_the_driver_stays_gated)
{
    struct gated_program *program = PROGRAM("p");

    ask(program, "plain block");
    ask(program, "cancelled; sync");
    assert_int_equal(launches_seen("p", "graph"), 1);
    ask(program, "unblock; sync");
    assert_gated(program, "plain");
    assert_int_equal(program_finish(program), 0);
}

TEST(the_process_ends_with_the_programs_last_thread)
{
    struct gated_program *program;

#ifdef __SANITIZE_THREAD__
    skip(); /* ThreadSanitizer's own thread keeps the process alive */
#endif
    program = PROGRAM("p");
    ask(program, "gpu 1; graph 1; sync; gpu 0; plain 1; sync");
    ask(program, "retire");
    ask(program, "sleep 600000"); /* the gate looks for the program's threads meanwhile */
    assert_gated(program, "plain");
    assert_int_equal(program_finish(program), 0);
    assert_string_equal(program->said, "the exit handler ran\n");
}

TEST(each_gpu_has_a_queue_and_is_known_by_its_uuid)
{
    struct gated_program *program =
        PROGRAM("p", "--", "env", "CUDA_VISIBLE_DEVICES=1,0", build_path("tests/gate/program"));

    ask(program, "stream; plain 1; sync");
    assert_int_equal(queue_named("p")->granted->device, 1);
    ask(program, "gpu 1; plain 1"); /* the stream decides, not the current context */
    assert_int_equal(daemon_status(&shared_daemon)->n_queues, 1);
    ask(program, "default; graph 1; sync");
    assert_int_equal(queue_named("p")->granted->device, 0);
    assert_gated(program, "graph");
}

TEST(a_forked_child_has_the_contract_and_does_not_hide_its_parents_death)
{
    struct gated_program *program = PROGRAM("p", "--priority", "-7");

    ask(program, "plain 1; sync");
    await_true(queue_named("p")->pending == 0);
    ask(program, "fork");
    ask(program, "plain 1; sync");
    assert_int_equal(daemon_status(&shared_daemon)->n_queues, 2);
    kill(program->pid, SIGKILL);
    await_true(daemon_status(&shared_daemon)->n_queues == 1);
    assert_int_equal(queue_named("p")->pid, count_of(program, "pid"));
    assert_int_equal(queue_named("p")->asked->priority, -7);
    assert_gated(program, "plain");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        GATE_TEST(every_kind_is_held_and_counted_by_every_route),
        GATE_TEST(created_streams_are_gated),
        GATE_TEST(a_driver_that_an_extension_loads_privately_is_gated),
        GATE_TEST(the_driver_decides_which_default_stream_a_version_means),
        GATE_TEST(a_newer_version_is_gated_where_the_function_is_the_same_and_reported_where_not),
        GATE_TEST(a_second_copy_of_the_driver_is_left_alone_with_a_warning),
        GATE_TEST(a_driver_that_forwards_to_a_second_library_is_gated_without_a_warning),
        GATE_TEST(a_launch_on_unknown_streams_is_held_and_reported),
        GATE_TEST(errors_are_the_drivers_own),
        GATE_TEST(a_capture_is_neither_held_nor_disturbed),
        GATE_TEST(large_copies_go_in_pieces_only_beside_a_rival),
        GATE_TEST(a_copy_of_cuda_13_2_is_gated),
        GATE_TEST(nothing_of_the_gates_outlives_a_stream_or_a_context),
        GATE_TEST(threads_launch_at_once_on_shared_and_own_streams),
        GATE_TEST(a_thread_is_not_cancelled_inside_the_gate),
        GATE_TEST(a_thread_that_is_cancelled_inside_the_driver_stays_gated),
        GATE_TEST(the_process_ends_with_the_programs_last_thread),
        GATE_TEST(each_gpu_has_a_queue_and_is_known_by_its_uuid),
        GATE_TEST(a_forked_child_has_the_contract_and_does_not_hide_its_parents_death),

        SLICED_TEST(errors_are_the_drivers_own),
        SLICED_TEST(a_capture_is_neither_held_nor_disturbed),
        SLICED_TEST(threads_launch_at_once_on_shared_and_own_streams),
        SLICED_TEST(each_gpu_has_a_queue_and_is_known_by_its_uuid),
        SLICED_TEST(a_forked_child_has_the_contract_and_does_not_hide_its_parents_death),
    };

    return run_tests_on_double(tests, ARRAY_SIZE(tests));
}
