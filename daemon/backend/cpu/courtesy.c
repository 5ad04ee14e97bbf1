#include "daemon/backend/cpu/courtesy.h"

#define YIELD_EVERY_NS (20 * USEC)
#define IDLE_SPIN_NS (50 * USEC)

enum {
    NOT_CALLED,
    ASLEEP,
    CALLED,
};

void courtesy_enter_thread(void)
{
    thread_prefer_latency();
}

void courtesy_between_blocks(struct courtesy *courtesy, int64_t now)
{
    if (now - courtesy->spinner.yielded_ns >= YIELD_EVERY_NS)
        spinner_pause(&courtesy->spinner, now);
}

void courtesy_await_call(struct courtesy *courtesy)
{
    int64_t now = clock_now(), until = now + IDLE_SPIN_NS;
    unsigned expected = NOT_CALLED;

    while (courtesy->call != CALLED && now < until && spinner_pause(&courtesy->spinner, now))
        now = clock_now();
    atomic_compare_exchange_strong(&courtesy->call, &expected, ASLEEP);
    while (courtesy->call != CALLED)
        futex_wait(&courtesy->call, ASLEEP, NEVER);
    courtesy->call = NOT_CALLED;
}

void courtesy_call(struct courtesy *courtesy)
{
    if (atomic_exchange(&courtesy->call, CALLED) == ASLEEP)
        futex_wake(&courtesy->call);
}
