/* All times in gpuarb are signed nanoseconds, and all instants are on CLOCK_MONOTONIC. */
#pragma once

#include <stdint.h>
#include <time.h>

#define USEC INT64_C(1000)
#define MSEC INT64_C(1000000)
#define SEC INT64_C(1000000000)
#define NEVER INT64_MAX

static inline int64_t clock_now(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * SEC + now.tv_nsec;
}

static inline struct timespec to_timespec(int64_t ns)
{
    return (struct timespec){ .tv_sec = ns / SEC, .tv_nsec = ns % SEC };
}

/* Returns instant + duration, saturating at NEVER. The duration must not be negative. */
static inline int64_t time_after(int64_t instant, int64_t duration)
{
    return instant > NEVER - duration ? NEVER : instant + duration;
}

void sleep_until(int64_t instant);

/* Compares two int64_t, for qsort(). sort_times() uses it to sort in ascending order. */
int compare_times(const void *a, const void *b);
void sort_times(int64_t *times, size_t count);
