#include "client/gate/gap_meter.h"

#include "base/clock.h"
#include "tests/test.h"

enum {
    LAUNCHES = 50000,
    TICK_US = 997,
};

struct loop {
    int64_t kernel_us, every_us;
    int64_t known_us; /* the cost estimate that the gate has for a kernel */
    bool waits;       /* for the device, after each launch */
    bool uncontested;
};

static unsigned samples_taken;

/* Runs the loop beside a monitor that ticks. Returns the estimated idle time, in percent. */
static int64_t idle_percent(struct gap_meter *meter, struct loop loop)
{
    static int64_t now_us = 1;
    int64_t idle_ns = 0;

    for (int i = 0; i < LAUNCHES; i++, now_us += loop.every_us) {
        int64_t until_tick_us = TICK_US - now_us % TICK_US;

        idle_ns += gap_meter_note_launch(meter, loop.known_us * USEC, 0, now_us * USEC);
        if (until_tick_us < loop.every_us &&
            gap_meter_wants_sample(meter, (now_us + until_tick_us) * USEC)) {
            gap_meter_note_sample(meter, until_tick_us > loop.kernel_us, !loop.uncontested);
            samples_taken++;
        }
        if (loop.waits)
            gap_meter_note_wait(meter);
    }
    return 100 * idle_ns / (LAUNCHES * loop.every_us * USEC);
}

TEST(the_estimate_follows_the_program)
{
    struct gap_meter meter = { 0 };

    assert_int_equal(idle_percent(&meter, (struct loop){ .kernel_us = 100, .every_us = 100 }), 0);
    assert_in_range(idle_percent(&meter, (struct loop){ .kernel_us = 20, .every_us = 100 }), 75,
                    83);
    assert_in_range(idle_percent(&meter, (struct loop){ .kernel_us = 300, .every_us = 400 }), 21,
                    29);
}

TEST(an_uncontested_program_is_sampled_seldom_and_still_followed)
{
    struct loop loop = { .kernel_us = 100, .every_us = 400 };
    struct gap_meter meter = { 0 };
    unsigned contested_samples;

    samples_taken = 0;
    idle_percent(&meter, loop);
    contested_samples = samples_taken;

    samples_taken = 0;
    loop.uncontested = true;
    loop.kernel_us = 300;
    assert_in_range(idle_percent(&meter, loop), 21, 32);
    assert_in_range(samples_taken, contested_samples / 16, contested_samples / 8);
}

TEST(waits_long_intervals_and_known_costs_are_never_discounted)
{
    const struct loop idle = { .kernel_us = 1, .every_us = 100 };
    struct gap_meter meter = { 0 };

    assert_true(idle_percent(&meter, idle) > 95);
    assert_int_equal(idle_percent(&meter, (struct loop){ .every_us = 100, .waits = true }), 0);
    assert_int_equal(idle_percent(&meter, (struct loop){ .every_us = 2000 }), 0);
    assert_in_range(idle_percent(&meter, (struct loop){ .every_us = 100, .known_us = 60 }), 39, 40);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_estimate_follows_the_program),
        cmocka_unit_test(an_uncontested_program_is_sampled_seldom_and_still_followed),
        cmocka_unit_test(waits_long_intervals_and_known_costs_are_never_discounted),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
