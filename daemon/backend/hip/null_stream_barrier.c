#include "daemon/backend/hip/null_stream_barrier.h"

#include <stdatomic.h>

#include "base/clock.h"

#define POLL_EVERY_NS (100 * USEC)
#define QUICK_NS (1 * MSEC)
#define TIMEOUT_NS (5 * SEC)

enum {
    ROUNDS = 4, /* streams that are never idle must not starve the service thread */
};

/* An operation is counted under the epoch in which it began, so a waiter can ignore newer work. */
static atomic_uint epoch;
static atomic_uint in_flight[2];

unsigned null_stream_barrier_enter(void)
{
    unsigned ticket = epoch % 2;

    in_flight[ticket]++;
    return ticket;
}

void null_stream_barrier_leave(unsigned ticket)
{
    in_flight[ticket]--;
}

void null_stream_barrier_wait(void)
{
    int64_t now = clock_now(), give_up = now + TIMEOUT_NS;

    for (int round = 0; round < ROUNDS && in_flight[0] + in_flight[1] > 0; round++) {
        unsigned older = epoch++ % 2;
        int64_t start = now;

        for (; in_flight[older] > 0 && now < give_up; now = clock_now())
            sleep_until(now + POLL_EVERY_NS);
        if (now - start <= QUICK_NS)
            return;
    }
}
