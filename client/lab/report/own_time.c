#include "client/lab/report/own_time.h"

#include <string.h>

#include "base/array.h"
#include "base/json.h"
#include "client/lab/simulator/machine.h"

enum {
    GAPS_MAX = 200000, /* more would make the page slow to open */
    LENGTH_CLASSES = 64,
};

struct step_times {
    double kernels_ns, transfers_ns, gaps_ns, cu_share;
};

bool trace_was_played(const struct trace *trace)
{
    const char *origin = trace->header.origin;

    return origin && (strcmp(origin, "replay") == 0 || strcmp(origin, "simulation") == 0);
}

static struct step_times add_up_steps(const struct trace *trace, const struct trace_series *series)
{
    const struct cu_set *cus = series->receipt.cus;
    const struct trace_device *device = cus ? trace_device_of(trace, series->queue) : NULL;
    struct step_times times = { .cu_share = 1 };

    if (device && device->cus)
        times.cu_share = CLAMP(cu_set_count(cus), 1, device->cus) / (double)device->cus;
    for (size_t n = 0; n < series->step_count; n++) {
        const struct trace_step *step = &series->steps[n];

        *(step->kind == TRACE_KERNEL ? &times.kernels_ns : &times.transfers_ns) +=
            step->count * usual_step_ns(step, times.cu_share);
        times.gaps_ns += step->count * (double)step->gap_ns;
    }
    return times;
}

/* Only a simulation plays gaps, and only those of leased jobs. */
static bool had_its_gaps(const struct trace *trace, const struct trace_series *series)
{
    return !trace_was_played(trace) ||
           (series->leased && strcmp(trace->header.origin, "simulation") == 0);
}

/* The gaps get at most the time that the steps leave. */
static double idle_time(const struct trace *trace, const struct trace_series *series,
                        const struct step_times *times)
{
    const struct trace_receipt *receipt = &series->receipt;
    double spare_ns =
        (double)(receipt->end_ns - receipt->start_ns) - times->kernels_ns - times->transfers_ns;

    if (!receipt->outcome || receipt->start_ns == TRACE_UNKNOWN || !had_its_gaps(trace, series))
        return 0;
    return CLAMP(spare_ns, 0, times->gaps_ns);
}

static int64_t whole_ns(double ns)
{
    return (int64_t)MIN(ns, (double)JSON_INTEGER_MAX);
}

struct own_time own_time_of(const struct trace *trace, const struct trace_series *series)
{
    const struct trace_receipt *receipt = &series->receipt;
    const struct step_times times = add_up_steps(trace, series);
    struct own_time own = { receipt->kernels_ns, receipt->transfers_ns,
                            whole_ns(idle_time(trace, series, &times)) };
    bool completed = receipt->outcome == TRACE_OK || receipt->outcome == TRACE_LATE;

    if (!own.kernels_ns && !own.transfers_ns && completed && trace_was_played(trace)) {
        own.kernels_ns = whole_ns(times.kernels_ns);
        own.transfers_ns = whole_ns(times.transfers_ns);
    }
    return own;
}

/* Returns the least power of two for which at most GAPS_MAX gaps are that long or longer. */
static uint64_t shortest_listed_gap(const struct trace *trace)
{
    uint64_t counts[LENGTH_CLASSES] = { 0 }, total = 0;
    unsigned bits = LENGTH_CLASSES - 1;

    for (size_t i = 0; i < trace->series_count; i++) {
        const struct trace_step *steps = trace->series[i].steps;

        for (size_t n = 0; n < trace->series[i].step_count; n++)
            if (steps[n].gap_ns)
                counts[63 - __builtin_clzll((uint64_t)steps[n].gap_ns)] += steps[n].count;
    }
    while (bits > 0 && (total += counts[bits - 1]) <= GAPS_MAX)
        bits--;
    return UINT64_C(1) << bits;
}

struct gap_list {
    struct job_gap *gaps;
    size_t count;
    uint64_t shortest_ns;
};

/* A trace does not say when each step ran, so the steps are stretched evenly to fill the job. */
static int add_gaps(struct gap_list *list, const struct trace *trace,
                    const struct trace_series *series, size_t number, struct reason *why)
{
    const struct trace_receipt *receipt = &series->receipt;
    const struct step_times times = add_up_steps(trace, series);
    double idle_ns = idle_time(trace, series, &times), at_ns = 0;
    double stretch = ((double)(receipt->end_ns - receipt->start_ns) - idle_ns) /
                     MAX(times.kernels_ns + times.transfers_ns, 1);
    int r = 0;

    if (idle_ns == 0)
        return 0;
    for (size_t n = 0; n < series->step_count; n++) {
        const struct trace_step *step = &series->steps[n];
        double gap_ns = (double)step->gap_ns * idle_ns / times.gaps_ns;
        double each_ns = gap_ns + stretch * usual_step_ns(step, times.cu_share);
        unsigned listed = (uint64_t)step->gap_ns >= list->shortest_ns ? step->count : 0;

        for (unsigned i = 0; r == 0 && i < listed; i++) {
            int64_t start_ns = receipt->start_ns + (int64_t)(at_ns + i * each_ns);
            struct job_gap gap = { series->queue, number, start_ns, start_ns + (int64_t)gap_ns };

            r = array_append((void *)&list->gaps, &list->count, &gap, sizeof(gap), why);
        }
        at_ns += step->count * each_ns;
    }
    return r;
}

int own_time_list_gaps(const struct trace *trace, struct trace_job *const *jobs,
                       struct job_gap **gaps, size_t *count, struct reason *why)
{
    struct gap_list list = { .shortest_ns = shortest_listed_gap(trace) };
    int r = 0;

    for (size_t queue = 0; queue < trace->queue_count; queue++)
        for (size_t i = 0; r == 0 && i < trace->queues[queue].job_count; i++)
            r = add_gaps(&list, trace, jobs[queue][i].series, i, why);
    *gaps = list.gaps;
    *count = list.count;
    return r;
}
