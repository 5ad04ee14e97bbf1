#include "base/cpus.h"

#include <sched.h>

#include "tests/test.h"

static cpu_set_t original;

static void skip_on_one_cpu(void)
{
    if (CPU_COUNT(&original) < 2)
        skip();
}

static int allowed_cpu_other_than(int unwanted)
{
    int cpu = 0;

    while (cpu == unwanted || !CPU_ISSET((size_t)cpu, &original))
        cpu++;
    return cpu;
}

static void assert_unpinned(void)
{
    cpu_set_t current;

    assert_int_equal(thread_pinned_cpu(), NO_CPU);
    assert_int_equal(sched_getaffinity(0, sizeof(current), &current), 0);
    assert_true(CPU_EQUAL(&current, &original));
}

TEST(a_thread_gets_its_cpus_back_after_any_number_of_pins)
{
    int cpu = NO_CPU;

    skip_on_one_cpu();
    for (int i = 0; i < 3; i++) {
        cpu = allowed_cpu_other_than(cpu);
        thread_pin(cpu);
        assert_int_equal(usable_cpus(), 1);
        assert_int_equal(sched_getcpu(), cpu);
    }
    thread_pin(NO_CPU);
    assert_unpinned();
    thread_pin(cpu);
    thread_leave_pinned_cpu();
    assert_unpinned();
}

TEST(the_cpus_that_an_administrator_chose_are_respected)
{
    int pinned = allowed_cpu_other_than(NO_CPU), chosen;
    cpu_set_t set;

    skip_on_one_cpu();
    chosen = allowed_cpu_other_than(pinned);
    CPU_ZERO(&set);
    CPU_SET((size_t)chosen, &set);

    thread_pin(pinned);
    assert_int_equal(sched_setaffinity(0, sizeof(set), &set), 0);
    thread_pin(NO_CPU);
    assert_int_equal(usable_cpus(), 1);
    thread_pin(pinned);
    assert_int_equal(sched_getcpu(), chosen);
    thread_leave_pinned_cpu();
    assert_int_equal(sched_getcpu(), chosen);
    assert_int_equal(sched_setaffinity(0, sizeof(original), &original), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_thread_gets_its_cpus_back_after_any_number_of_pins),
        cmocka_unit_test(the_cpus_that_an_administrator_chose_are_respected),
    };

    sched_getaffinity(0, sizeof(original), &original);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
