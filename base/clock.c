#include "base/clock.h"

#include <errno.h>

void sleep_until(int64_t instant)
{
    struct timespec until = to_timespec(instant);

    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL) == EINTR)
        continue;
}
