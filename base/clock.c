#include "base/clock.h"

#include <errno.h>
#include <stdlib.h>

#include "base/util.h"

void sleep_until(int64_t instant)
{
    struct timespec until = to_timespec(instant);

    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL) == EINTR)
        continue;
}

int compare_times(const void *a, const void *b)
{
    return COMPARE(*(const int64_t *)a, *(const int64_t *)b);
}

void sort_times(int64_t *times, size_t count)
{
    qsort(times, count, sizeof(*times), compare_times);
}
