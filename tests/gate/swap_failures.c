/* Tests that no failure during a swap loses data or leaves a program waiting for ever. */
#include "tests/gate/swap_rig.h"

#define LOW SWAPPABLE "--priority -10"
#define BUFFERS "linear 8; expandable 16"

TEST(a_failing_step_of_an_eviction_leaves_the_victim_whole_and_the_requester_without_memory)
{
    static const char *const steps[] = {
        "cuCtxSynchronize", "cuMemcpyDtoHAsync", "cuMemcpyDtoHAsync 3", "cuMemUnmap",
        "cuMemUnmap 4",     "cuMemUnmap 7",      "cuMemRelease",        "cuMemRelease 3",
    };
    struct gated_program *high = start("high", "", "nothing");

    for (size_t i = 0; i < ARRAY_SIZE(steps); i++) {
        struct gated_program *low = start("low", LOW, "linear 2; expandable 8");

        ask(low, "fail %s", steps[i]);
        assert_out_of_memory(high, "linear 30");
        ask(low, "check; peek");
        assert_int_equal(count_of(low, "held"), 10);
        CTL(0, "evict", "low");
        assert_int_equal(held_mib(low), 0);
        ask(low, "check");
        assert_int_equal(program_finish(low), 0);
    }
}

TEST(a_failing_step_of_a_return_is_tried_again)
{
    static const char *const steps[] = {
        "cuMemCreate",       "cuMemCreate 2",       "cuMemMap",
        "cuMemMap 3",        "cuMemSetAccess",      "cuMemSetAccess 4",
        "cuMemcpyHtoDAsync", "cuMemcpyHtoDAsync 2", "cuMemGetInfo",
    };
    struct gated_program *program =
        start("a", SWAPPABLE, "fail cuMemHostRegister; linear 2; expandable 4");

    for (size_t i = 0; i < ARRAY_SIZE(steps); i++) {
        CTL(0, "evict", "a");
        ask(program, "fail %s; check; peek", steps[i]);
        assert_int_equal(count_of(program, "held"), 6);
    }
}

TEST(a_failed_context_does_not_keep_another_gpus_memory_from_returning)
{
    struct gated_program *program = start("a", SWAPPABLE, "linear 4; gpu 1; linear 8");

    CTL(0, "evict", "a");
    ask(program, "fail-gpu 0; word");
    assert_int_equal(count_of(program, "held"), 0);
    assert_int_equal(count_of(program, "other"), 8);
}

TEST(a_failing_step_of_an_allocation_leaks_nothing)
{
    static const char *const steps[] = { "cuMemAddressReserve", "cuMemCreate", "cuMemMap",
                                         "cuMemSetAccess" };
    struct gated_program *program = start("a", SWAPPABLE, "linear 2");

    for (size_t i = 0; i < 2 * ARRAY_SIZE(steps); i++) {
        tell(program, "fail %s; %s 4", steps[i / 2], i % 2 ? "expandable" : "linear");
        assert_answers(program, CUDA_ERROR_NOT_SUPPORTED);
        assert_int_equal(count_of(program, "held"), 2);
        assert_int_equal(memory_of(program)->used_bytes, 2 * MIB);
    }
}

TEST(the_tenants_pinned_memory_bounds_the_host_buffers)
{
    struct gated_program *low = start("low", LOW, "linear 8; linear 8; linear 8");
    struct gated_program *high = start("high", "", "nothing");

    configure("{\"limits\": {\"pinned_memory\": \"12MiB\"}}");
    assert_cannot_evict("low", "pinned_memory");
    assert_out_of_memory(high, "linear 24");
    assert_int_equal(held_mib(low), 24);
    await_true(pinned_mib() == 0);

    ask(high, "linear 12");
    assert_int_equal(held_mib(low), 16);
    await_true(pinned_mib() == 8);
    ask(high, "free");
    ask(low, "check");
}

/* The program gets a mount namespace of its own, in which the cgroups' files are the test's. */
TEST(a_cgroup_without_headroom_keeps_its_program_whole)
{
    static const char script[] =
        "mount -t tmpfs none /sys/fs/cgroup && cd /sys/fs/cgroup && mkdir memory &&"
        "echo 270000000 | tee memory.max >memory/memory.limit_in_bytes &&"
        "echo 0 | tee memory.current >memory/memory.usage_in_bytes && exec \"$@\"";
    struct gated_program *low, *high;
    char wrapper[512];

    RUN(&printed, "unshare", "-rm", "sh", "-c", script, "sh", "true");
    if (printed.status != 0)
        skip();
    snprintf(wrapper, sizeof(wrapper), "unshare -rm sh -c '%s' sh", script);
    low = start_with(wrapper, "low", LOW);
    ask(low, "gpu 0; " BUFFERS);
    high = start("high", "", "nothing");
    assert_out_of_memory(high, "linear 20");
    assert_cannot_evict("low", "cgroup");
    assert_int_equal(held_mib(low), 24);
}

TEST(programs_that_do_not_drain_or_are_stopped_are_passed_over)
{
    struct gated_program *stuck = start("stuck", SWAPPABLE "--priority -30", "linear 8; block");
    struct gated_program *stopped = start("stopped", SWAPPABLE "--priority -20", "linear 8");
    struct gated_program *willing = start("willing", LOW, "linear 12");
    struct gated_program *high = start("high", "", "nothing");

    freeze(stopped->pid);
    ask(high, "linear 14");
    assert_int_equal(held_mib(willing), 0);
    assert_cannot_evict("stopped", "may be stopped");
    kill(stopped->pid, SIGCONT);
    ask(stopped, "peek; word");
    ask(stuck, "peek; unblock; check");
    assert_int_equal(held_mib(stuck) + held_mib(stopped), 16);
    await_true(program_finish(start_evicting("st*")) == 0); /* once both have answered */
}

TEST(a_chunk_may_take_longer_to_move_than_a_program_may_take_to_drain)
{
    start("a", SWAPPABLE, "linear 2; slow cuMemcpyDtoHAsync");
    CTL(0, "evict", "a");
}

TEST(a_victim_or_a_requester_may_be_killed_in_mid_swap)
{
    struct gated_program *low = start("low", LOW, BUFFERS "; stall cuMemcpyDtoHAsync 2");
    struct gated_program *high = start("high", "", "nothing");

    tell(high, "linear 30");
    await_stall(low);
    kill_program(low);
    assert_answers(high, 0);

    ask(high, "free");
    low = start("low", LOW, BUFFERS "; stall cuMemcpyDtoHAsync 2");
    tell(high, "linear 30");
    await_stall(low);
    kill_program(high);
    kill(low->pid, SIGCONT);
    ask(low, "check");
}

TEST(evict_says_that_its_victim_has_died_and_may_itself_be_killed)
{
    for (int kills_victim = 0; kills_victim < 2; kills_victim++) {
        struct gated_program *program = start("a", SWAPPABLE, "linear 4; stall cuMemUnmap");
        struct gated_program *evict = start_evicting("a");

        await_stall(program);
        if (!kills_victim)
            kill(evict->pid, SIGKILL);
        kill_program(program);
        assert_int_equal(program_finish(evict), kills_victim ? 1 : 128 + SIGKILL);
        if (kills_victim)
            assert_contains(evict->said, "it has exited");
    }
}

TEST(losing_the_daemon_in_mid_swap_loses_nothing)
{
    struct gated_program *low = start("low", LOW, BUFFERS "; stall cuMemcpyDtoHAsync 2");
    struct gated_program *evict = start_evicting("low");

    await_stall(low);
    daemon_restart(&shared_daemon, SIGKILL);
    assert_int_not_equal(program_finish(evict), 0);
    kill(low->pid, SIGCONT);
    await_true(memory_of(low)->swappable && swapped_mib(low) == 24 && pinned_mib() == 24);

    tell(low, "stall cuMemcpyHtoDAsync 2; check");
    await_stall(low);
    daemon_restart(&shared_daemon, SIGKILL);
    kill(low->pid, SIGCONT);
    assert_answers(low, 0);
    await_true(memory_of(low)->swappable);
    CTL(0, "evict", "low");
}

TEST(with_no_daemon_evicted_programs_come_back_by_themselves_as_soon_as_they_fit)
{
    struct gated_program *a = start("a", SWAPPABLE, BUFFERS), *b, *plain;

    CTL(0, "evict", "a");
    b = start("b", SWAPPABLE, BUFFERS);
    CTL(0, "evict", "b");
    plain = start("plain", "", "linear 20");
    kill(shared_daemon.pid, SIGKILL);
    tell(a, "check; free; free");
    tell(b, "check; free; free");
    assert_out_of_memory(plain, "linear 20");
    ask(plain, "free");
    assert_answers(a, 0);
    assert_answers(b, 0);
    ask(start_with("", "late", SWAPPABLE), "gpu 0; linear 4; check");
    daemon_restart(&shared_daemon, SIGKILL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SWAP_TEST(
            a_failing_step_of_an_eviction_leaves_the_victim_whole_and_the_requester_without_memory),
        SWAP_TEST(a_failing_step_of_a_return_is_tried_again),
        SWAP_TEST(a_failed_context_does_not_keep_another_gpus_memory_from_returning),
        SWAP_TEST(a_failing_step_of_an_allocation_leaks_nothing),
        SWAP_TEST(the_tenants_pinned_memory_bounds_the_host_buffers),
        SWAP_TEST(a_cgroup_without_headroom_keeps_its_program_whole),
        SWAP_TEST(programs_that_do_not_drain_or_are_stopped_are_passed_over),
        SWAP_TEST(a_chunk_may_take_longer_to_move_than_a_program_may_take_to_drain),
        SWAP_TEST(a_victim_or_a_requester_may_be_killed_in_mid_swap),
        SWAP_TEST(evict_says_that_its_victim_has_died_and_may_itself_be_killed),
        SWAP_TEST(losing_the_daemon_in_mid_swap_loses_nothing),
        SWAP_TEST(with_no_daemon_evicted_programs_come_back_by_themselves_as_soon_as_they_fit),
    };

    return run_swap_tests(tests, ARRAY_SIZE(tests));
}
