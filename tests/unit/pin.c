#include "base/pin.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <unistd.h>

#include "base/cpus.h"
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

/* On a loaded machine, the watchdog may lift a pin at any moment. */
static void await_pin(int cpu)
{
    int attempts = 0;

    while (!thread_pin(cpu) || sched_getcpu() != cpu || usable_cpus() != 1) {
        assert_true(++attempts < 1000);
        thread_pin(NO_CPU);
    }
}

TEST(a_thread_gets_its_cpus_back_after_any_number_of_pins)
{
    int cpu = NO_CPU;

    skip_on_one_cpu();
    for (int i = 0; i < 3; i++) {
        cpu = allowed_cpu_other_than(cpu);
        await_pin(cpu);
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
    assert_false(thread_pin(pinned));
    assert_int_equal(usable_cpus(), 1);
    assert_false(thread_pin(pinned));
    assert_int_equal(thread_pinned_cpu(), NO_CPU);
    assert_int_equal(sched_getcpu(), chosen);
    thread_leave_pinned_cpu();
    assert_int_equal(sched_getcpu(), chosen);
    assert_int_equal(sched_setaffinity(0, sizeof(original), &original), 0);
}

static bool set_policy(int policy)
{
    struct sched_param parameters = { .sched_priority = sched_get_priority_min(policy) };

    return sched_setscheduler(0, policy, &parameters) == 0;
}

TEST(a_real_time_thread_is_not_pinned)
{
    bool was_pinned;

    if (!set_policy(SCHED_FIFO))
        skip();
    was_pinned = thread_pin(sched_getcpu());
    assert_true(set_policy(SCHED_OTHER));
    assert_false(was_pinned);
    assert_unpinned();
}

static atomic_bool saw_pin_lifted;

/* Inherits the pin, and keeps that CPU from the main thread. */
static void *hog(void *unused)
{
    cpu_set_t mask;

    if (!set_policy(SCHED_FIFO))
        return unused;
    for (int64_t until = clock_now() + 10 * SEC; !saw_pin_lifted && clock_now() < until;)
        saw_pin_lifted =
            sched_getaffinity(getpid(), sizeof(mask), &mask) == 0 && CPU_COUNT(&mask) > 1;
    return unused;
}

TEST(a_thread_that_a_real_time_thread_starves_is_unpinned)
{
    pthread_t thread;

    skip_on_one_cpu();
    if (!set_policy(SCHED_FIFO))
        skip();
    assert_true(set_policy(SCHED_OTHER));
    await_pin(sched_getcpu());
    assert_int_equal(pthread_create(&thread, NULL, hog, NULL), 0);
    while (pthread_tryjoin_np(thread, NULL) == EBUSY)
        continue;
    assert_true(saw_pin_lifted);
    thread_pin(NO_CPU);
    assert_unpinned();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_thread_gets_its_cpus_back_after_any_number_of_pins),
        cmocka_unit_test(the_cpus_that_an_administrator_chose_are_respected),
        cmocka_unit_test(a_real_time_thread_is_not_pinned),
        cmocka_unit_test(a_thread_that_a_real_time_thread_starves_is_unpinned),
    };

    sched_getaffinity(0, sizeof(original), &original);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
