#include "client/gate/launch_predictor.h"

#include "base/clock.h"
#include "base/util.h"
#include "tests/test.h"

#define LEAST_NS (30 * USEC)
#define MOST_NS (200 * USEC)

struct step {
    int64_t cost_us, think_us; /* on the device, and until the next launch is ready */
    struct launch_prediction prediction;
};

static void repeat(struct step *steps, size_t count, int rounds)
{
    for (int round = 0; round < rounds; round++)
        for (size_t i = 0; i < count; i++)
            launch_prediction_learn_lead(
                &steps[i].prediction, steps[i].cost_us * USEC, steps[i].think_us * USEC,
                MAX(steps[(i + 1) % count].prediction.lead_ns, LEAST_NS), MOST_NS);
}

#define assert_lead(step, us)                                                                      \
    assert_in_range((step).prediction.lead_ns + USEC, (us) * USEC, ((us) + 2) * USEC)

TEST(short_launches_go_early_enough_to_cover_the_programs_thinking)
{
    struct step steps[] = {
        { 500, 40, { 0 } }, { 20, 10, { 0 } }, { 5, 45, { 0 } }, { 2, 50, { 0 } }
    };

    repeat(steps, ARRAY_SIZE(steps), 30);
    assert_lead(steps[3], 30 + 48);
    assert_lead(steps[2], 30 + 48 + 40);
    assert_lead(steps[1], 30 + 48 + 40 - 10);
    assert_lead(steps[0], 0);
}

TEST(a_lead_is_bounded_and_is_given_up_when_no_longer_needed)
{
    struct step steps[] = { { 500, 10, { 0 } }, { 5, 100000, { 0 } } };

    repeat(steps, ARRAY_SIZE(steps), 30);
    assert_lead(steps[1], 200);
    steps[1] = (struct step){ 100, 10, steps[1].prediction };
    repeat(steps, ARRAY_SIZE(steps), 60);
    assert_lead(steps[1], 0);
}

TEST(it_takes_two_stops_to_stop_expecting_more)
{
    struct launch_prediction prediction = { 0 };

    launch_prediction_learn_resumption(&prediction, false);
    assert_false(prediction.resumes);
    launch_prediction_learn_resumption(&prediction, true);
    launch_prediction_learn_resumption(&prediction, false);
    assert_true(prediction.resumes);
    launch_prediction_learn_resumption(&prediction, false);
    assert_false(prediction.resumes);
}

TEST(no_launch_inherits_the_prediction_of_another)
{
    static struct launch_predictor predictor;

    for (uint64_t i = 0; i < 4 * LAUNCH_PREDICTIONS; i++) {
        const struct work_key key = { .shape = UINT64_C(7) << 40, .detail = i };

        assert_int_equal(launch_predictor_find(&predictor, key)->lead_ns, 0);
        launch_predictor_find(&predictor, key)->lead_ns = 5;
        assert_int_equal(launch_predictor_find(&predictor, key)->lead_ns, 5);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(short_launches_go_early_enough_to_cover_the_programs_thinking),
        cmocka_unit_test(a_lead_is_bounded_and_is_given_up_when_no_longer_needed),
        cmocka_unit_test(it_takes_two_stops_to_stop_expecting_more),
        cmocka_unit_test(no_launch_inherits_the_prediction_of_another),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
