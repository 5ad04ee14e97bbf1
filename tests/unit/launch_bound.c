#include "client/gate/launch_bound.h"

#include "base/clock.h"
#include "tests/test.h"

struct request {
    int launches;
    int64_t gap_us, wait_us; /* between launches, and after the last */
    bool hindered, preempts;
};

static const struct request eager = { 200, 50, 30, .hindered = false },
                            graph = { 1, 0, 1000, .hindered = false };
static const struct request eager_time_sliced = { 200, 50, 2400, .hindered = false };

/* How many requests it takes for the verdict to change; 0 if 10,000 do not change it. */
static int requests_to_change(struct tempo *tempo, struct request request)
{
    static int64_t now = SEC;
    bool before = tempo->launch_bound;

    for (int count = 1; count <= 10000; count++) {
        for (int i = 0; i < request.launches; i++)
            tempo_launched(tempo, request.hindered, now += request.gap_us * USEC);
        tempo_waited(tempo, request.preempts, now += request.wait_us * USEC);
        if (tempo->launch_bound != before)
            return count;
    }
    return 0;
}

TEST(eager_requests_are_launch_bound_even_beside_lower_work)
{
    struct tempo tempo = { 0 };

    assert_int_equal(requests_to_change(&tempo, eager), 18);
    assert_int_equal(requests_to_change(&tempo, eager_time_sliced), 0);
}

TEST(shorter_requests_qualify_where_the_neighbour_can_be_preempted)
{
    struct tempo tempo = { 0 };

    assert_int_equal(requests_to_change(&tempo, (struct request){ 80, 50, 350, .preempts = false }),
                     0);
    assert_int_equal(requests_to_change(&tempo, (struct request){ 80, 50, 350, .preempts = true }),
                     34);
    assert_int_equal(requests_to_change(&tempo, (struct request){ 80, 50, 900, .preempts = true }),
                     0);
    assert_int_equal(requests_to_change(&tempo, (struct request){ 1, 0, 1300, .preempts = true }),
                     5);
}

TEST(other_programs_are_not)
{
    const struct request others[] = {
        graph,
        { 60, 50, 30, .hindered = false },      /* short beside a time slice */
        { 200, 50, 3000, .hindered = false },   /* the device falls behind */
        { 5000, 50, 20000, .hindered = false }, /* and the driver's queue fills */
        { 10, 5000, 30, .hindered = false },    /* it waits in ways that the gate does not see */
        { 200, 50, 30, .hindered = true },      /* the gate sets its pace */
    };

    for (size_t i = 0; i < sizeof(others) / sizeof(*others); i++)
        assert_int_equal(requests_to_change(&(struct tempo){ 0 }, others[i]), 0);
}

TEST(harm_soon_ends_it_and_doubles_the_evidence_needed)
{
    struct tempo tempo = { 0 };

    requests_to_change(&tempo, eager);
    assert_int_equal(requests_to_change(&tempo, graph), 3);
    assert_int_equal(requests_to_change(&tempo, eager), 36);
    assert_int_equal(
        requests_to_change(&tempo, (struct request){ 200, 50, 8000, .hindered = false }), 2);
    assert_int_equal(requests_to_change(&tempo, eager), 71);
}

TEST(so_does_a_run_of_launches_with_no_end)
{
    struct tempo tempo = { 0 };

    requests_to_change(&tempo, eager);
    for (int64_t now = SEC; now <= SEC + 250 * MSEC; now += 2 * MSEC)
        tempo_launched(&tempo, false, now);
    assert_true(tempo.launch_bound);
    tempo_launched(&tempo, false, SEC + 252 * MSEC);
    assert_false(tempo.launch_bound);
}

TEST(a_program_that_stops_waiting_is_protected_again)
{
    struct tempo tempo = { 0 };

    requests_to_change(&tempo, eager);
    tempo_lapsed(&tempo); /* a job that has been waited for ends so too */
    for (int i = 0; i < 3; i++) {
        assert_true(tempo.launch_bound);
        tempo_launched(&tempo, false, SEC);
        tempo_lapsed(&tempo);
    }
    assert_false(tempo.launch_bound);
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
