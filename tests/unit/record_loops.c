/* Tests the loop detector with modelled clients, on a device that serves their jobs in order. */
#include "base/clock.h"
#include "base/hash.h"
#include "base/util.h"
#include "client/lab/record/loops.h"
#include "tests/test.h"

enum {
    JOBS = 2000,
    SEEDS = 20,
};

/* Each time is a pair: a minimum, and the range of a random amount that is added to it. */
struct client_model {
    int64_t run_ns[2];
    int64_t pause_ns[2];
    /*
     * The client pauses after the end of the job that is this many jobs back; 0: after its own last
     * release.
     */
    int depth;
    int64_t jitter_ns;
};

static int64_t draw(uint64_t *seed, const int64_t range[2])
{
    return range[0] + (int64_t)random_below(seed, (uint64_t)range[1] + 1);
}

static bool looks_closed(struct client_model model, uint64_t seed)
{
    static int64_t ends[JOBS];
    struct loop loop = { 0 };
    int64_t planned_ns = 0;

    for (int i = 0; i < JOBS; i++) {
        int64_t release_ns;

        if (model.depth)
            planned_ns = i < model.depth ? 0 : ends[i - model.depth];
        planned_ns += draw(&seed, model.pause_ns);
        release_ns = planned_ns + draw(&seed, (int64_t[]){ 0, model.jitter_ns });
        ends[i] = MAX(release_ns, i ? ends[i - 1] : 0) + draw(&seed, model.run_ns);
        loop_observe(&loop, release_ns);
        loop_add_ending(&loop, (struct ending){ i + 1, ends[i] });
    }
    return loop.closed;
}

static int times_closed(struct client_model model)
{
    int count = 0;

    for (uint64_t seed = 0; seed < SEEDS; seed++)
        count += looks_closed(model, hash_mix(seed, 1));
    return count;
}

TEST(clients_that_wait_for_results_are_closed_loops)
{
    const struct client_model back_to_back = { { MSEC, 0 }, { 20 * USEC, 10 * USEC }, 1, 0 };
    const struct client_model pipelined = {
        { 400 * USEC, 5 * USEC }, { 20 * USEC, 10 * USEC }, 16, 0
    };
    const struct client_model thinking = { { MSEC, MSEC }, { 5 * MSEC, 0 }, 1, 60 * USEC };

    assert_int_equal(times_closed(back_to_back), SEEDS);
    assert_int_equal(times_closed(pipelined), SEEDS);
    assert_int_equal(times_closed(thinking), SEEDS);
}

TEST(clients_that_keep_time_are_not)
{
    const struct client_model camera = { { MSEC, 3 * MSEC }, { 10 * MSEC, 0 }, 0, 60 * USEC };
    const struct client_model undisturbed = { { MSEC, 30 * USEC }, { 10 * MSEC, 0 }, 0, 60 * USEC };
    const struct client_model arrivals = { { 200 * USEC, 50 * USEC }, { 0, 10 * MSEC }, 0, 0 };
    const struct client_model fast = { { 30 * USEC, 40 * USEC }, { 100 * USEC, 0 }, 0, 2 * USEC };
    const struct client_model burst = { { MSEC, MSEC }, { 0, 0 }, 0, 0 };

    assert_int_equal(times_closed(camera), 0);
    assert_int_equal(times_closed(undisturbed), 0);
    assert_int_equal(times_closed(arrivals), 0);
    assert_int_equal(times_closed(fast), 0);
    assert_int_equal(times_closed(burst), 0);
}

TEST(a_job_awaits_the_last_that_had_ended)
{
    struct loop loop = { 0 };

    assert_null(loop_observe(&loop, 0));
    loop_add_ending(&loop, (struct ending){ 1, 100 });
    loop_add_ending(&loop, (struct ending){ 2, -1 });
    loop_add_ending(&loop, (struct ending){ 3, 300 });
    assert_null(loop_observe(&loop, 99));
    assert_int_equal(loop_observe(&loop, 299)->id, 1);
    assert_int_equal(loop_observe(&loop, 300)->id, 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(clients_that_wait_for_results_are_closed_loops),
        cmocka_unit_test(clients_that_keep_time_are_not),
        cmocka_unit_test(a_job_awaits_the_last_that_had_ended),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
