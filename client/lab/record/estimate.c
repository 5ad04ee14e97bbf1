#include "client/lab/record/estimate.h"

#include <string.h>

#include "core/grant.h"

/* The most threads and blocks that one CU of a typical GPU runs at once. */
#define WAVE_THREADS 2048
#define WAVE_BLOCKS 32

static bool is_cpu(const struct observation *seen)
{
    return strcmp(seen->device->backend, "cpu") == 0;
}

static bool was_finished(const int64_t *row)
{
    return row[COLUMN(OUTCOME)] == OUTCOME_OK || row[COLUMN(OUTCOME)] == OUTCOME_LATE;
}

/*
 * Prefers the span from start to end, which is more precise. That span includes any time for which
 * the job was held, so the billed time is used when it is clearly shorter.
 */
static int64_t busy_time(const int64_t *row)
{
    int64_t span_ns = row[COLUMN(START_NS)] ? row[COLUMN(END_NS)] - row[COLUMN(START_NS)] : 0;
    int64_t used_ns = row[COLUMN(USED_NS)];

    span_ns -= row[COLUMN(GAPS_NS)];
    return used_ns && span_ns - used_ns > TIGHT_ALLOWANCE_NS ? used_ns : MAX(span_ns, 0);
}

/*
 * Returns the job's time without interference. If the job does the same work every time, a small
 * excess over its usual time is attributed to other work on the device.
 */
static int64_t undisturbed(const int64_t *row, int64_t busy_ns, int64_t *usual_ns)
{
    int64_t nudge_ns = *usual_ns / 500 + 1;
    bool fixed = row[COLUMN(FLAGS)] & JOB_FLAG(FIXED);

    if (!was_finished(row))
        return MAX(busy_ns, *usual_ns);
    if (!fixed || !*usual_ns || busy_ns < *usual_ns - *usual_ns / 4)
        return *usual_ns = busy_ns;

    /* The estimate falls four times as fast as it rises, so it tracks the 20th percentile. */
    *usual_ns = busy_ns < *usual_ns ? MAX(*usual_ns - 4 * nudge_ns, busy_ns) : *usual_ns + nudge_ns;
    return busy_ns <= *usual_ns + *usual_ns / 4 ? MIN(*usual_ns, busy_ns) : busy_ns;
}

/* Rounds by up to 2%, so that similar jobs get equal steps and a replay can prepare them once. */
static int64_t rounded(double ns)
{
    int64_t unit = 1;

    for (int64_t next = 2, turn = 1; 25.0 * (double)next <= ns; turn++) {
        unit = next;
        next = turn % 3 == 1 ? unit / 2 * 5 : unit * 2;
    }
    return (int64_t)(ns / (double)unit + 0.5) * unit;
}

static struct trace_step kernel_step(const struct observation *seen, double each_ns, uint64_t waves)
{
    return (struct trace_step){
        .kind = TRACE_KERNEL,
        .amount = rounded(each_ns * seen->cus / MAX(seen->device->cus, seen->cus)),
        .block_ns = MAX(rounded(each_ns / (double)MAX(waves, 1)), TRACE_BLOCK_NS),
    };
}

/*
 * For a lease, the daemon knows at most the number of launches, the length of the longest and the
 * total of the gaps between them. The other launches get equal shares of the remaining time and of
 * the gaps.
 */
static size_t lease_steps(const struct observation *seen, int64_t solo_ns, struct trace_step *steps)
{
    int64_t longest_ns = MIN(seen->row[COLUMN(LONGEST_NS)], solo_ns);
    int64_t count = seen->row[COLUMN(LAUNCHES)];
    bool stands_out;

    if (!count && longest_ns)
        count = solo_ns / longest_ns;
    count = CLAMP(count, 1, STEPS_MAX);
    stands_out = longest_ns > 2 * solo_ns / count && longest_ns < solo_ns;
    if (stands_out) {
        *steps++ = kernel_step(seen, (double)longest_ns, 1);
        solo_ns -= longest_ns;
        count--;
    }
    *steps = kernel_step(seen, (double)solo_ns / (double)count, 1);
    steps->gap_ns = rounded((double)seen->row[COLUMN(GAPS_NS)] / (double)count);
    steps->count = (uint16_t)count;
    return 1 + stands_out;
}

static uint64_t waves_of(const struct observation *seen, const Gpuarb__StepRun *run)
{
    uint64_t per_cu = is_cpu(seen) ? 1 : CLAMP(WAVE_THREADS / MAX(run->threads, 1), 1, WAVE_BLOCKS);

    return divide_up(run->size, per_cu * seen->cus);
}

static bool is_kernel(const Gpuarb__StepRun *run)
{
    return run->kind == GPUARB__STEP_KIND__STEP_KIND_KERNEL;
}

/* Estimates the time of a run of transfers, at the speed of PCIe 5, HBM or a single CPU. */
static double usual_transfer_ns(const struct observation *seen, const Gpuarb__StepRun *run)
{
    bool on_the_bus = run->kind == GPUARB__STEP_KIND__STEP_KIND_UPLOAD ||
                      run->kind == GPUARB__STEP_KIND__STEP_KIND_DOWNLOAD;
    double bytes_per_ns = on_the_bus ? 45 : 2000;

    return run->count * (1500 + (double)run->size / (is_cpu(seen) ? 8 : bytes_per_ns));
}

/*
 * Computes the fraction of the job's time that each run of steps took. Without step times, the
 * kernels share equally the time that the estimated transfers leave.
 */
static void apportion(const struct observation *seen, size_t count, int64_t solo_ns, double *parts)
{
    Gpuarb__StepRun *const *runs = seen->steps->steps;
    double timed_ns = 0, transfers_ns = 0, kernels = 0, transfers_part;

    for (size_t i = 0; i < count; i++) {
        timed_ns += (double)runs[i]->took_ns;
        kernels += is_kernel(runs[i]) ? runs[i]->count : 0;
        transfers_ns += is_kernel(runs[i]) ? 0 : usual_transfer_ns(seen, runs[i]);
    }
    transfers_part = kernels > 0 ? MIN(transfers_ns / (double)MAX(solo_ns, 1), 0.9) : 1;
    for (size_t i = 0; i < count; i++) {
        if (timed_ns > 0)
            parts[i] = (double)runs[i]->took_ns / timed_ns;
        else if (is_kernel(runs[i]))
            parts[i] = (1 - transfers_part) * runs[i]->count / kernels;
        else
            parts[i] = transfers_part * usual_transfer_ns(seen, runs[i]) / transfers_ns;
    }
}

static struct trace_step hosted_step(const struct observation *seen, const Gpuarb__StepRun *run,
                                     double run_ns)
{
    double each_ns = run_ns / MAX(run->count, 1);
    struct trace_step step = {
        .kind = (enum trace_step_kind)MIN((unsigned)run->kind, TRACE_FILL),
        .amount = (int64_t)run->size,
        .took_ns = rounded(each_ns),
    };

    _Static_assert((int)TRACE_FILL == GPUARB__STEP_KIND__STEP_KIND_FILL,
                   "kinds are numbered alike");
    if (is_kernel(run)) {
        step = kernel_step(seen, each_ns, waves_of(seen, run));
        step.sliceable = run->sliceable != 0;
        step.name = run->kernel;
    }
    step.count = (uint16_t)run->count;
    return step;
}

size_t estimate_steps(const struct observation *seen, int64_t *usual_ns,
                      struct trace_step steps[ESTIMATED_STEPS_MAX], struct trace_receipt *receipt)
{
    size_t count = seen->steps ? MIN(seen->steps->n_steps, ESTIMATED_STEPS_MAX) : 0;
    int64_t busy_ns = busy_time(seen->row), solo_ns = undisturbed(seen->row, busy_ns, usual_ns);
    double parts[ESTIMATED_STEPS_MAX], transfers_part = 0;

    receipt->kernels_ns = busy_ns;
    if (count == 0)
        return lease_steps(seen, solo_ns, steps);
    apportion(seen, count, solo_ns, parts);
    for (size_t i = 0; i < count; i++) {
        steps[i] = hosted_step(seen, seen->steps->steps[i], parts[i] * (double)solo_ns);
        transfers_part += steps[i].kind == TRACE_KERNEL ? 0 : parts[i];
    }
    receipt->transfers_ns = MIN((int64_t)(transfers_part * (double)busy_ns + 0.5), busy_ns);
    receipt->kernels_ns -= receipt->transfers_ns;
    return count;
}
