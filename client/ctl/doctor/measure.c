/* The list of checks, and those checks that need only one connection. */
#include <glob.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "client/ctl/doctor/probe.h"

#define ROUNDING_NS 128 /* drivers report floats, so equal times can differ by this */

enum {
    SAMPLES = 101,
    TRIES = 3,
};

static struct finding check_results(struct probe *probe)
{
    enum {
        N = 100003,
        BYTES = N * sizeof(float),
    };
    gpuarb_queue queue = probe_open_queue(probe, 0, NULL);
    gpuarb_buffer host = { 0 }, x = { 0 }, y = { 0 };
    size_t wrong = 0;
    struct {
        float reals[N];
        uint32_t integers[N];
    } *data = NULL;

    if (!TRY(probe, gpuarb_device_alloc, queue, BYTES, &x) ||
        !TRY(probe, gpuarb_device_alloc, queue, BYTES, &y) ||
        !TRY(probe, gpuarb_host_alloc, queue, sizeof(*data), &host, (void **)&data))
        return (struct finding){ 0 };

    const struct gpuarb_step steps[] = {
        GPUARB_COPY(.to = x, .from = host, .bytes = BYTES),
        GPUARB_COPY(.to = y, .from = x, .bytes = BYTES),
        GPUARB_LAUNCH(.kernel = "saxpy", .elements = N,
                      ARGS(GPUARB_POINTER(y), GPUARB_POINTER(x), VALUE(float, 2),
                           VALUE(uint32_t, N))),
        GPUARB_COPY(.to = host, .from = y, .bytes = BYTES),
        GPUARB_FILL(.to = x, .bytes = BYTES, .value = 0xff),
        GPUARB_LAUNCH(.kernel = "iota", .elements = N,
                      ARGS(GPUARB_POINTER(x), VALUE(uint32_t, 7), VALUE(uint32_t, N / 2))),
        GPUARB_COPY(.to = host, .to_offset = BYTES, .from = x, .bytes = BYTES),
    };

    for (uint32_t i = 0; i < N; i++)
        data->reals[i] = (float)i;
    probe_run(probe, queue, steps, ARRAY_SIZE(steps));
    for (uint32_t i = 0; i < N; i++) {
        wrong += data->reals[i] != (float)(3 * i);
        wrong += data->integers[i] != (i < N / 2 ? 7 + i : UINT32_MAX);
    }
    return evaluate_results(wrong, 2 * N);
}

static int64_t median_round_trip(struct probe *probe, gpuarb_queue queue,
                                 const gpuarb_prepared *prepared)
{
    int64_t times[SAMPLES];

    for (size_t i = 0; i < SAMPLES; i++) {
        int64_t before = clock_now();
        gpuarb_job job = 0;

        if (prepared)
            (void)TRY(probe, gpuarb_start, *prepared, NULL, &job);
        else
            job = probe_submit(probe, queue, &probe_noop, 1);
        probe_wait(probe, job);
        times[i] = clock_now() - before;
    }
    sort_times(times, SAMPLES);
    return times[SAMPLES / 2];
}

static struct finding check_round_trip(struct probe *probe)
{
    gpuarb_queue queue = probe_open_queue(probe, 0, NULL);
    int64_t submitted_ns = median_round_trip(probe, queue, NULL);
    gpuarb_prepared prepared = { 0 };

    (void)TRY(probe, gpuarb_prepare, queue, &probe_noop, 1, &prepared);
    return evaluate_round_trip(submitted_ns, median_round_trip(probe, queue, &prepared));
}

static struct finding check_timer(struct probe *probe)
{
    struct timer_evidence timer = { .spun_ns = 5 * MSEC, .timed_ns = NEVER };
    gpuarb_queue queue = probe_open_queue(probe, 0, NULL);
    int64_t times[SAMPLES];

    for (int64_t i = 0; i < SAMPLES; i++)
        times[i] = probe_run(probe, queue, &(struct gpuarb_step)SPIN(i * 250), 1);
    sort_times(times, SAMPLES);
    for (size_t i = 1; i < SAMPLES; i++) {
        int64_t step_ns = times[i] - times[i - 1];

        if (step_ns > ROUNDING_NS && (timer.step_ns == 0 || step_ns < timer.step_ns))
            timer.step_ns = step_ns;
    }
    for (int i = 0; i < 5; i++) {
        int64_t timed_ns = probe_run(probe, queue, &(struct gpuarb_step)SPIN(timer.spun_ns), 1);

        timer.timed_ns = MIN(timer.timed_ns, timed_ns);
    }
    return evaluate_timer(&timer);
}

/* Each kernel here has one thread, so only the arbiter keeps the kernels from overlapping. */
static struct finding check_ordering(struct probe *probe)
{
    gpuarb_queue lower = probe_open_queue(probe, LOW_PRIORITY, NULL),
                 urgent = probe_open_queue(probe, 0, NULL);
    gpuarb_job jobs[200];
    struct doctor_trial trial;

    probe_run(probe, urgent, &probe_noop, 1);
    for (size_t i = 0; i < ARRAY_SIZE(jobs); i++)
        jobs[i] = probe_submit(probe, lower, &(struct gpuarb_step)SPIN(2 * MSEC), 1);
    probe_wait(probe, jobs[0]);
    trial = probe_run_urgent(probe, urgent, &(struct gpuarb_step)SPIN(40 * MSEC));
    (void)TRY(probe, gpuarb_queue_close, lower);

    for (size_t i = 1; i < ARRAY_SIZE(jobs); i++) {
        struct gpuarb_receipt receipt = probe_wait(probe, jobs[i]);

        trial.lower.end_ns = receipt.outcome == GPUARB_CANCELLED ? NEVER : receipt.end_ns;
        trial.lower_starts +=
            receipt.start_ns > trial.urgent.start_ns && receipt.start_ns < trial.urgent.end_ns;
    }
    return evaluate_ordering(&trial);
}

/* Starts one long kernel on the first queue, and then times an empty job on the second. */
static struct doctor_trial run_beside_kernel(struct probe *probe, gpuarb_queue first,
                                             gpuarb_queue second, uint32_t blocks, int64_t hold_ns)
{
    gpuarb_job kernel;
    struct doctor_trial trial;

    probe_run(probe, first, &probe_noop, 1);
    probe_run(probe, second, &probe_noop, 1);
    kernel = probe_start_long_kernel(probe, first, blocks, hold_ns);
    trial = probe_run_urgent(probe, second, &probe_noop);
    trial.lower = probe_span(probe_wait(probe, kernel));
    return trial;
}

/*
 * Tests the hardware's stream priorities. The arbiter cannot stop a running kernel, so only the
 * hardware can let a job overtake a kernel that fills the device.
 */
static struct finding check_priority(struct probe *probe)
{
    const int64_t hold_ns = 500 * USEC;
    const uint32_t sample = 32 * probe->device.cus;
    gpuarb_queue lower, urgent;
    struct gpuarb_receipt calibration;
    struct doctor_trial trial;
    int64_t scale;

    if (probe->device.priority_levels < 2)
        return (struct finding){ VERDICT_ABSENT, "this driver's streams have no priorities", NULL };
    lower = probe_open_queue(probe, LOW_PRIORITY, NULL);
    urgent = probe_open_queue(probe, 0, NULL);
    calibration = probe_wait(probe, probe_record_cus(probe, lower, sample, hold_ns).job);
    scale =
        LONG_KERNEL_NS / CLAMP(calibration.end_ns - calibration.start_ns, hold_ns, LONG_KERNEL_NS);
    trial = run_beside_kernel(probe, lower, urgent, sample * (uint32_t)scale, hold_ns);
    return evaluate_priority(&trial);
}

static const struct finding no_masks = {
    VERDICT_ABSENT,
    "this device cannot be divided (on AMD, unset ROC_GLOBAL_CU_MASK and HSA_CU_MASK)", NULL
};

/* Returns the number of CUs in half of the device, or 0 if the device cannot be divided. */
static unsigned half_of(const struct gpuarb_device *device)
{
    return device->cu_granule ? device->cus / device->cu_granule / 2 * device->cu_granule : 0;
}

static void add_id(struct cu_usage *usage, uint32_t id)
{
    for (unsigned i = 0; i < usage->id_count; i++)
        if (usage->ids[i] == id)
            return;
    if (usage->id_count < ARRAY_SIZE(usage->ids))
        usage->ids[usage->id_count++] = id;
}

/*
 * Runs a kernel on each half of the device, and records the CUs that it used. Each kernel has
 * enough blocks to cover the whole device if its mask is ignored. Returns false if the device
 * cannot be divided.
 */
static bool measure_halves(struct probe *probe, struct cu_usage halves[2])
{
    const unsigned half = half_of(&probe->device), blocks = 16 * probe->device.cus;

    for (unsigned i = 0; half && i < 2; i++) {
        struct cu_recording recording;

        halves[i] = (struct cu_usage){ .granted = cu_set_range(i * half, half) };
        recording =
            probe_record_cus(probe, probe_open_queue(probe, 0, &halves[i].granted), blocks, MSEC);
        probe_wait(probe, recording.job);
        for (unsigned block = 0; recording.ids && block < blocks; block++)
            add_id(&halves[i], recording.ids[block]);
    }
    return half > 0;
}

static struct finding check_masks(struct probe *probe)
{
    struct cu_usage halves[2];

    return measure_halves(probe, halves) ? evaluate_masks(&probe->device, halves) : no_masks;
}

static struct finding check_disjoint(struct probe *probe)
{
    struct cu_usage halves[2];

    return measure_halves(probe, halves) ? evaluate_disjoint(halves) : no_masks;
}

/*
 * The long kernel has the higher priority, so the other job can run beside it only because their
 * CUs are disjoint.
 */
static struct finding check_side_by_side(struct probe *probe)
{
    const unsigned half = half_of(&probe->device);
    const struct cu_set first = cu_set_range(0, half), second = cu_set_range(half, half);
    struct doctor_trial trial;

    if (half == 0)
        return no_masks;
    trial = run_beside_kernel(probe, probe_open_queue(probe, 0, &first),
                              probe_open_queue(probe, LOW_PRIORITY, &second), 1, LONG_KERNEL_NS);
    return evaluate_side_by_side(&trial);
}

const struct doctor_check doctor_checks[DEVICE_CHECKS] = {
    { "results", "hardware", .run = check_results },
    { "round trip", "both", .run = check_round_trip },
    { "timer", "hardware", .run = check_timer },
    { "ordering", "arbiter", .run = check_ordering, .retry_failure = true },
    { "priority", "hardware", .run = check_priority },
    { "masks", "hardware", .run = check_masks },
    { "disjoint", "hardware", .run = check_disjoint },
    { "side by side", "both", .run = check_side_by_side },
    { "preemption", "both", .run = doctor_check_preemption },
};

static struct finding try_check(const struct doctor_check *check, const char *socket,
                                uint32_t device)
{
    struct probe probe;
    struct finding finding = { 0 };

    if (probe_connect(&probe, socket, device, 0))
        finding = check->run(&probe);
    gpuarb_disconnect(probe.client);
    if (probe.error) {
        finding = (struct finding){
            .verdict = VERDICT_FAILED,
            .advice = "gpuarbd's log says more.",
        };
        snprintf(finding.measured, sizeof(finding.measured), "%s", probe.why.text);
    }
    return finding;
}

static bool may_be_noise(const struct doctor_check *check, enum verdict verdict)
{
    return verdict == VERDICT_WARNING || (verdict == VERDICT_FAILED && check->retry_failure);
}

struct finding doctor_run_check(const struct doctor_check *check, const char *socket,
                                uint32_t device)
{
    struct finding finding = try_check(check, socket, device);

    for (int tries = 1; tries < TRIES && may_be_noise(check, finding.verdict); tries++)
        finding = evaluate_retry(finding, try_check(check, socket, device));
    return finding;
}

struct node_access doctor_measure_access(void)
{
    /* Other vendors have render nodes too, so render nodes count only if AMD's /dev/kfd exists. */
    const char *pattern = access("/dev/kfd", F_OK) == 0
                              ? "/dev/{kfd,dri/renderD*,nvidiactl,nvidia-uvm,nvidia[0-9]*}"
                              : "/dev/{nvidiactl,nvidia-uvm,nvidia[0-9]*,nvmap,nvgpu/*/ctrl,dxg}";
    struct node_access nodes = { 0 };
    glob_t found;

    if (glob(pattern, GLOB_BRACE, NULL, &found) != 0)
        return nodes;
    for (; nodes.present < found.gl_pathc; nodes.present++) {
        const char *path = found.gl_pathv[nodes.present];

        if (access(path, R_OK | W_OK) != 0 && nodes.denied++ == 0)
            snprintf(nodes.first_denied, sizeof(nodes.first_denied), "%s", path);
    }
    globfree(&found);
    return nodes;
}
