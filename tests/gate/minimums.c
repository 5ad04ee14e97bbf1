/* Minimums and a change of policy, between gated programs that have time slices. */
#include "tests/gate/slice_rig.h"
#include "tests/integration/ctl.h"

#define ENDLESS_WORK "plain 500 x1000000"

static int64_t use_of(const char *name)
{
    return queue_named(name)->used_ns;
}

static bool is_about(int64_t part_ns, int64_t whole_ns, int percent)
{
    return whole_ns > 0 && llabs(100 * part_ns / whole_ns - percent) <= 5;
}

/* Whether each trainer gets about this percentage of the time for which the GPU is used. */
static bool trainers_get(int percent)
{
    int64_t a_ns = -use_of("a"), b_ns = -use_of("b"), all_ns = a_ns + b_ns - use_of("server");

    sleep_until(clock_now() + 500 * MSEC);
    a_ns += use_of("a");
    b_ns += use_of("b");
    all_ns += use_of("a") + use_of("b") + use_of("server");
    return is_about(a_ns, all_ns, percent) && is_about(b_ns, all_ns, percent);
}

/* A machine that stalls the server for long can cause a turn, so the caller tries again. */
static bool serves_without_a_hold(struct gated_program *server)
{
    int64_t held_ns = queue_named("server")->held_ns;

    for (int i = 0; i < 50; i++)
        ask(server, "plain 500 x3; sync; sleep 8500");
    return queue_named("server")->held_ns == held_ns;
}

TEST(minimums_spare_a_light_server_and_hold_a_saturating_one)
{
    struct gated_program *server = JOINED("server", "--priority", "50");
    struct gated_program *a = JOINED("a", "--min", "20"), *b = JOINED("b", "--min", "20");

    await_slice("a", SHORT_SLICE, BECAUSE_BELOW);
    await_slice("b", SHORT_SLICE, BECAUSE_BELOW);
    tell(a, ENDLESS_WORK);
    tell(b, ENDLESS_WORK);
    await_true(serves_without_a_hold(server));
    for (int i = 0; i < 200; i++)
        tell(server, "plain 500 x500; sync");
    await_true(trainers_get(20));
    await_slice("server", ANY_LONG_SLICE, BECAUSE_TOP);
    await_slice("a", SHORT_SLICE, BECAUSE_BELOW);
}

static void reload_with_policy(const char *policy)
{
    char text[128];

    snprintf(text, sizeof(text), "{\"policy\": \"%s\"}", policy);
    rewrite_config(&shared_daemon, text);
    CTL(0, "reload");
}

TEST(time_slices_follow_a_reloaded_policy)
{
    struct pair pair = start_pair();

    reload_with_policy("observe");
    await_true(device_holds(pair.low->pid, 0, DEFAULT_SLICE) &&
               device_holds(pair.top->pid, 0, DEFAULT_SLICE));
    ask(pair.top, "plain block");
    ask(pair.low, "plain 100; sync");

    reload_with_policy("arbiter");
    await_slice("low", SHORT_SLICE, BECAUSE_BELOW);
    tell(pair.low, "plain 100; sync");
    assert_is_held(pair.low, "low");
    ask(pair.top, "unblock; sync");
    assert_int_equal(await_answer(pair.low), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SLICED_TEST(minimums_spare_a_light_server_and_hold_a_saturating_one),
        SLICED_TEST(time_slices_follow_a_reloaded_policy),
    };

    return run_tests_on_double(tests, ARRAY_SIZE(tests));
}
