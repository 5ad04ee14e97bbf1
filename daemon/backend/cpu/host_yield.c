/*
 * A CU's thread keeps a normal weight, takes short time slices, and yields between blocks.
 *
 * The alternatives were measured on two cores (Linux 7.3), with 220 us of urgent work that passes
 * from a client through a daemon to a runner and back while a low kernel fills the CUs. Times are
 * in us; the last column is with one unrelated busy process as well.
 *
 *                              p50    p99   low kernel   p50 beside a busy process
 *     as they come             389   1354      100%        545
 *     SCHED_BATCH              390   1460      100%        549
 *     nice 5                   385    997      101%        991
 *     SCHED_IDLE               488   2212       88%       2914
 *     short slices and yields  432    729       94%        807
 *
 * A lower weight does little for a poller, which gives up its turn whenever it yields and then
 * waits out the CU's slice; it mostly feeds unrelated work. Yielding back halves the tail. The
 * yields go through a spinner, which stops them for a while when they hand the core to such work.
 */
#include "daemon/backend/cpu/host_yield.h"

#include <pthread.h>

#define YIELD_EVERY_NS (20 * USEC)
#define IDLE_SPIN_NS (50 * USEC)

enum {
    NOT_WOKEN,
    ASLEEP,
    WOKEN,
};

void host_yield_enter_thread(void)
{
    int policy = sched_getscheduler(0) & ~SCHED_RESET_ON_FORK;

    /* A real-time policy inherited from the daemon would let any kernel freeze the host. */
    if (policy == SCHED_FIFO || policy == SCHED_RR)
        pthread_setschedparam(pthread_self(), SCHED_OTHER, &(struct sched_param){ 0 });
    thread_prefer_latency();
}

void host_yield_between_blocks(struct host_yield *yield, int64_t now)
{
    if (now - yield->spinner.yielded_ns >= YIELD_EVERY_NS)
        spinner_pause(&yield->spinner, now);
}

void host_yield_wait(struct host_yield *yield)
{
    int64_t now = clock_now(), until = now + IDLE_SPIN_NS;
    unsigned expected = NOT_WOKEN;

    while (yield->state != WOKEN && now < until && spinner_pause(&yield->spinner, now))
        now = clock_now();
    atomic_compare_exchange_strong(&yield->state, &expected, ASLEEP);
    while (yield->state != WOKEN)
        futex_wait(&yield->state, ASLEEP, NEVER);
    yield->state = NOT_WOKEN;
}

void host_yield_wake(struct host_yield *yield)
{
    if (atomic_exchange(&yield->state, WOKEN) == ASLEEP)
        futex_wake(&yield->state);
}
