#include "client/gate/launch_bound.h"

#include "base/clock.h"
#include "tests/test.h"

struct request {
    int launches;
    int64_t gap_us, wait_us; /* between launches, and after the last */
    bool throttled, preempts;
};

static const struct request eager = { 200, 50, 30, .throttled = false },
                            graph = { 1, 0, 1000, .throttled = false };
static const struct request eager_time_sliced = { 200, 50, 2400, .throttled = false };

/* How many requests it takes for the verdict to change; 0 if 10,000 do not change it. */
static int requests_to_change(struct launch_bound *detector, struct request request)
{
    static int64_t now = SEC;
    bool before = detector->is_bound;

    for (int count = 1; count <= 10000; count++) {
        for (int i = 0; i < request.launches; i++)
            launch_bound_note_launch(detector, request.throttled, now += request.gap_us * USEC);
        launch_bound_note_wait(detector, request.preempts, now += request.wait_us * USEC);
        if (detector->is_bound != before)
            return count;
    }
    return 0;
}

TEST(eager_requests_are_launch_bound_even_beside_lower_work)
{
    struct launch_bound detector = { 0 };

    assert_int_equal(requests_to_change(&detector, eager), 18);
    assert_int_equal(requests_to_change(&detector, eager_time_sliced), 0);
}

TEST(shorter_requests_qualify_where_the_neighbour_can_be_preempted)
{
    struct launch_bound detector = { 0 };

    assert_int_equal(
        requests_to_change(&detector, (struct request){ 80, 50, 350, .preempts = false }), 0);
    assert_int_equal(
        requests_to_change(&detector, (struct request){ 80, 50, 350, .preempts = true }), 34);
    assert_int_equal(
        requests_to_change(&detector, (struct request){ 80, 50, 900, .preempts = true }), 0);
    assert_int_equal(
        requests_to_change(&detector, (struct request){ 1, 0, 1300, .preempts = true }), 5);
}

TEST(other_programs_are_not)
{
    const struct request others[] = {
        graph,
        { 60, 50, 30, .throttled = false },      /* short beside a time slice */
        { 200, 50, 3000, .throttled = false },   /* the device falls behind */
        { 5000, 50, 20000, .throttled = false }, /* and the driver's queue fills */
        { 10, 5000, 30, .throttled = false },    /* it waits in ways that the gate does not see */
        { 200, 50, 30, .throttled = true },      /* the gate sets its pace */
    };

    for (size_t i = 0; i < sizeof(others) / sizeof(*others); i++)
        assert_int_equal(requests_to_change(&(struct launch_bound){ 0 }, others[i]), 0);
}

TEST(harm_soon_ends_it_and_doubles_the_evidence_needed)
{
    struct launch_bound detector = { 0 };

    requests_to_change(&detector, eager);
    assert_int_equal(requests_to_change(&detector, graph), 3);
    assert_int_equal(requests_to_change(&detector, eager), 36);
    assert_int_equal(
        requests_to_change(&detector, (struct request){ 200, 50, 8000, .throttled = false }), 2);
    assert_int_equal(requests_to_change(&detector, eager), 71);
}

TEST(so_does_a_run_of_launches_with_no_end)
{
    struct launch_bound detector = { 0 };

    requests_to_change(&detector, eager);
    for (int64_t now = SEC; now <= SEC + 250 * MSEC; now += 2 * MSEC)
        launch_bound_note_launch(&detector, false, now);
    assert_true(detector.is_bound);
    launch_bound_note_launch(&detector, false, SEC + 252 * MSEC);
    assert_false(detector.is_bound);
}

TEST(a_program_that_stops_waiting_is_protected_again)
{
    struct launch_bound detector = { 0 };

    requests_to_change(&detector, eager);
    launch_bound_note_idle(&detector); /* a job that has been waited for ends so too */
    for (int i = 0; i < 3; i++) {
        assert_true(detector.is_bound);
        launch_bound_note_launch(&detector, false, SEC);
        launch_bound_note_idle(&detector);
    }
    assert_false(detector.is_bound);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(eager_requests_are_launch_bound_even_beside_lower_work),
        cmocka_unit_test(shorter_requests_qualify_where_the_neighbour_can_be_preempted),
        cmocka_unit_test(other_programs_are_not),
        cmocka_unit_test(harm_soon_ends_it_and_doubles_the_evidence_needed),
        cmocka_unit_test(so_does_a_run_of_launches_with_no_end),
        cmocka_unit_test(a_program_that_stops_waiting_is_protected_again),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
