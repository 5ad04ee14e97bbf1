/* Tests who is evicted when a program or a worker needs room, and who waits. */
#include "tests/gate/swap_rig.h"

#define LOW SWAPPABLE "--priority -10"
#define HIGH SWAPPABLE "--priority 10"
#define THREE_BUFFERS "linear 8; linear 8; linear 8"

TEST(an_allocation_takes_only_what_it_needs_from_the_lowest)
{
    struct gated_program *lowest = start("lowest", LOW, "linear 6; linear 6");
    struct gated_program *low = start("low", SWAPPABLE "--priority -5", "linear 6; linear 6");
    struct gated_program *plain = start("plain", "", "linear 10");

    assert_int_equal(held_mib(lowest), 6);
    assert_int_equal(held_mib(low), 12);
    ask(plain, "expandable 12; check");
    assert_int_equal(held_mib(lowest), 0);
    assert_int_equal(held_mib(low), 6);

    assert_out_of_memory(plain, "linear 12");
    assert_int_equal(held_mib(low), 6);
    program_finish(plain);
    ask(low, "check");
    ask(lowest, "check");
}

TEST(a_new_context_makes_room_too)
{
    struct gated_program *low = start("low", LOW, THREE_BUFFERS);

    ask(start_with("DOUBLE_CONTEXT_MIB=12", "plain", ""), "gpu 0");
    assert_int_equal(held_mib(low), 16);
}

TEST(an_evicted_program_waits_for_a_higher_one_and_neither_holds_others_nor_pays)
{
    struct gated_program *low = start("low", LOW, THREE_BUFFERS "; launch; sync");
    struct gated_program *high = start("high", HIGH, "linear 20");
    struct gated_program *lowest = start("lowest", "--priority -50", "nothing");
    int64_t used_ns;

    tell(low, "launch; check");
    assert_waits_for(low, "from high (pid ");
    CTL(0, "status");
    assert_contains(printed.text, "waits for ");
    await_true(queue_named("low")->pending == 0);
    used_ns = queue_named("low")->used_ns;
    ask(lowest, "launch; sync; launch; sync");
    assert_int_equal(queue_named("low")->used_ns, used_ns);
    assert_int_equal(held_mib(high), 20);
    ask(high, "free");
    assert_answers(low, 0);
}

TEST(an_open_lease_neither_holds_others_nor_pays_while_its_program_waits_for_memory)
{
    struct gated_program *high = start("high", HIGH, "nothing");
    struct gated_program *leased = start("leased", SWAPPABLE, THREE_BUFFERS "; lease");
    struct gated_program *low = start("low", "--priority -50", "nothing");
    int64_t used_ns;

    ask(high, "linear 20");
    tell(leased, "launch; check");
    assert_waits_for(leased, "from high (pid ");
    ask(low, "launch; sync");
    assert_int_equal(queue_named("lease")->pending, 1);
    used_ns = queue_named("lease")->used_ns;
    sleep_until(clock_now() + 50 * MSEC);
    assert_int_equal(queue_named("lease")->used_ns, used_ns);

    ask(high, "free");
    assert_answers(leased, 0);
    await_true(queue_named("lease")->used_ns > used_ns);
    tell(low, "launch; sync");
    assert_is_held(low, "low");
}

TEST(a_held_launch_does_not_keep_its_program_from_being_evicted)
{
    struct gated_program *low = start("low", LOW, THREE_BUFFERS);
    struct gated_program *high = start("high", HIGH, "block");

    tell(low, "launch; peek");
    assert_is_held(low, "low");
    ask(high, "unseen 4; launch");
    CTL(0, "evict", "low");
    ask(high, "unseen 20; unblock; sync");
    assert_waits_for(low, "cannot be evicted");
    await_true(queue_named("low")->pending == 0);
    program_finish(high);
    assert_answers(low, 0);
}

TEST(an_idle_program_yields_to_a_lower_one_and_a_busy_one_does_not)
{
    struct gated_program *server = start("server", HIGH, THREE_BUFFERS "; block");
    struct gated_program *trainer = start("trainer", LOW, "nothing");

    configure("{\"evict_after\": \"100ms\"}");
    sleep_until(clock_now() + 110 * MSEC);
    assert_out_of_memory(trainer, "linear 20");
    ask(server, "unblock; sync");
    configure("{}");
    assert_out_of_memory(trainer, "linear 20");

    configure("{\"evict_after\": \"100ms\"}");
    await_true(queue_named("server")->pending == 0);
    sleep_until(clock_now() + 110 * MSEC);
    ask(trainer, "linear 20");
    configure("{}");
    assert_int_equal(held_mib(server), 8);

    await_true(memory_of(trainer)->host_bytes == 20 * MIB); /* ready for the server's return */
    ask(server, "check");
    assert_int_equal(held_mib(trainer), 0);
}

TEST(a_reservation_is_never_evicted_for_another_program)
{
    const char *const commands[] = { THREE_BUFFERS, "launch; sync" };
    struct gated_program *reserved = start("r", LOW " --period 100ms --budget 5ms", "nothing");
    struct gated_program *high = start("high", HIGH, "nothing");

    for (size_t i = 0; i < ARRAY_SIZE(commands); i++) { /* before and after it has a queue */
        ask(reserved, "%s", commands[i]);
        assert_out_of_memory(high, "linear 20");
    }
    assert_int_equal(held_mib(reserved), 24);
}

TEST(a_class_gives_its_priority_and_its_reservation_before_the_first_launch)
{
    struct gated_program *plain = start("plain", SWAPPABLE, "linear 20"), *reserved, *high;

    configure("{\"classes\": {\"urgent\": {\"priority\": 5},"
              " \"steady\": {\"period\": \"100ms\", \"budget\": \"5ms\"}}}");
    program_finish(start("urgent", "--class urgent", "linear 20"));
    assert_int_equal(held_mib(plain), 0);

    reserved = start("steady", SWAPPABLE "--class steady", "linear 20");
    high = start("high", HIGH, "nothing");
    assert_out_of_memory(high, "linear 20");
    assert_int_equal(held_mib(reserved), 20);
}

TEST(a_budget_that_its_class_was_refused_protects_no_memory)
{
    struct gated_program *refused;

    configure("{\"classes\": {\"steady\": {\"period\": \"100ms\", \"budget\": \"60ms\"}}}");
    start("first", "--period 100ms --budget 60ms", "linear 2; launch; sync");
    refused = start("steady", SWAPPABLE "--class steady", "linear 20; launch; sync");
    start("high", HIGH, "linear 20");
    assert_int_equal(held_mib(refused), 0);
}

/* The socket of a class is the one way to a second tenant that needs no second user. */
TEST(a_priority_that_orders_only_its_tenants_work_evicts_no_other_tenant)
{
    struct gated_program *low, *high, *stranger;
    char variable[128];

    configure("{\"classes\": {\"other\": {}},"
              " \"rules\": [{\"user\": \"*\", \"priority_scope\": \"tenant\"}]}");
    snprintf(variable, sizeof(variable), "GPUARB_SOCKET=%s.classes/other/gpuarbd.sock",
             shared_daemon.socket);
    stranger = start_with(variable, "stranger", SWAPPABLE);
    ask(stranger, "gpu 0; linear 8");
    low = start("low", LOW, "linear 16");
    high = start("high", "--priority 10", "linear 20");
    assert_int_equal(held_mib(low), 0);
    await_true(memory_of(stranger)->swappable);
    assert_out_of_memory(high, "linear 8");
    assert_int_equal(held_mib(stranger), 8);
}

/* The programs are small, because a turn lasts ten swaps, and a sanitizer makes swaps slow. */
TEST(equals_that_do_not_fit_together_take_turns)
{
    struct gated_program *programs[] = {
        start("a", SWAPPABLE, "unseen 20; linear 2; expandable 4; threads"),
        start("b", SWAPPABLE, "linear 2; expandable 4; threads"),
        start("c", SWAPPABLE, "linear 2; expandable 4; threads"),
    };

    for (int turn = 0; turn < 2; turn++) {
        for (size_t i = 0; i < ARRAY_SIZE(programs); i++)
            tell(programs[i], "rounds 4");
        for (size_t i = 0; i < ARRAY_SIZE(programs); i++)
            assert_answers(programs[i], 0);
    }
    for (size_t i = 0; i < ARRAY_SIZE(programs); i++) {
        ask(programs[i], "stop; check");
        assert_int_equal(program_finish(programs[i]), 0);
    }
}

/* The stop makes the first swap last 100 ms at least, and so the turn after it a second. */
TEST(a_turn_lasts_ten_times_as_long_as_the_swap)
{
    struct gated_program *first =
        start("first", SWAPPABLE, "unseen 26; linear 4; stall cuMemcpyDtoHAsync");
    struct gated_program *second = start("second", SWAPPABLE, "nothing");
    int64_t continued_ns;

    tell(second, "linear 4");
    await_stall(first);
    assert_waits_for(second, "first (pid ");
    sleep_until(clock_now() + 100 * MSEC);
    continued_ns = clock_now();
    kill(first->pid, SIGCONT);
    assert_answers(second, 0);
    ask(first, "word");
    assert_true(clock_now() - continued_ns >= SEC);
}

TEST(a_child_that_was_forked_during_a_wait_does_not_keep_its_parent_asking)
{
    struct gated_program *low = start("low", LOW, "linear 20");
    struct gated_program *high = start("high", HIGH, "linear 20");

    ask(low, "threads");
    assert_waits_for(low, "high");
    ask(low, "fork 1");
    ask(high, "free");
    ask(low, "rounds 2; stop");
    ask(high, "linear 20");
}

/* The daemon cannot see the memory that fills the GPU here, so it finds the amounts by trying. */
TEST(a_workers_start_and_allocations_make_room)
{
    struct gated_program *low;
    gpuarb_client *client;
    gpuarb_buffer buffer;
    gpuarb_queue queue;

    setenv("DOUBLE_CONTEXT_MIB", "12", true);
    daemon_restart(&shared_daemon, SIGINT);
    unsetenv("DOUBLE_CONTEXT_MIB");
    low = start_with("DOUBLE_GPU_MIB=512", "low", LOW);
    ask(low, "gpu 0; expandable 56; unseen 454");
    await_true(memory_of(low)->swappable);

    assert_int_equal(gpuarb_connect(NULL, &client), 0);
    assert_int_equal(gpuarb_queue_open(client, NULL, &queue, NULL), 0);
    assert_in_range(swapped_mib(low), 10, 16);
    assert_int_equal(gpuarb_device_alloc(client, queue, 32 * MIB, &buffer), 0);
    assert_in_range(swapped_mib(low), 42, 48);
    assert_int_equal(gpuarb_device_alloc(client, queue, 64 * MIB, &buffer), -ENOMEM);
    gpuarb_disconnect(client);
    daemon_restart(&shared_daemon, SIGINT); /* ends the worker */
    ask(low, "check");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SWAP_TEST(an_allocation_takes_only_what_it_needs_from_the_lowest),
        SWAP_TEST(a_new_context_makes_room_too),
        SWAP_TEST(an_evicted_program_waits_for_a_higher_one_and_neither_holds_others_nor_pays),
        SWAP_TEST(an_open_lease_neither_holds_others_nor_pays_while_its_program_waits_for_memory),
        SWAP_TEST(a_held_launch_does_not_keep_its_program_from_being_evicted),
        SWAP_TEST(an_idle_program_yields_to_a_lower_one_and_a_busy_one_does_not),
        SWAP_TEST(a_reservation_is_never_evicted_for_another_program),
        SWAP_TEST(a_class_gives_its_priority_and_its_reservation_before_the_first_launch),
        SWAP_TEST(a_budget_that_its_class_was_refused_protects_no_memory),
        SWAP_TEST(a_priority_that_orders_only_its_tenants_work_evicts_no_other_tenant),
        SWAP_TEST(equals_that_do_not_fit_together_take_turns),
        SWAP_TEST(a_turn_lasts_ten_times_as_long_as_the_swap),
        SWAP_TEST(a_child_that_was_forked_during_a_wait_does_not_keep_its_parent_asking),
        SWAP_TEST(a_workers_start_and_allocations_make_room),
    };

    return run_swap_tests(tests, ARRAY_SIZE(tests));
}
