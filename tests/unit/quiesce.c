/* The test's main thread plays the runner, and starts a thread that plays the service thread. */
#include "daemon/worker/quiesce.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>

#include "base/clock.h"
#include "daemon/worker/mailbox.h"
#include "tests/test.h"

enum {
    NONE = INT32_MIN,
    RESERVATION = INT32_MAX,
    RANK = 5,
    ROUNDS = 500,
};

struct call {
    enum quiesce_kind kind;
    pthread_t thread;
    sem_t may_end;
    bool agreed;
};

static sem_t wakes;

void mailbox_wake(void)
{
    sem_post(&wakes);
}

static int reset(void **state __attribute__((unused)))
{
    return sem_init(&wakes, 0, 0);
}

static void *make_call(void *argument)
{
    struct call *call = argument;

    call->agreed = quiesce_begin(call->kind, RANK, NEVER);
    sem_wait(&call->may_end);
    quiesce_end();
    return NULL;
}

static void ask(struct call *call, enum quiesce_kind kind)
{
    call->kind = kind;
    sem_init(&call->may_end, 0, 0);
    assert_false(quiesce_is_requested());
    assert_int_equal(pthread_create(&call->thread, NULL, make_call, call), 0);
    sem_wait(&wakes);
    assert_true(quiesce_is_requested());
}

static void finish(struct call *call)
{
    sem_post(&call->may_end);
    pthread_join(call->thread, NULL);
    assert_true(call->agreed);
    assert_int_equal(sem_trywait(&wakes), 0);
    assert_false(quiesce_is_requested());
    assert_int_equal(quiesce_consider(NONE, false), NONE);
}

TEST(pinning_waits_for_higher_work_alone)
{
    struct call call;

    ask(&call, QUIESCE_LAUNCHES);
    assert_int_equal(quiesce_consider(RANK + 1, false), NONE);
    assert_int_equal(quiesce_consider(RESERVATION, true), NONE);
    assert_int_equal(quiesce_consider(RANK, true), RANK);
    assert_int_equal(quiesce_consider(RANK + 1, true), RANK); /* it holds through the call */
    finish(&call);
}

TEST(lower_work_is_held_while_the_streams_drain)
{
    struct call call;

    ask(&call, QUIESCE_DRAIN);
    assert_int_equal(quiesce_consider(RANK + 1, true), RANK);
    assert_int_equal(quiesce_consider(RANK - 1, true), RANK);
    assert_int_equal(quiesce_consider(RANK, false), RANK);
    finish(&call);
}

TEST(a_call_that_gives_up_still_holds_lower_work)
{
    assert_false(quiesce_begin(QUIESCE_LAUNCHES, -RANK, clock_now() + MSEC));
    assert_int_equal(quiesce_consider(RESERVATION, true), -RANK);
    quiesce_end();
    assert_false(quiesce_is_requested());
}

static atomic_bool calls_over;
static unsigned wrongly_agreed;
static int context; /* plain data, so that TSan sees a call that overlaps a launch */

/* Requests that the runner should agree to alternate with requests that should time out. */
static void *make_calls(void *argument)
{
    const int32_t *refused_priority = argument;

    for (int round = 0; round < ROUNDS; round++) {
        quiesce_begin(QUIESCE_LAUNCHES, RANK, NEVER);
        context++;
        quiesce_end();
        wrongly_agreed += quiesce_begin(QUIESCE_DRAIN, *refused_priority, clock_now() + 50 * USEC);
        quiesce_end();
    }
    calls_over = true;
    return NULL;
}

static void race(int32_t refused_priority, bool in_flight)
{
    pthread_t thread;
    int launches = 0;

    calls_over = false;
    context = 0;
    assert_int_equal(pthread_create(&thread, NULL, make_calls, &refused_priority), 0);
    while (!calls_over) {
        while (sem_trywait(&wakes) == 0)
            continue;
        if (!quiesce_is_requested() || quiesce_consider(RANK, in_flight) < RANK) {
            context++;
            launches++;
        }
        sleep_until(clock_now() + USEC);
    }
    pthread_join(thread, NULL);
    assert_int_equal(wrongly_agreed, 0);
    assert_int_equal(context, launches + ROUNDS);
}

TEST(no_call_is_agreed_to_beside_higher_work)
{
    race(RANK - 1, false);
}

TEST(no_draining_call_is_agreed_to_beside_work_in_flight)
{
    race(RANK, true);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(pinning_waits_for_higher_work_alone, reset),
        cmocka_unit_test_setup(lower_work_is_held_while_the_streams_drain, reset),
        cmocka_unit_test_setup(a_call_that_gives_up_still_holds_lower_work, reset),
        cmocka_unit_test_setup(no_call_is_agreed_to_beside_higher_work, reset),
        cmocka_unit_test_setup(no_draining_call_is_agreed_to_beside_work_in_flight, reset),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
