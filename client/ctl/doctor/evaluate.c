#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/timeslice.h"
#include "base/units.h"
#include "client/ctl/doctor/doctor.h"

#define SLOW_ROUND_TRIP_NS (1 * MSEC)
#define COARSE_TIMER_NS (10 * USEC)
#define SLOW_PREEMPTION_NS (DEFAULT_SLICE_NS / 2)

enum {
    LOWER_STARTS_ALLOWED = 2, /* lower jobs already in flight at the urgent release */
};

#define RUN_AGAIN "Run this again when the machine and the device are otherwise idle."

PRINTF_LIKE(3, 4)
static struct finding finding(enum verdict verdict, const char *advice, const char *format, ...)
{
    struct finding result = { .verdict = verdict, .advice = verdict == VERDICT_OK ? NULL : advice };
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(result.measured, sizeof(result.measured), format, arguments);
    va_end(arguments);
    return result;
}

struct finding evaluate_access(const struct node_access *access, bool daemon_has_gpu)
{
    if (access->present == 0)
        return finding(VERDICT_ABSENT, NULL, "no GPU's device files are visible");
    if (access->denied == 0)
        return finding(VERDICT_OK, NULL, "this user can open all %u device files", access->present);
    if (daemon_has_gpu)
        return finding(VERDICT_OK, NULL, "gpuarbd can use the GPU; this user cannot open %s",
                       access->first_denied);
    return finding(VERDICT_FAILED,
                   "Add gpuarbd's user to the group that owns the file (usually render or video), "
                   "and log in again. Give a container the device.",
                   "this user cannot open %s", access->first_denied);
}

struct finding evaluate_results(size_t wrong, size_t count)
{
    return finding(wrong ? VERDICT_FAILED : VERDICT_OK,
                   "Do not trust this device. Look in dmesg for GPU or IOMMU faults, try another "
                   "release of the driver, and report it.",
                   "%zu of %zu values wrong after copies, a fill and kernels", wrong, count);
}

struct finding evaluate_round_trip(int64_t submitted_ns, int64_t prepared_ns)
{
    return finding(MAX(submitted_ns, prepared_ns) > SLOW_ROUND_TRIP_NS ? VERDICT_WARNING
                                                                       : VERDICT_OK,
                   "Leave gpuarbd a free CPU core, and stop programs that use the GPU without it.",
                   "%s submitted, %s prepared (median)", format_duration(submitted_ns).text,
                   format_duration(prepared_ns).text);
}

struct finding evaluate_timer(const struct timer_evidence *timer)
{
    bool coarse = timer->step_ns == 0 || timer->step_ns > COARSE_TIMER_NS;
    bool skewed = 10 * timer->timed_ns < 9 * timer->spun_ns || timer->timed_ns > 2 * timer->spun_ns;

    return finding(coarse || skewed ? VERDICT_WARNING : VERDICT_OK,
                   coarse
                       ? "Receipts cannot time short jobs on this device. Try a newer driver."
                       : "Kernels and receipts disagree about time. On an idle AMD GPU, that means "
                         "that GPUARB_AMD_TICK_NS in gpuarb_kernel.h is wrong for it: report it.",
                   "steps of %s or less; a spin of %s took %s",
                   timer->step_ns ? format_duration(timer->step_ns).text : "unknown size",
                   format_duration(timer->spun_ns).text, format_duration(timer->timed_ns).text);
}

static bool never_overlapped(const struct doctor_trial *trial)
{
    return trial->lower.end_ns <= trial->release_ns ||
           trial->lower.start_ns >= trial->urgent.end_ns;
}

static struct finding inconclusive(void)
{
    return finding(VERDICT_WARNING, RUN_AGAIN, "unknown: the two jobs missed each other");
}

struct finding evaluate_ordering(const struct doctor_trial *trial)
{
    const char *advice =
        "Run gpuarbd with \"policy\": \"arbiter\". If it already has that, report it.";

    if (never_overlapped(trial))
        return inconclusive();
    if (trial->lower_starts > LOWER_STARTS_ALLOWED)
        return finding(VERDICT_FAILED, advice, "%u lower jobs started during an urgent one",
                       trial->lower_starts);
    if (trial->lower.end_ns <= trial->urgent.start_ns)
        return finding(VERDICT_FAILED, advice, "an urgent job waited %s, for all lower jobs",
                       format_duration(trial->urgent.start_ns - trial->release_ns).text);
    return finding(VERDICT_OK, NULL, "an urgent job started in %s, and lower jobs were held",
                   format_duration(trial->urgent.start_ns - trial->release_ns).text);
}

/* Passes if the urgent job ended well before the long kernel did. */
static struct finding evaluate_overtaking(const struct doctor_trial *trial, const char *who,
                                          const char *advice)
{
    int64_t took_ns = trial->urgent.end_ns - trial->release_ns;
    int64_t left_ns = trial->lower.end_ns - trial->release_ns;

    if (never_overlapped(trial))
        return inconclusive();
    return finding(2 * took_ns < left_ns ? VERDICT_OK : VERDICT_WARNING, advice,
                   "%s took %s beside a kernel with %s to go", who, format_duration(took_ns).text,
                   format_duration(left_ns).text);
}

struct finding evaluate_priority(const struct doctor_trial *trial)
{
    return evaluate_overtaking(
        trial, "an urgent job",
        "An urgent job waits for the lower kernel that is running. Keep those "
        "short, or give it CUs of its own. This also happens while an open queue above priority 0 "
        "has the highest stream priority.");
}

struct finding evaluate_side_by_side(const struct doctor_trial *trial)
{
    return evaluate_overtaking(
        trial, "the other half",
        "Partitions take turns instead of running at once. Check that gpuarbd's "
        "policy is \"arbiter\", and that no higher queue is busy.");
}

static bool stayed_in_mask(const struct gpuarb_device *device, const struct cu_usage *usage)
{
    if (strcmp(device->backend, "hip") == 0)
        return usage->id_count * device->cu_granule <= cu_set_count(&usage->granted);
    for (unsigned i = 0; i < usage->id_count; i++)
        if (usage->ids[i] >= CU_MAX || !cu_set_has(&usage->granted, usage->ids[i]))
            return false;
    return true;
}

#define MASKS_ADVICE                                                                               \
    "Do not rely on CU masks here. Try another release of the driver, and report it."

struct finding evaluate_masks(const struct gpuarb_device *device, const struct cu_usage *halves)
{
    unsigned cus_per_id = strcmp(device->backend, "hip") == 0 ? device->cu_granule : 1;
    bool kept = stayed_in_mask(device, &halves[0]) && stayed_in_mask(device, &halves[1]);

    return finding(kept ? VERDICT_OK : VERDICT_FAILED, MASKS_ADVICE,
                   "masks of %u CUs ran on %u and %u%s", cu_set_count(&halves[0].granted),
                   halves[0].id_count * cus_per_id, halves[1].id_count * cus_per_id,
                   kept ? "" : ", some outside the mask");
}

struct finding evaluate_disjoint(const struct cu_usage *halves)
{
    unsigned shared = 0;

    for (unsigned i = 0; i < halves[0].id_count; i++)
        for (unsigned j = 0; j < halves[1].id_count; j++)
            shared += halves[0].ids[i] == halves[1].ids[j];
    return finding(shared ? VERDICT_FAILED : VERDICT_OK, MASKS_ADVICE,
                   "the two halves had %u CU ids in common", shared);
}

static struct finding evaluate_default_slice(const struct preemption_evidence *evidence)
{
    const char *reason = evidence->lower.reason.text;

    if (!evidence->lower.settable)
        return finding(VERDICT_ABSENT, NULL, "%s", reason);
    return finding(
        VERDICT_WARNING,
        "Start every busy GPU program with `gpuarbctl run`, or stop it. `gpuarbctl status` "
        "lists unmanaged processes, and the contexts that cannot set their slices.",
        "the lower context has no short slice: %s", reason);
}

static const char *slow_preemption_advice(const struct preemption_evidence *evidence)
{
    if (evidence->urgent.preemptible)
        return "A queue above priority 0 or a reservation is open, so both of the doctor's "
               "contexts had short slices and had to take turns. Run this again when that queue "
               "is closed.";
    return "Stop other programs that use the GPU, and run this again. If the wait is still long, "
           "short slices do not work with this driver: set \"preemption\": false, and report it.";
}

struct finding evaluate_preemption(const struct preemption_evidence *evidence)
{
    int64_t waits[PREEMPTION_TRIALS], median_ns;
    size_t count = 0;

    if (*evidence->disabled.text)
        return finding(VERDICT_ABSENT, NULL, "%s", evidence->disabled.text);
    if (!*evidence->urgent.reason.text)
        return finding(VERDICT_ABSENT, NULL, "this gpuarbd is too old to set time slices");
    if (*evidence->no_second_worker.text)
        return finding(
            VERDICT_WARNING,
            "This check needs a second worker. Raise the tenant's quota of workers, or see "
            "gpuarbd's log for why the worker did not start.",
            "unknown: %s", evidence->no_second_worker.text);
    if (!evidence->lower.preemptible)
        return evaluate_default_slice(evidence);

    /* A job's start is stamped before its launch, so only its end shows that it had the GPU. */
    for (const struct doctor_trial *trial = evidence->trials;
         trial < evidence->trials + PREEMPTION_TRIALS; trial++)
        if (trial->release_ns >= trial->lower.start_ns && trial->release_ns < trial->lower.end_ns)
            waits[count++] = trial->urgent.end_ns - trial->release_ns;
    sort_times(waits, count);
    median_ns = count ? waits[count / 2] : 0;

    /*
     * If the waits are long, few jobs fit beside the kernel, and those few are evidence enough. A
     * few short waits prove nothing.
     */
    if (median_ns < SLOW_PREEMPTION_NS && count <= PREEMPTION_TRIALS / 2)
        return inconclusive();
    return finding(median_ns < SLOW_PREEMPTION_NS ? VERDICT_OK : VERDICT_WARNING,
                   slow_preemption_advice(evidence),
                   "an urgent job waited %s (median) for a kernel with a slice of %s",
                   format_duration(median_ns).text, format_duration(evidence->lower.slice_ns).text);
}

/*
 * Timing noise can make a good device fail, but cannot make a bad device pass. A later pass
 * therefore replaces a failure, but a later warning does not.
 */
struct finding evaluate_retry(struct finding earlier, struct finding later)
{
    return earlier.verdict == VERDICT_FAILED && later.verdict == VERDICT_WARNING ? earlier : later;
}
