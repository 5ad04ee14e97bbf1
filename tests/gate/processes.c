/* The gate keeps control, and does no harm, however a program loads libraries or uses its process.
 */
#include "tests/gate/loading_rig.h"

#define SHIM build_path("tests/gate/dlsym_shim.so")

static struct gated_program *start_program(void)
{
    struct gated_program *program = PROGRAM("p", "--strict", "--", LOADING_PROGRAM);

    ask(program, "open libcuda.so.1");
    return program;
}

static struct gated_program *start_with_preloads(const char *order, const char *option)
{
    char script[128];

    snprintf(script, sizeof(script), "%s exec \"$0\"", order);
    return PROGRAM("p", option, "--", "sh", "-c", script, LOADING_PROGRAM, SHIM);
}

TEST(another_dlsym_works_on_either_side_of_the_gate)
{
    static const char *const orders[] = { "LD_PRELOAD=$1:$LD_PRELOAD",
                                          "LD_PRELOAD=$LD_PRELOAD:$1" };

    plain_build_only();
    for (size_t i = 0; i < ARRAY_SIZE(orders); i++) {
        struct gated_program *program = start_with_preloads(orders[i], "--strict");

        ask(program, "open libcuda.so.1");
        assert_gated(program, SHIM_RESULT);
    }
}

TEST(a_dlsym_that_bypasses_the_gate_is_reported)
{
    const char *order = "SHIM_BYPASSES=1 LD_PRELOAD=$1:$LD_PRELOAD";
    struct gated_program *program;

    plain_build_only();
    program = start_with_preloads(order, "--strict");
    ask(program, "open libm.so.6");
    tell(program, "open libcuda.so.1");
    assert_int_equal(program_finish(program), 1);
    assert_contains(program->said, "dlsym_shim.so replaces dlsym()");
    program = start_with_preloads(order, "--no-overlap");
    ask(program, "open libcuda.so.1");
    assert_int_equal(program_finish(program), 0);
    assert_contains(program->said, "running unmanaged");
}

TEST(a_function_that_is_found_by_its_version_is_gated)
{
    struct gated_program *program = start_program();

    ask(program, "by-version");
    assert_gated(program, 0);
}

TEST(a_bad_driver_that_was_tried_first_does_not_get_in_the_way)
{
    for (int closes = 0; closes <= 1; closes++) {
        struct gated_program *program = PROGRAM("p", "--strict", "--", LOADING_PROGRAM);

        ask(program, "open %s", build_path("tests/gate/old/libcuda.so.1"));
        tell(program, "call cuStreamSynchronize");
        assert_int_not_equal(await_answer(program), 0);
        if (closes)
            ask(program, "close");
        ask(program, "open %s", closes ? "libcuda.so.1" : build_path("tests/gate/libcuda.so.1"));
        assert_gated(program, 0);
    }
}

TEST(descriptors_that_the_program_has_reused_are_left_alone)
{
    struct gated_program *program = start_program();
    uint64_t before;

    ask(program, "launch");
    await_true(queue_named("p")->pending == 0);
    before = queue_named("p")->granted->queue;
    CTL(0, "pause", "p");
    ask(program, "reuse");
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
    ask(program, "damage-in-child");
#endif
    tell(program, "launch");
    await_true(queue_named("p") && queue_named("p")->granted->queue != before);
    assert_is_held(program, "p");
    CTL(0, "resume", "p");
    assert_int_equal(await_answer(program), 0);
    ask(program, "damage");
    assert_gated(program, 0);
}

TEST(a_program_that_keeps_closing_descriptors_keeps_to_its_cap)
{
    struct gated_program *program = PROGRAM("p", "--strict", "--cap", "10", "--", LOADING_PROGRAM);
    int64_t began_ns = clock_now();

    ask(program, "open libcuda.so.1");
    ask(program, "launch");
    ask(program, "launch-and-close 60");
    assert_true(clock_now() - began_ns > 400 * MSEC);
}

TEST(small_default_stacks_suffice)
{
    struct gated_program *program;

    plain_build_only();
    program = start_program();
    ask(program, "small-stack");
    assert_pause_holds(program, "small-stack", 0);
    assert_gated(program, 0);
}

TEST(a_child_without_fork_handlers_does_not_end_its_parents_job)
{
    struct gated_program *program;

    plain_build_only();
    program = start_program();
    ask(program, "launch");
    await_true(queue_named("p")->ok == 1);
    ask(program, "endless");
    await_true(queue_named("p")->pending == 1);
    ask(program, "raw-fork");
    CTL(0, "status");
    assert_int_equal(queue_named("p")->pending, 1);
    assert_int_equal(queue_named("p")->ok, 1);
}

TEST(an_exit_handler_that_runs_after_the_gates_is_gated)
{
    struct gated_program *program = start_program();

    ask(program, "at-exit");
    ask(program, "launch");
    assert_pause_holds(program, "exit", 0);
    assert_int_equal(program_finish(program), 0);
}

TEST(a_child_of_vfork_or_posix_spawn_is_gated_and_leaves_its_parent_alone)
{
    static const char *const ways[] = { "vfork", "posix_spawn" };

    for (size_t i = 0; i < ARRAY_SIZE(ways); i++) {
        struct gated_program *program = start_program();

        ask(program, "launch");
        ask(program, "child %s", ways[i]);
        ask(program, "open libcuda.so.1");
        ask(program, "launch");
        assert_int_equal(daemon_status(&shared_daemon)->n_queues, 2);
        assert_gated(program, 0);
    }
}

/* No driver works in a child whose parent has made a context, so this parent only loads the gate.
 */
TEST(a_child_of_clone_is_gated)
{
    struct gated_program *program;

    plain_build_only();
    program = start_program();
    ask(program, "call cuInit");
    ask(program, "child clone");
    assert_gated(program, 0);
}

TEST(a_program_can_change_namespaces_until_it_makes_a_context)
{
    struct gated_program *program;

    plain_build_only();
    RUN(&printed, "unshare", "--user", "--mount", "--net", "true");
    if (printed.status != 0)
        skip();
    program = start_program();
    ask(program, "call cuInit");
    ask(program, "change-namespaces");
    assert_gated(program, 0);
}

TEST(signals_neither_free_a_held_launch_nor_go_to_the_gates_threads)
{
    struct gated_program *program = start_program();

    ask(program, "launch-under-signals");
    assert_pause_holds(program, "launch-under-signals", 0);
    assert_int_equal(count_threads_taking_signals(program->pid), 1);
    assert_gated(program, 0);
}

TEST(a_function_that_is_found_with_rtld_next_is_gated)
{
    struct gated_program *program = PROGRAM("p", "--strict", "--", LOADING_PROGRAM);

    ask(program, "open %s", LINKED_PLUGIN);
    ask(program, "call plugin_launch_next");
    assert_pause_holds(program, "call plugin_launch_next", 0);
}

TEST(a_library_is_gated_after_it_has_been_closed_and_opened_again)
{
    struct gated_program *program = start_program();

    ask(program, "call cuInit");
    ask(program, "close");
    ask(program, "is-unloaded libcuda.so.1");
    ask(program, "open %s", LINKED_PLUGIN);
    ask(program, "launch");
    ask(program, "close");
    ask(program, "is-unloaded %s", LINKED_PLUGIN);
    ask(program, "open %s", LINKED_PLUGIN);
    assert_gated(program, 0);
}

static void assert_ends_with_last_thread(struct gated_program *program, const char *commands)
{
    ask(program, "%s", commands);
    ask(program, "retire");
    ask(program, "sync");
    assert_int_equal(program_finish(program), 0);
    assert_string_equal(program->said, "the exit handler ran\n");
}

TEST(the_librarys_thread_does_not_keep_a_program_alive)
{
#ifdef __SANITIZE_THREAD__
    skip(); /* ThreadSanitizer's own thread keeps the process alive */
#endif
    assert_ends_with_last_thread(program_exec(WORDS(build_path("tests/gate/program"))), "lease 0");
    assert_ends_with_last_thread(PROGRAM("p"), "lease 0; plain 1; sync; lease end");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        GATE_TEST(another_dlsym_works_on_either_side_of_the_gate),
        GATE_TEST(a_dlsym_that_bypasses_the_gate_is_reported),
        GATE_TEST(a_function_that_is_found_by_its_version_is_gated),
        GATE_TEST(a_bad_driver_that_was_tried_first_does_not_get_in_the_way),
        GATE_TEST(descriptors_that_the_program_has_reused_are_left_alone),
        GATE_TEST(a_program_that_keeps_closing_descriptors_keeps_to_its_cap),
        GATE_TEST(small_default_stacks_suffice),
        GATE_TEST(a_child_without_fork_handlers_does_not_end_its_parents_job),
        GATE_TEST(an_exit_handler_that_runs_after_the_gates_is_gated),
        GATE_TEST(a_child_of_vfork_or_posix_spawn_is_gated_and_leaves_its_parent_alone),
        GATE_TEST(a_child_of_clone_is_gated),
        GATE_TEST(a_program_can_change_namespaces_until_it_makes_a_context),
        GATE_TEST(signals_neither_free_a_held_launch_nor_go_to_the_gates_threads),
        GATE_TEST(a_function_that_is_found_with_rtld_next_is_gated),
        GATE_TEST(a_library_is_gated_after_it_has_been_closed_and_opened_again),
        GATE_TEST(the_librarys_thread_does_not_keep_a_program_alive),
    };

    return run_tests_on_double(tests, ARRAY_SIZE(tests));
}
