/* Tests that a program's memory leaves and returns whole, whatever the program is doing. */
#include <unistd.h>

#include "tests/gate/swap_rig.h"

TEST(evict_moves_the_memory_out_and_says_how_much)
{
    struct gated_program *program = start("a", SWAPPABLE, "linear 8; expandable 8; linear 1");

    assert_true(memory_of(program)->swappable);
    CTL(0, "evict", "a");
    assert_contains(printed.text, "Moved 16.0 MiB of a (pid ");
    assert_int_equal(held_mib(program), 1); /* the driver packs small allocations together */
    await_true(pinned_mib() == 16);

    CTL(0, "evict", "a", "--json");
    assert_int_equal(number_at("evictions.0.moved_bytes"), 0);
    assert_int_equal(number_at("evictions.0.swapped_bytes"), 16 * MIB);
    CTL(0, "status");
    assert_contains(printed.text, "17.0 MiB  16.0 MiB");
    assert_contains(printed.text, "evicted");
    CTL(0, "top", "--count", "1", "--interval", "10ms");
    assert_contains(printed.text, "17.0 MiB  16.0 MiB");
    CTL(0, "metrics");
    assert_contains(printed.text, "} 16777216\n");

    ask(program, "check");
    assert_int_equal(count_of(program, "held"), 17);
    assert_int_equal(swapped_mib(program), 0);
    assert_int_equal(program_finish(program), 0);
    assert_string_equal(program->said, "");
}

TEST(every_call_that_can_touch_memory_brings_it_back)
{
    static const char *const calls[] = {
        "word", "fill", "launch; sync", "graph; sync", "capture; end-capture", "handle", "write",
    };
    struct gated_program *program = start("a", SWAPPABLE, "linear 2; expandable 4");

    for (size_t i = 0; i < ARRAY_SIZE(calls); i++) {
        CTL(0, "evict", "a");
        assert_int_equal(held_mib(program), 0);
        ask(program, "%s; peek", calls[i]);
    }
}

TEST(an_allocation_of_many_chunks_keeps_its_range_and_can_leave_in_part)
{
    struct gated_program *low, *high;

    plain_build_only(); /* the sanitizers take too long over this much memory */
    low = start_with("DOUBLE_GPU_MIB=140", "low", SWAPPABLE "--priority -1");
    high = start_with("DOUBLE_GPU_MIB=140", "high", "");
    ask(low, "gpu 0; linear 136; range");
    await_true(memory_of(low)->swappable);
    ask(high, "gpu 0; linear 8; free");
    assert_in_range(swapped_mib(low), 8, 128);
    ask(low, "range; peek");
}

TEST(an_evicted_program_frees_waits_and_exits_without_coming_back)
{
    struct gated_program *program = start("a", SWAPPABLE, "linear 4; expandable 8; linear 6");

    CTL(0, "evict", "a");
    ask(program, "sync; free; free");
    assert_int_equal(count_of(program, "held"), 0);
    assert_int_equal(swapped_mib(program), 4);
    await_true(pinned_mib() == 4);
    start("full", "", "unseen 30");
    assert_int_equal(program_finish(program), 0);
}

TEST(an_evicted_program_that_frees_everything_goes_on)
{
    struct gated_program *program = start("a", SWAPPABLE, "expandable 8");

    CTL(0, "evict", "a");
    ask(program, "free; launch; linear 4; check");
    CTL(0, "evict", "a");
    ask(program, "linear 6; expandable 4; check; free");
    assert_int_equal(count_of(program, "held"), 10);
}

TEST(swapped_out_memory_still_counts_against_the_limit)
{
    struct gated_program *program = start("a", SWAPPABLE "--memory 12MiB", "linear 8");

    CTL(0, "evict", "a");
    assert_out_of_memory(program, "linear 8");
    ask(program, "check");
}

TEST(threads_that_compute_and_allocate_never_notice_evictions)
{
    struct gated_program *program =
        start("a", SWAPPABLE, "linear 2; expandable 4; linear 2; expandable 4; linear 2; churn");

    for (int i = 0; i < 12; i++) {
        CTL(0, "evict", "a");
        ask(program, "rounds 3; fork");
    }
    ask(program, "stop; check");
    assert_true(memory_of(program)->host_bytes <= memory_of(program)->used_bytes);
    assert_int_equal(program_finish(program), 0);
}

/* The daemon reserves host memory when it sends the order. */
static void assert_eviction_waits(const char *begin, const char *end)
{
    struct gated_program *program = start("a", SWAPPABLE, begin), *evict = start_evicting("a");

    await_true(pinned_mib() > 0);
    sleep_until(clock_now() + 20 * MSEC);
    ask(program, "peek; %s", end);
    assert_int_equal(program_finish(evict), 0);
    assert_int_equal(held_mib(program), 0);
    ask(program, "graph; peek");
}

TEST(an_eviction_waits_for_running_kernels)
{
    assert_eviction_waits("linear 8; block", "unblock");
}

TEST(an_eviction_waits_for_a_capture_and_leaves_it_valid)
{
    assert_eviction_waits("linear 8; capture", "end-capture");
}

TEST(freeing_memory_that_has_a_host_buffer_leaves_a_capture_valid)
{
    struct gated_program *program = start("a", SWAPPABLE, "linear 2; expandable 4");

    CTL(0, "evict", "a");
    ask(program, "capture; free; end-capture");
    await_true(pinned_mib() == 2);
}

TEST(a_paused_program_can_be_evicted_and_stays_out_until_it_is_resumed)
{
    struct gated_program *program = start("a", SWAPPABLE, "linear 8");

    CTL(0, "pause", "a");
    tell(program, "launch; peek");
    assert_is_held(program, "a");
    CTL(0, "evict", "a");
    assert_waits_for(program, "resume");
    assert_int_equal(swapped_mib(program), 8);
    CTL(0, "resume", "a");
    assert_answers(program, 0);

    CTL(0, "pause", "a");
    CTL(0, "evict", "a");
    tell(program, "word");
    sleep_until(clock_now() + 30 * MSEC);
    assert_int_equal(swapped_mib(program), 8);
    CTL(0, "resume", "a");
    assert_answers(program, 0);
}

TEST(a_reset_frees_linear_memory_and_keeps_the_programs_own_mappings)
{
    struct gated_program *program = start("a", SWAPPABLE, "expandable 8; linear 4");

    CTL(0, "evict", "a");
    ask(program, "reset");
    assert_int_equal(swapped_mib(program), 8);
    ask(program, "gpu 0; check; linear 6");
    assert_int_equal(count_of(program, "held"), 14);
    CTL(0, "evict", "a");
    assert_int_equal(held_mib(program), 0);
    ask(program, "check");
}

TEST(a_program_on_two_gpus_leaves_both_and_returns_to_both)
{
    struct gated_program *program = start("a", SWAPPABLE, "linear 4; gpu 1; expandable 8");

    CTL(0, "evict", "a");
    assert_contains(printed.text, "from device 0");
    assert_contains(printed.text, "from device 1");
    assert_int_equal(held_mib(program) + count_of(program, "other"), 0);
    ask(program, "word; peek");
}

TEST(evict_refuses_what_is_not_swappable_and_moves_the_rest)
{
    struct gated_program *plain = start("job-1", "", "linear 4");
    struct gated_program *swappable = start("job-2", SWAPPABLE, "linear 4");

    assert_cannot_evict("job-*", "cannot evict job-1");
    assert_contains(printed.text, "--swappable");
    assert_contains(printed.text, "Moved 4.00 MiB of job-2");
    assert_int_equal(held_mib(plain), 4);
    assert_int_equal(held_mib(swappable), 0);
    assert_cannot_evict("nobody", "there is no queue");
}

TEST(a_swappable_program_with_nothing_to_move_is_not_told_to_be_swappable)
{
    start("job-1", SWAPPABLE, "launch; sync");
    start("job-2", SWAPPABLE, "launch; sync; linear 1");

    CTL(0, "evict", "job-1");
    assert_contains(printed.text, "has no memory on device 0 that can be moved");
    CTL(0, "evict", "job-2");
    assert_contains(printed.text, "has no memory on device 0 that can be moved");
}

/* What cannot be moved */

TEST(the_child_of_an_evicted_program_is_swapped_by_itself)
{
    struct gated_program *program = start("a", SWAPPABLE, "linear 8");

    CTL(0, "evict", "a");
    ask(program, "child; linear 12; check");
    assert_int_equal(swapped_mib(program), 8); /* the parent has not come back */
    CTL(0, "evict", "a");
    assert_contains(printed.text, "Moved 12.0 MiB");
    await_true(pinned_mib() == 8 + 12);
    ask(program, "check");
    assert_int_equal(swapped_mib(program), 8);
    assert_int_equal(program_finish(program), 0);
}

static void assert_stays(struct gated_program *program, const char *reason)
{
    assert_cannot_evict("a", reason);
    await_true(strstr(memory_of(program)->unmovable, reason));
    CTL(0, "status");
    assert_contains(printed.text, reason);
    ask(program, "peek; linear 2; check; free");
}

TEST(nccl_keeps_a_program_resident_once_it_is_used)
{
    struct gated_program *program = start("a", SWAPPABLE "--priority -1", "linear 20");

    ask(program, "load %s", build_path("tests/gate/swapping/libnccl.so.2"));
    CTL(0, "evict", "a");
    ask(program, "use; word");
    assert_stays(program, "it uses NCCL");
    program = start("high", "", "nothing");
    assert_out_of_memory(program, "linear 20");
}

TEST(nvshmem_keeps_a_program_resident_once_it_is_used)
{
    struct gated_program *program = start("a", SWAPPABLE, "linear 4");

    assert_int_equal(symlink(build_path("tests/gate/swapping/libnccl.so.2"),
                             scratch_path("libnvshmem_host.so.3")),
                     0);
    ask(program, "load %s", scratch_path("libnvshmem_host.so.3"));
    CTL(0, "evict", "a");
    ask(program, "use; word");
    assert_stays(program, "it uses NVSHMEM");
}

/* The program gets a mount namespace of its own, in which /dev has only ordinary files. */
TEST(an_open_device_file_for_direct_access_keeps_a_program_resident)
{
    static const char script[] =
        "mount -t tmpfs none /dev && mkdir /dev/infiniband &&"
        "touch /dev/infiniband/uverbs0 /dev/gdrdrv /dev/nvidia-fs0 /dev/other && exec \"$@\"";
    static const struct {
        const char *path, *reason;
    } files[] = {
        { "/dev/infiniband/uverbs0", "it uses RDMA" },
        { "/dev/gdrdrv", "it uses GDRCopy" },
        { "/dev/nvidia-fs0", "it uses GPUDirect Storage" },
    };
    char wrapper[512];

    RUN(&printed, "unshare", "-rm", "sh", "-c", script, "sh", "true");
    if (printed.status != 0)
        skip();
    snprintf(wrapper, sizeof(wrapper), "unshare -rm sh -c '%s' sh", script);
    for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
        struct gated_program *program = start_with(wrapper, "a", SWAPPABLE);

        ask(program, "gpu 0; linear 4; open /dev/other");
        await_true(memory_of(program)->swappable);
        CTL(0, "evict", "a");
        ask(program, "word; open %s", files[i].path);
        assert_stays(program, files[i].reason);
        assert_int_equal(program_finish(program), 0);
        await_true(pinned_mib() == 0);
    }
}

TEST(peer_access_keeps_a_program_resident)
{
    struct gated_program *program = start("a", SWAPPABLE, "linear 4");

    CTL(0, "evict", "a");
    ask(program, "peer");
    assert_stays(program, "it uses peer access");
}

TEST(an_export_or_a_second_context_keeps_a_program_resident_while_it_lives)
{
    struct gated_program *program = start("a", SWAPPABLE, "linear 4; expandable 4");

    CTL(0, "evict", "a");
    ask(program, "export");
    assert_stays(program, "it shares memory with another process");
    ask(program, "free; context");
    assert_stays(program, "it has several contexts");
    ask(program, "end-context");
    await_true(!*memory_of(program)->unmovable);
    CTL(0, "evict", "a");
    ask(program, "check");
}

TEST(a_newer_entry_point_keeps_a_program_resident_once_it_is_called)
{
    struct gated_program *program = start("a", SWAPPABLE, "linear 4; look-up");

    CTL(0, "evict", "a");
    ask(program, "newer; peek");
    assert_stays(program, "it uses cuLaunchKernel, which the gate does not know");
}

TEST(a_library_that_is_linked_to_a_newer_entry_point_keeps_a_program_resident)
{
    struct gated_program *program = start("a", SWAPPABLE, "linear 4");

    ask(program, "load %s; use", build_path("tests/gate/swapping/libfuture.so"));
    assert_stays(program, "it uses cuFutureCopy, which the gate does not know");
}

TEST(a_legacy_export_fails_and_one_line_names_the_flag)
{
    struct gated_program *program = start("a", SWAPPABLE, "linear 4");

    start("plain", "", "linear 4; ipc");
    for (int i = 0; i < 2; i++) {
        tell(program, "ipc");
        assert_answers(program, CUDA_ERROR_INVALID_VALUE);
    }
    assert_contains(program->said, "--swappable");
    assert_ptr_equal(strchr(program->said, '\n'), strrchr(program->said, '\n'));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SWAP_TEST(evict_moves_the_memory_out_and_says_how_much),
        SWAP_TEST(every_call_that_can_touch_memory_brings_it_back),
        SWAP_TEST(an_allocation_of_many_chunks_keeps_its_range_and_can_leave_in_part),
        SWAP_TEST(an_evicted_program_frees_waits_and_exits_without_coming_back),
        SWAP_TEST(an_evicted_program_that_frees_everything_goes_on),
        SWAP_TEST(swapped_out_memory_still_counts_against_the_limit),
        SWAP_TEST(threads_that_compute_and_allocate_never_notice_evictions),
        SWAP_TEST(an_eviction_waits_for_running_kernels),
        SWAP_TEST(an_eviction_waits_for_a_capture_and_leaves_it_valid),
        SWAP_TEST(freeing_memory_that_has_a_host_buffer_leaves_a_capture_valid),
        SWAP_TEST(a_paused_program_can_be_evicted_and_stays_out_until_it_is_resumed),
        SWAP_TEST(a_reset_frees_linear_memory_and_keeps_the_programs_own_mappings),
        SWAP_TEST(a_program_on_two_gpus_leaves_both_and_returns_to_both),
        SWAP_TEST(evict_refuses_what_is_not_swappable_and_moves_the_rest),
        SWAP_TEST(a_swappable_program_with_nothing_to_move_is_not_told_to_be_swappable),
        SWAP_TEST(the_child_of_an_evicted_program_is_swapped_by_itself),
        SWAP_TEST(nccl_keeps_a_program_resident_once_it_is_used),
        SWAP_TEST(nvshmem_keeps_a_program_resident_once_it_is_used),
        SWAP_TEST(an_open_device_file_for_direct_access_keeps_a_program_resident),
        SWAP_TEST(peer_access_keeps_a_program_resident),
        SWAP_TEST(an_export_or_a_second_context_keeps_a_program_resident_while_it_lives),
        SWAP_TEST(a_newer_entry_point_keeps_a_program_resident_once_it_is_called),
        SWAP_TEST(a_library_that_is_linked_to_a_newer_entry_point_keeps_a_program_resident),
        SWAP_TEST(a_legacy_export_fails_and_one_line_names_the_flag),
    };

    return run_swap_tests(tests, ARRAY_SIZE(tests));
}
