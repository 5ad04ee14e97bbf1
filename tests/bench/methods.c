/* The ways to measure a party. */
#include <pthread.h>
#include <stdlib.h>

#include "tests/bench/bench.h"

#define WARM_UP_NS (200 * MSEC)
#define SOLO_NS (500 * MSEC)
#define RIVALS_SETTLE_NS (200 * MSEC)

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
    for (unsigned i = 0; i < count; i++)
        times[i] = samples[i].total_ns - samples[i].phase_ns[PHASE_TO_SEEN];
    result->to_end = percentiles_of(times, count);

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

struct arrivals arrivals_from(int64_t start_ns, int64_t period_ns)
{
    return (struct arrivals){ period_ns, start_ns, { 1, 2, 3 } };
}

int64_t arrivals_next(struct arrivals *arrivals)
{
    arrivals->last_ns +=
        arrivals->period_ns ? arrivals->period_ns : 4 * MSEC + nrand48(arrivals->seed) % (2 * MSEC);
    return arrivals->last_ns;
}

/*
 * Waits for the next arrival by spinning, since a core that has slept would slow the next job. If
 * the last job ran past an arrival, periodic arrivals skip it and keep their phase, while random
 * arrivals are pushed back.
 */
static void await_arrival(struct arrivals *arrivals)
{
    int64_t now = clock_now();

    while (arrivals_next(arrivals) < now && arrivals->period_ns)
        continue;
    if (!arrivals->period_ns)
        arrivals->last_ns = MAX(arrivals->last_ns, now + 500 * USEC);
    while (clock_now() < arrivals->last_ns)
        continue;
}

/* Runs the jobs one at a time: at their arrival times, or back to back if arrivals is NULL. */
static int run_jobs(const struct route *route, struct arrivals *arrivals, struct sample *samples,
                    unsigned count, struct reason *why)
{
    int r = 0;

    for (unsigned i = 0; r == 0 && i < count; i++) {
        if (arrivals)
            await_arrival(arrivals);
        r = route->run(&samples[i], why);
        trial_heartbeat();
    }
    return r;
}

static int measure_latency(const struct trial *trial, bool spaced, const struct progress *neighbour,
                           struct result *result, struct reason *why)
{
    const struct route *route = trial->subject.route;
    struct sample *samples = calloc(trial->jobs, sizeof(*samples));
    int r = samples ? route->open(&trial->subject, why) : fail_no_memory(why);
    struct arrivals arrivals = arrivals_from(clock_now(), trial->subject.contract.period_ns);

    for (int64_t warm = clock_now() + MAX(trial->warm_up_ns, WARM_UP_NS);
         r == 0 && clock_now() < warm;)
        r = run_jobs(route, spaced ? &arrivals : NULL, samples, 1, why);
    if (r == 0) {
        int64_t cpu_before = daemon_cpu_ns(true);
        uint64_t kernels = neighbour->kernels, allocations = neighbour->allocations;
        int64_t began = clock_now();

        r = run_jobs(route, spaced ? &arrivals : NULL, samples, trial->jobs, why);
        result->neighbour_kernels_per_s = per_second(neighbour->kernels - kernels, began);
        result->neighbour_allocations_per_s =
            per_second(neighbour->allocations - allocations, began);
        result->cpu_percent =
            100 * per_second(MAX(daemon_cpu_ns(true) - cpu_before, 0), began) / SEC;
    }
    if (r == 0)
        r = summarise(samples, trial->jobs, result, why);
    if (route->hosted)
        result->cus = granted_cus();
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

static int time_pipeline(const struct party *party, unsigned jobs, struct result *result,
                         struct reason *why)
{
    struct progress progress = { 0 };
    int64_t began = clock_now();
    int r = party->route->pipeline(jobs, &progress, why);

    result->samples = jobs;
    result->kernels_per_s = per_second((uint64_t)jobs * party->launches, began);
    trial_heartbeat();
    return r;
}

int measure_rate(const struct trial *trial, const struct progress *neighbour, struct result *result,
                 struct reason *why)
{
    int r = trial->subject.route->open(&trial->subject, why);

    (void)neighbour;
    if (r == 0)
        r = time_pipeline(&trial->subject, trial->jobs / 5, result, why);
    return r < 0 ? r : time_pipeline(&trial->subject, trial->jobs, result, why);
}

/* Each warm-up round doubles the job count. The last round's rate gives the count for SOLO_NS. */
int measure_solo_rate(const struct trial *trial, const struct progress *neighbour,
                      struct result *result, struct reason *why)
{
    const struct party *party = &trial->subject;
    int r = party->route->open(party, why);
    int64_t warm;

    (void)neighbour;
    if (r == 0)
        r = time_pipeline(party, 1, result, why);
    warm = clock_now() + WARM_UP_NS;
    while (r == 0 && clock_now() < warm)
        r = time_pipeline(party, 2 * result->samples, result, why);
    if (r < 0)
        return r;
    return time_pipeline(party,
                         1 + (unsigned)(result->kernels_per_s / party->launches * SOLO_NS / SEC),
                         result, why);
}

struct flood {
    const struct route *route;
    struct progress progress;
    int error;
    struct reason *why;
};

static void *keep_flooding(void *argument)
{
    struct flood *flood = argument;

    flood->error = flood->route->pipeline(UINT64_MAX, &flood->progress, flood->why);
    flood->progress.stop = true;
    return NULL;
}

static void watch_rivals(const struct progress *own, const struct progress *neighbour,
                         int64_t window_ns, struct result *result)
{
    uint64_t own_kernels, neighbour_kernels;
    int64_t began;

    while (own->kernels == 0 && !own->stop)
        sleep_until(clock_now() + MSEC);
    sleep_until(clock_now() + RIVALS_SETTLE_NS);
    began = clock_now();
    own_kernels = own->kernels;
    neighbour_kernels = neighbour->kernels;
    sleep_until(began + window_ns);
    result->kernels_per_s = per_second(own->kernels - own_kernels, began);
    result->neighbour_kernels_per_s = per_second(neighbour->kernels - neighbour_kernels, began);
    result->samples = 1;
}

int measure_rivalry(const struct trial *trial, const struct progress *neighbour,
                    struct result *result, struct reason *why)
{
    struct flood flood = { .route = trial->subject.route, .why = why };
    pthread_t thread;
    int r = flood.route->open(&trial->subject, why);

    if (r < 0)
        return r;
    if (pthread_create(&thread, NULL, keep_flooding, &flood) != 0)
        return fail(why, -EAGAIN, "cannot start a thread");
    watch_rivals(&flood.progress, neighbour, trial->jobs * MSEC, result);
    flood.progress.stop = true;
    pthread_join(thread, NULL);
    return flood.error;
}

int measure_footprint(const struct trial *trial, const struct progress *neighbour,
                      struct result *result, struct reason *why)
{
    const struct route *route = trial->subject.route;
    int64_t own_before, all_before;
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

    sleep_until(clock_now() + 200 * MSEC); /* outlasts the polling that follows a job */
    own_before = daemon_cpu_ns(false);
    all_before = daemon_cpu_ns(true);
    sleep_until(clock_now() + SEC);
    result->samples = 1;
    result->figures[0] = 100.0 * (double)(daemon_cpu_ns(false) - own_before) / SEC;
    result->cpu_percent = 100.0 * (double)(daemon_cpu_ns(true) - all_before) / SEC;
    result->resident_mib = daemon_footprint(false).resident_kib / KIB;
    return 0;
}
