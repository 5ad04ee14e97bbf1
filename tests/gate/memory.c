/* Tests the limits on gated programs' memory. memory_program.c has the commands; sizes are MiB. */
#include <gpuarb.h>
#include <signal.h>

#include "base/cuda_abi.h"
#include "tests/gate/rig.h"
#include "tests/integration/ctl.h"

enum {
    CONTEXT = 20,
    LIMIT = 200,
    ROOM = LIMIT - CONTEXT,
    GPU = 1024,
};

/* Starts the program with the variables and the options of `run` in these words. */
static struct gated_program *start_with(const char *variables, const char *options)
{
    char script[512];

    snprintf(
        script, sizeof(script),
        "exec env DOUBLE_CONTEXT_MIB=%d DOUBLE_MEMORY=%s LD_LIBRARY_PATH=\"$0/tests/gate:"
        "$0/tests/gate/nvml\" %s \"$0/bin/gpuarbctl\" run --name m %s \"$0/tests/gate/memory\"",
        CONTEXT, scratch_path("gpu"), variables, options);
    return program_exec(WORDS("sh", "-c", script, build_path(".")));
}

static struct gated_program *start(const char *options)
{
    struct gated_program *program = start_with("", options);

    ask(program, "gpu 0");
    return program;
}

static struct gated_program *start_limited(void)
{
    return start("--memory 200MiB");
}

/* Starts another process of the program's run, as the program's own child would be. */
static struct gated_program *start_sibling(const struct gated_program *program)
{
    char script[256];
    struct gated_program *sibling;

    snprintf(script, sizeof(script),
             "mapfile -d '' all </proc/%d/environ; exec env \"${all[@]}\" \"$0\"", program->pid);
    sibling = program_exec(WORDS("bash", "-c", script, build_path("tests/gate/memory")));
    ask(sibling, "gpu 0");
    return sibling;
}

#define assert_refused(program, ...)                                                               \
    do {                                                                                           \
        tell(program, __VA_ARGS__);                                                                \
        assert_int_equal(await_answer(program), CUDA_ERROR_OUT_OF_MEMORY);                         \
    } while (0)

static long seen_free(struct gated_program *program)
{
    ask(program, "info");
    return count_of(program, "free");
}

/* What the daemon says that all gated programs have on the device. */
static uint64_t reported(unsigned device)
{
    const Gpuarb__Status *status = daemon_status(&shared_daemon);
    uint64_t bytes = 0;

    for (size_t i = 0; i < status->n_gated_memory; i++)
        if (status->gated_memory[i]->device == device)
            bytes += status->gated_memory[i]->used_bytes;
    return bytes / MIB;
}

static void kill_program(struct gated_program *program)
{
    kill(program->pid, SIGKILL);
    program_finish(program);
}

static void set_tenant_limit(const char *size)
{
    char config[128];

    snprintf(config, sizeof(config), "{\"limits\": {\"device_memory\": \"%s\"}}", size);
    rewrite_config(&shared_daemon, config);
    CTL(0, "reload");
}

static int clear(void **state)
{
    clear_programs(state);
    rewrite_config(&shared_daemon, "{}");
    CTL(0, "reload");
    await_true(reported(0) == 0);
    return 0;
}

/* The ways to allocate */

static void assert_every_way_is_counted(struct gated_program *program)
{
    static const char *const ways[][2] = {
        { "linear", "free" },
        { "linked", "free" },
        { "managed", "free" },
        { "pitched", "free" },
        { "async", "free-async; sync" },
        { "pool", "free-async; destroy-pool" },
        { "create", "release" },
        { "array", "free-array" },
        { "array-3d", "free-array" },
        { "mipmap", "free-mipmap" },
        { "node", "trim-graphs" },
        { "any-node", "trim-graphs" },
        { "captured", "trim-graphs" },
    };

    for (size_t i = 0; i < ARRAY_SIZE(ways); i++) {
        assert_refused(program, "%s %d", ways[i][0], ROOM + 2);
        assert_int_equal(count_of(program, "held"), CONTEXT);
        ask(program, "%s 128", ways[i][0]);
        if (seen_free(program) != ROOM - 128)
            fail_msg("after %s: %s", ways[i][0], program->answer);
        ask(program, "%s", ways[i][1]);
        if (reported(0) != CONTEXT)
            fail_msg("%s has left %ju MiB", ways[i][1], (uintmax_t)reported(0));
    }
}

TEST(every_way_to_allocate_is_counted_refused_and_refunded)
{
    struct gated_program *program = start_limited();

    assert_every_way_is_counted(program);
    ask(program, "per-thread");
    assert_refused(program, "async 190");
    assert_refused(program, "pool 190");
    ask(program, "async 64; free-async; sync");
    assert_int_equal(reported(0), CONTEXT);
}

TEST(counting_needs_no_figure_from_the_driver)
{
    struct gated_program *program = start_with("NVML_SANDBOXED=1", "--memory 200MiB");
    struct gated_program *neighbour;

    ask(program, "gpu 0");
    assert_every_way_is_counted(program);
    neighbour = start("");
    ask(neighbour, "unseen 300");
    ask(program, "module 2; linear 170");
}

TEST(the_limit_can_be_reached_and_one_line_names_it)
{
    struct gated_program *program = start_limited();

    ask(program, "linear %d", ROOM);
    assert_refused(program, "linked 1");
    assert_refused(program, "create 2");
    assert_refused(program, "linear -1");
    assert_refused(program, "async -1");
    assert_int_equal(program_finish(program), 0);
    assert_contains(program->said, "would exceed this run's --memory limit of 200 MiB");
    assert_ptr_equal(strchr(program->said, '\n'), strrchr(program->said, '\n'));
}

TEST(the_drivers_own_failures_pass_through_and_change_nothing)
{
    struct gated_program *program = start_limited();

    tell(program, "fail-alloc; linear 100");
    assert_int_equal(await_answer(program), CUDA_ERROR_NOT_SUPPORTED);
    assert_int_equal(reported(0), CONTEXT);
    tell(program, "linear 100; fail-free; free");
    assert_int_equal(await_answer(program), CUDA_ERROR_INVALID_VALUE);
    tell(program, "free-inside");
    assert_int_equal(await_answer(program), CUDA_ERROR_INVALID_VALUE);
    assert_int_equal(reported(0), CONTEXT + 100);
    ask(program, "free; info-null");
    assert_int_equal(reported(0), CONTEXT);
}

TEST(memory_that_the_gate_never_saw_can_be_freed)
{
    struct gated_program *program = start("");

    ask(program, "linear 10; unseen 100; free");
    assert_int_equal(count_of(program, "held"), CONTEXT + 10);
    assert_int_equal(reported(0), CONTEXT + 10);
}

TEST(physical_memory_is_charged_until_its_last_handle_and_mapping_go)
{
    struct gated_program *program = start("");

    ask(program, "create 100; map; release");
    assert_int_equal(reported(0), CONTEXT + 100);
    ask(program, "retain; unmap");
    assert_int_equal(reported(0), CONTEXT + 100);
    ask(program, "map; release; retain; retain; release; release");
    assert_int_equal(reported(0), CONTEXT + 100);
    ask(program, "unmap");
    assert_int_equal(reported(0), CONTEXT);
}

TEST(imports_and_the_hosts_memory_are_not_charged)
{
    struct gated_program *program = start_limited();

    ask(program, "create 100; import; map; create-on-host 300; host-pool 300");
    assert_int_equal(seen_free(program), ROOM - 100);
}

TEST(each_gpu_has_the_runs_limit_for_itself)
{
    struct gated_program *program = start_limited();

    ask(program, "linear %d; create-on-1 %d", ROOM, LIMIT);
    assert_int_equal(reported(1), LIMIT);
    assert_refused(program, "create-on-1 2");
}

TEST(a_pool_is_charged_for_what_it_reserves)
{
    struct gated_program *program = start_limited();

    ask(program, "keep; async 1");
    assert_int_equal(reported(0), CONTEXT + 32);
    ask(program, "free-async; async 160; free-async; sync");
    assert_int_equal(reported(0), CONTEXT + 160);
    ask(program, "async 150; free-async"); /* from what the pool has kept */

    /* 170 MiB fit, but the pool's next step does not. */
    assert_refused(program, "async 170");
    assert_true(count_of(program, "held") <= LIMIT);

    ask(program, "async 160; free-async; linear %d; free", ROOM);
    ask(program, "async 160; free-async; trim");
    assert_int_equal(reported(0), CONTEXT);
    ask(program, "pool 64; destroy-pool");
    assert_int_equal(reported(0), CONTEXT + 64);
    ask(program, "free-async");
    assert_int_equal(reported(0), CONTEXT);
}

TEST(a_graph_that_does_not_fit_never_runs)
{
    struct gated_program *program = start_limited();

    assert_refused(program, "node 300");
    assert_refused(program, "relaunch");
    assert_int_equal(count_of(program, "launches"), 0);
    ask(program, "node 128; relaunch; linear 100"); /* which takes the graph's idle memory */
    assert_refused(program, "relaunch");
    ask(program, "free; relaunch");
    assert_int_equal(count_of(program, "launches"), 3);
}

/* What the driver takes by itself */

TEST(modules_stacks_and_local_memory_are_measured_beside_other_processes)
{
    struct gated_program *neighbour = start(""), *program;

    ask(neighbour, "unseen 300");
    program = start_limited();
    ask(program, "module 30; stacks 50");
    ask(neighbour, "unseen 100");
    assert_int_equal(seen_free(program), ROOM - 80);
    assert_refused(program, "module 102");
    assert_refused(program, "stacks 160");
    assert_int_equal(count_of(program, "held"), CONTEXT + 80);

    ask(program, "unseen 60"); /* as a kernel with a large stack does when it is launched */
    await_true(reported(0) == 2 * CONTEXT + 140);
    assert_refused(program, "create 42");
    ask(program, "free; linear 42");
}

TEST(contexts_are_counted_and_take_their_memory_with_them)
{
    struct gated_program *program = start_limited(), *small = start_with("", "--memory 10MiB");

    assert_refused(small, "gpu 0");
    assert_int_equal(count_of(small, "held"), 0);

    ask(program, "linear 100; context; linear 50");
    assert_int_equal(reported(0), 2 * CONTEXT + 150);
    ask(program, "end-context");
    assert_int_equal(reported(0), CONTEXT + 100);
    ask(program, "reset; create 30; linear 150; end-primary");
    assert_int_equal(reported(0), 30);
    assert_refused(program, "gpu 0; linear 140; context");
    assert_int_equal(count_of(program, "held"), 30 + CONTEXT + 140);
}

/* What the program sees */

TEST(the_limit_is_the_gpus_size)
{
    static const char *const questions[] = { "info", "nvml 1", "nvml 2" };
    struct gated_program *program = start_with("", "--memory 200MiB"), *unlimited = start("");
    struct gated_program *large = start("--memory 2GiB");

    ask(program, "total 1");
    assert_int_equal(count_of(program, "total"), LIMIT);
    ask(program, "nvml 1");
    assert_int_equal(count_of(program, "free"), LIMIT);
    ask(program, "gpu 0; linear 50");
    for (size_t i = 0; i < ARRAY_SIZE(questions); i++) {
        ask(program, "%s", questions[i]);
        assert_int_equal(count_of(program, "total"), LIMIT);
        assert_int_equal(count_of(program, "free"), ROOM - 50);
    }

    ask(unlimited, "linear 900; info");
    assert_int_equal(count_of(unlimited, "total"), GPU);
    assert_int_equal(seen_free(program), GPU - 3 * CONTEXT - 950);
    assert_int_equal(seen_free(large), GPU - 3 * CONTEXT - 950);
    assert_int_equal(count_of(large, "total"), GPU);
}

/* Several processes */

TEST(racing_processes_and_threads_fill_the_limit_exactly)
{
    struct gated_program *first = start_limited();
    struct gated_program *all[] = { first, start_sibling(first), start_sibling(first) };
    long filled = 0;

    for (size_t i = 0; i < ARRAY_SIZE(all); i++)
        tell(all[i], "race 1");
    for (size_t i = 0; i < ARRAY_SIZE(all); i++) {
        assert_int_equal(await_answer(all[i]), 0);
        filled += count_of(all[i], "filled");
    }
    assert_int_equal(filled, LIMIT - 3 * CONTEXT);
}

TEST(a_run_shares_its_limit_and_a_killed_process_returns_its_part)
{
    struct gated_program *first = start_limited(), *second = start_sibling(first);

    ask(start_limited(), "linear %d", ROOM); /* another run */
    ask(first, "linear 100");
    assert_refused(second, "linear 100");
    kill_program(first);
    ask(second, "linear %d", ROOM);
}

TEST(a_forked_child_shares_the_limit)
{
    struct gated_program *program = start_limited();

    ask(program, "linear 100; fork");
    assert_refused(program, "create 100");
    ask(program, "create 80");
    assert_int_equal(reported(0), LIMIT);
}

TEST(set_changes_the_limit_at_once_and_takes_nothing_away)
{
    struct gated_program *program = start("");

    ask(program, "linear 100");
    CTL(0, "set", "m", "--memory", "50MiB");
    assert_refused(program, "create 2");
    assert_int_equal(count_of(program, "held"), CONTEXT + 100);
    assert_int_equal(seen_free(program), 0);
    ask(program, "free; linear 30");
    CTL(0, "set", "m", "--memory", "400MiB");
    ask(program, "linear 350");
    CTL(0, "set", "m", "--memory", "none");
    ask(program, "linear 500");
}

TEST(a_size_without_a_unit_or_of_zero_is_refused)
{
    CTL(2, "run", "--memory", "16", "true");
    assert_contains(printed.text, "16GiB");
    CTL(2, "run", "--memory", "0", "true");
    CTL(2, "run", "--memory", "-1GiB", "true");
}

TEST(a_tenants_limit_counts_all_its_programs_on_all_gpus)
{
    struct gated_program *first = start(""), *second = start("--memory 1GiB");

    set_tenant_limit("300MiB");
    ask(first, "linear 100; create-on-1 100");
    assert_int_equal(seen_free(second), 300 - 2 * CONTEXT - 200);
    assert_int_equal(count_of(second, "total"), 300);
    assert_refused(second, "linear 62");
    ask(second, "linear 60");
    program_finish(second);
    assert_contains(second->said, "this tenant's device_memory limit of 300 MiB");
}

TEST(a_tenants_workers_and_programs_count_against_each_other)
{
    struct gated_program *program = start("");
    gpuarb_client *client;
    gpuarb_queue queue;
    gpuarb_buffer buffer;
    long before;

    set_tenant_limit("600MiB");
    ask(program, "linear 500");
    assert_int_equal(gpuarb_connect(NULL, &client), 0);
    assert_int_equal(gpuarb_queue_open(client, NULL, &queue, NULL), -EDQUOT); /* for its context */
    ask(program, "free; linear 300");
    assert_int_equal(gpuarb_queue_open(client, NULL, &queue, NULL), 0);
    assert_int_equal(gpuarb_device_alloc(client, queue, 200 * MIB, &buffer), -EDQUOT);
    before = seen_free(program);
    assert_int_equal(gpuarb_device_alloc(client, queue, 100 * MIB, &buffer), 0);
    assert_true(seen_free(program) <= before - 100);
    assert_refused(program, "linear %ld", before);
    gpuarb_disconnect(client);
    daemon_restart(&shared_daemon, SIGINT); /* ends the worker */
}

TEST(a_runs_limit_counts_its_hosted_buffers)
{
    struct gated_program *program = start_limited();

    ask(program, "linear 50; hosted 100");
    assert_int_equal(seen_free(program), ROOM - 150);
    tell(program, "hosted 32");
    assert_int_equal(await_answer(program), EDQUOT);
    assert_refused(program, "linear 32");
    ask(program, "free-hosted; linear 130");
    program_finish(program);
    daemon_restart(&shared_daemon, SIGINT); /* ends the worker */
}

/* Without the daemon */

TEST(a_runs_limit_holds_with_no_daemon_at_all)
{
    struct gated_program *first = start("--socket /nonexistent/socket --memory 200MiB");
    struct gated_program *second = start_sibling(first);

    ask(first, "linear 100");
    assert_refused(second, "linear 62");
    kill_program(first);
    ask(second, "linear %d", ROOM);
}

TEST(a_tenants_limit_holds_while_the_daemon_is_dead_and_through_a_restart)
{
    struct gated_program *first = start(""), *second = start(""), *third;

    set_tenant_limit("300MiB");
    ask(first, "linear 100");
    freeze(first->pid); /* so that it cannot rejoin */
    kill(shared_daemon.pid, SIGKILL);
    assert_refused(second, "linear 162");
    ask(second, "linear 100");
    daemon_restart(&shared_daemon, SIGKILL);
    third = start("");
    assert_refused(third, "linear 42");
    kill(first->pid, SIGCONT);
    await_true(reported(0) == 3 * CONTEXT + 200);
    kill_program(first);
    ask(third, "linear 160");
}

TEST(a_changed_limit_binds_a_process_that_starts_while_the_daemon_is_dead)
{
    struct gated_program *first = start("--memory 1GiB"), *second;

    CTL(0, "set", "m", "--memory", "200MiB");
    ask(first, "linear 100");
    kill(shared_daemon.pid, SIGKILL);
    second = start_sibling(first);
    assert_refused(second, "linear 62");
    daemon_restart(&shared_daemon, SIGKILL);
    await_true(reported(0) == 2 * CONTEXT + 100);
    assert_refused(second, "linear 62");
    ask(second, "linear 60");
}

TEST(a_program_that_closes_the_gates_descriptors_is_counted_again)
{
    struct gated_program *first = start_limited(), *second = start_sibling(first);

    ask(first, "linear 100; close-files");
    await_true(reported(0) == 2 * CONTEXT + 100 && seen_free(second) == ROOM - CONTEXT - 100);
    assert_refused(first, "linear 62");
}

TEST(a_limit_binds_from_the_moment_that_the_gates_descriptors_are_closed)
{
    struct gated_program *first = start_limited(), *second = start_sibling(first);

    ask(second, "linear 100");
    assert_refused(first, "close-files; linear 62");
    await_true(reported(0) == 2 * CONTEXT + 100);

    ask(first, "close-files");
    ask(second, "info"); /* empties the slots that the first program has lost */
    assert_refused(first, "linear 62");
    ask(first, "linear 60");
}

/* What the operator sees */

TEST(status_top_and_metrics_show_used_limit_and_swapped)
{
    struct gated_program *program = start_limited();

    ask(program, "linear 100");
    CTL(0, "status", "--json");
    assert_string_equal(string_at("gated_memory.0.name"), "m");
    assert_int_equal(number_at("gated_memory.0.pid"), program->pid);
    assert_int_equal(number_at("gated_memory.0.used_bytes"), 120 * MIB);
    assert_int_equal(number_at("gated_memory.0.swapped_bytes"), 0);
    assert_int_equal(number_at("gated_memory.0.limit_bytes"), LIMIT * MIB);
    assert_int_equal(number_at("tenants.0.quotas.device_memory.used"), 120 * MIB);
    CTL(0, "status");
    assert_contains(printed.text, "120 MiB      0 B  200 MiB  80.0 MiB");
    CTL(0, "top", "--count", "1", "--interval", "10ms");
    assert_contains(printed.text, "120 MiB      0 B  200 MiB  80.0 MiB");
    CTL(0, "metrics");
    assert_contains(printed.text, "gpuarb_gate_memory_swapped_bytes{");
    assert_contains(printed.text, "} 125829120\n");
    assert_contains(printed.text, "} 209715200\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(every_way_to_allocate_is_counted_refused_and_refunded, clear),
        cmocka_unit_test_teardown(counting_needs_no_figure_from_the_driver, clear),
        cmocka_unit_test_teardown(the_limit_can_be_reached_and_one_line_names_it, clear),
        cmocka_unit_test_teardown(the_drivers_own_failures_pass_through_and_change_nothing, clear),
        cmocka_unit_test_teardown(memory_that_the_gate_never_saw_can_be_freed, clear),
        cmocka_unit_test_teardown(physical_memory_is_charged_until_its_last_handle_and_mapping_go,
                                  clear),
        cmocka_unit_test_teardown(imports_and_the_hosts_memory_are_not_charged, clear),
        cmocka_unit_test_teardown(each_gpu_has_the_runs_limit_for_itself, clear),
        cmocka_unit_test_teardown(a_pool_is_charged_for_what_it_reserves, clear),
        cmocka_unit_test_teardown(a_graph_that_does_not_fit_never_runs, clear),
        cmocka_unit_test_teardown(
            modules_stacks_and_local_memory_are_measured_beside_other_processes, clear),
        cmocka_unit_test_teardown(contexts_are_counted_and_take_their_memory_with_them, clear),
        cmocka_unit_test_teardown(the_limit_is_the_gpus_size, clear),
        cmocka_unit_test_teardown(racing_processes_and_threads_fill_the_limit_exactly, clear),
        cmocka_unit_test_teardown(a_run_shares_its_limit_and_a_killed_process_returns_its_part,
                                  clear),
        cmocka_unit_test_teardown(a_forked_child_shares_the_limit, clear),
        cmocka_unit_test_teardown(set_changes_the_limit_at_once_and_takes_nothing_away, clear),
        cmocka_unit_test_teardown(a_size_without_a_unit_or_of_zero_is_refused, clear),
        cmocka_unit_test_teardown(a_tenants_limit_counts_all_its_programs_on_all_gpus, clear),
        cmocka_unit_test_teardown(a_tenants_workers_and_programs_count_against_each_other, clear),
        cmocka_unit_test_teardown(a_runs_limit_counts_its_hosted_buffers, clear),
        cmocka_unit_test_teardown(a_runs_limit_holds_with_no_daemon_at_all, clear),
        cmocka_unit_test_teardown(
            a_tenants_limit_holds_while_the_daemon_is_dead_and_through_a_restart, clear),
        cmocka_unit_test_teardown(
            a_changed_limit_binds_a_process_that_starts_while_the_daemon_is_dead, clear),
        cmocka_unit_test_teardown(
            a_limit_binds_from_the_moment_that_the_gates_descriptors_are_closed, clear),
        cmocka_unit_test_teardown(a_program_that_closes_the_gates_descriptors_is_counted_again,
                                  clear),
        cmocka_unit_test_teardown(status_top_and_metrics_show_used_limit_and_swapped, clear),
    };

    return run_tests_on_double(tests, ARRAY_SIZE(tests));
}
