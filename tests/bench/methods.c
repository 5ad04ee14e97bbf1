/* The ways to measure a party. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/bench/bench.h"

enum {
    WARM_UP_ARRIVALS = 40,
};

static int compare_times(const void *a, const void *b)
{
    int64_t left = *(const int64_t *)a, right = *(const int64_t *)b;

    return (left > right) - (left < right);
}

static int compare_totals(const void *a, const void *b)
{
    return compare_times(&((const struct sample *)a)->total_ns,
                         &((const struct sample *)b)->total_ns);
}

static struct percentiles percentiles_of(int64_t *times, size_t count)
{
    size_t median = count / 2, p99 = count * 99 / 100;

    qsort(times, count, sizeof(*times), compare_times);
    return (struct percentiles){ (double)times[median] / USEC, (double)times[p99] / USEC };
}

static int summarise(struct sample *samples, unsigned count, struct result *result,
                     struct reason *why)
{
    int64_t *times = calloc(count, sizeof(*times));
    unsigned slowest = (unsigned)divide_up(count, 50);

    if (!times)
        return fail_no_memory(why);
    qsort(samples, count, sizeof(*samples), compare_totals);
    for (unsigned i = 0; i < count; i++)
        times[i] = samples[i].total_ns;
    result->samples = count;
    result->latency = percentiles_of(times, count);

    for (unsigned phase = 0; phase < PHASES; phase++) {
        for (unsigned i = 0; i < count; i++)
            times[i] = samples[i].phase_ns[phase];
        for (unsigned i = count - slowest; i < count; i++)
            result->slowest_phase_us[phase] += (double)times[i] / USEC / slowest;
        result->phases[phase] = percentiles_of(times, count);
    }
    free(times);
    return 0;
}

static double per_second(uint64_t count, int64_t since)
{
    return (double)count * SEC / (double)(clock_now() - since);
}

/* It spins, since a core that has slept would slow the job that follows. */
static void await_arrival(int64_t *arrival, unsigned short seed[3])
{
    int64_t gap = 4 * MSEC + nrand48(seed) % (2 * MSEC), soonest = clock_now() + 500 * USEC;

    *arrival = MAX(*arrival + gap, soonest);
    while (clock_now() < *arrival)
        continue;
}

static int run_jobs(const struct route *route, bool spaced, struct sample *samples, unsigned count,
                    struct reason *why)
{
    unsigned short seed[3] = { 1, 2, 3 };
    int64_t arrival = clock_now();
    int r = 0;

    for (unsigned i = 0; r == 0 && i < count; i++) {
        if (spaced)
            await_arrival(&arrival, seed);
        r = route->run(&samples[i], why);
    }
    return r;
}

static int measure_latency(const struct trial *trial, bool spaced, const struct progress *neighbour,
                           struct result *result, struct reason *why)
{
    const struct route *route = trial->subject.route;
    struct sample *samples = calloc(trial->jobs, sizeof(*samples));
    unsigned warm_up = spaced ? MIN(trial->jobs, WARM_UP_ARRIVALS) : trial->jobs / 5;
    int r = samples ? route->open(&trial->subject, why) : fail_no_memory(why);

    if (r == 0)
        r = run_jobs(route, spaced, samples, warm_up, why);
    if (r == 0) {
        uint64_t kernels_before = neighbour->kernels;
        int64_t began = clock_now();

        r = run_jobs(route, spaced, samples, trial->jobs, why);
        result->neighbour_kernels_per_s = per_second(neighbour->kernels - kernels_before, began);
    }
    if (r == 0)
        r = summarise(samples, trial->jobs, result, why);
    free(samples);
    return r;
}

int measure_back_to_back(const struct trial *trial, const struct progress *neighbour,
                         struct result *result, struct reason *why)
{
    return measure_latency(trial, false, neighbour, result, why);
}

int measure_arrivals(const struct trial *trial, const struct progress *neighbour,
                     struct result *result, struct reason *why)
{
    return measure_latency(trial, true, neighbour, result, why);
}

int measure_rate(const struct trial *trial, const struct progress *neighbour, struct result *result,
                 struct reason *why)
{
    const struct route *route = trial->subject.route;
    struct progress progress = { 0 };
    int64_t began;
    int r = route->open(&trial->subject, why);

    (void)neighbour;
    if (r == 0)
        r = route->pipeline(trial->jobs / 5, &progress, why);
    began = clock_now();
    if (r == 0)
        r = route->pipeline(trial->jobs, &progress, why);
    result->samples = trial->jobs;
    result->kernels_per_s = per_second((uint64_t)trial->jobs * trial->subject.launches, began);
    return r;
}

static int read_resident_mib(pid_t pid, double *mib, struct reason *why)
{
    char path[64], line[256];
    const char *second_field;
    FILE *file;

    snprintf(path, sizeof(path), "/proc/%d/statm", pid);
    file = fopen(path, "re");
    if (!file)
        return fail_errno(why, "%s", path);
    second_field = fgets(line, sizeof(line), file) ? strchr(line, ' ') : NULL;
    fclose(file);
    if (!second_field)
        return fail(why, -EIO, "%s has no resident size", path);
    *mib = strtod(second_field, NULL) * getpagesize() / MIB;
    return 0;
}

static int read_cpu_ns(pid_t pid, int64_t *ns, struct reason *why)
{
    struct timespec used;
    clockid_t clock;

    if (clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &used) < 0)
        return fail(why, -ESRCH, "cannot read gpuarbd's CPU time");
    *ns = used.tv_sec * SEC + used.tv_nsec;
    return 0;
}

int measure_footprint(const struct trial *trial, const struct progress *neighbour,
                      struct result *result, struct reason *why)
{
    const struct route *route = trial->subject.route;
    int64_t cpu_before, cpu_after;
    struct sample sample;
    int r = 0;

    (void)neighbour;
    for (unsigned i = 0; r == 0 && i < trial->jobs; i++) {
        r = route->open(&trial->subject, why);
        if (r == 0)
            r = route->run(&sample, why);
    }
    if (r < 0)
        return r;

    sleep_until(clock_now() + 200 * MSEC); /* past any polling that follows work */
    r = read_cpu_ns(bench.daemon, &cpu_before, why);
    sleep_until(clock_now() + SEC);
    if (r == 0)
        r = read_cpu_ns(bench.daemon, &cpu_after, why);
    if (r < 0)
        return r;
    result->samples = 1;
    result->cpu_percent = 100.0 * (double)(cpu_after - cpu_before) / SEC;
    return read_resident_mib(bench.daemon, &result->resident_mib, why);
}
