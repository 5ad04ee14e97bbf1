/* The list of checks, and those checks that need only one connection. */
#include <glob.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "client/ctl/doctor/patient.h"

#define ROUNDING_NS 128 /* drivers give times as floats, so equal ones can differ by this much */

enum {
    SAMPLES = 101,
    TRIES = 3,
};

static struct finding check_results(struct patient *patient)
{
    enum {
        N = 100003,
        BYTES = N * sizeof(float),
    };
    gpuarb_queue queue = patient_open_queue(patient, 0, NULL);
    gpuarb_buffer host = { 0 }, x = { 0 }, y = { 0 };
    size_t wrong = 0;
    struct {
        float reals[N];
        uint32_t integers[N];
    } *data = NULL;

    if (!TRY(patient, gpuarb_device_alloc, queue, BYTES, &x) ||
        !TRY(patient, gpuarb_device_alloc, queue, BYTES, &y) ||
        !TRY(patient, gpuarb_host_alloc, queue, sizeof(*data), &host, (void **)&data))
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
    patient_run(patient, queue, steps, ARRAY_SIZE(steps));
    for (uint32_t i = 0; i < N; i++) {
        wrong += data->reals[i] != (float)(3 * i);
        wrong += data->integers[i] != (i < N / 2 ? 7 + i : UINT32_MAX);
    }
    return judge_results(wrong, 2 * N);
}

static int64_t median_round_trip(struct patient *patient, gpuarb_queue queue,
                                 const gpuarb_prepared *prepared)
{
    int64_t times[SAMPLES];

    for (size_t i = 0; i < SAMPLES; i++) {
        int64_t before = clock_now();
        gpuarb_job job = 0;

        if (prepared)
            (void)TRY(patient, gpuarb_start, *prepared, NULL, &job);
        else
            job = patient_submit(patient, queue, &noop_step, 1);
        patient_await(patient, job);
        times[i] = clock_now() - before;
    }
    sort_durations(times, SAMPLES);
    return times[SAMPLES / 2];
}

static struct finding check_round_trip(struct patient *patient)
{
    gpuarb_queue queue = patient_open_queue(patient, 0, NULL);
    int64_t submitted_ns = median_round_trip(patient, queue, NULL);
    gpuarb_prepared prepared = { 0 };

    (void)TRY(patient, gpuarb_prepare, queue, &noop_step, 1, &prepared);
    return judge_round_trip(submitted_ns, median_round_trip(patient, queue, &prepared));
}

static struct finding check_timer(struct patient *patient)
{
    struct timer_evidence timer = { .spun_ns = 5 * MSEC, .timed_ns = NEVER };
    gpuarb_queue queue = patient_open_queue(patient, 0, NULL);
    int64_t times[SAMPLES];

    for (int64_t i = 0; i < SAMPLES; i++)
        times[i] = patient_run(patient, queue, &(struct gpuarb_step)SPIN(i * 250), 1);
    sort_durations(times, SAMPLES);
    for (size_t i = 1; i < SAMPLES; i++) {
        int64_t step_ns = times[i] - times[i - 1];

        if (step_ns > ROUNDING_NS && (timer.step_ns == 0 || step_ns < timer.step_ns))
            timer.step_ns = step_ns;
    }
    for (int i = 0; i < 5; i++) {
        int64_t timed_ns = patient_run(patient, queue, &(struct gpuarb_step)SPIN(timer.spun_ns), 1);

        timer.timed_ns = MIN(timer.timed_ns, timed_ns);
    }
    return judge_timer(&timer);
}

/* All of these kernels are one thread, so nothing but the arbiter keeps them from overlapping. */
static struct finding check_ordering(struct patient *patient)
{
    gpuarb_queue lower = patient_open_queue(patient, LOWER, NULL),
                 urgent = patient_open_queue(patient, 0, NULL);
    gpuarb_job jobs[200];
    struct race race;

    patient_run(patient, urgent, &noop_step, 1);
    for (size_t i = 0; i < ARRAY_SIZE(jobs); i++)
        jobs[i] = patient_submit(patient, lower, &(struct gpuarb_step)SPIN(2 * MSEC), 1);
    patient_await(patient, jobs[0]);
    race = patient_enter_race(patient, urgent, &(struct gpuarb_step)SPIN(40 * MSEC));
    (void)TRY(patient, gpuarb_queue_close, lower);

    for (size_t i = 1; i < ARRAY_SIZE(jobs); i++) {
        struct gpuarb_receipt receipt = patient_await(patient, jobs[i]);

        race.lower.end_ns = receipt.outcome == GPUARB_CANCELLED ? NEVER : receipt.end_ns;
        race.lower_starts +=
            receipt.start_ns > race.urgent.start_ns && receipt.start_ns < race.urgent.end_ns;
    }
    return judge_ordering(&race);
}

/* Runs an empty job on the second queue once a single long launch on the first has begun. */
static struct race race_a_kernel(struct patient *patient, gpuarb_queue first, gpuarb_queue second,
                                 uint32_t blocks, int64_t hold_ns)
{
    gpuarb_job kernel;
    struct race race;

    patient_run(patient, first, &noop_step, 1);
    patient_run(patient, second, &noop_step, 1);
    kernel = patient_start_long_kernel(patient, first, blocks, hold_ns);
    race = patient_enter_race(patient, second, &noop_step);
    race.lower = span_of(patient_await(patient, kernel));
    return race;
}

/* The arbiter cannot stop a launch, so only the hardware can let a job past one that fills it. */
static struct finding check_priority(struct patient *patient)
{
    const int64_t hold_ns = 500 * USEC;
    const uint32_t sample = 32 * patient->device.cus;
    gpuarb_queue lower, urgent;
    struct gpuarb_receipt trial;
    struct race race;
    int64_t scale;

    if (patient->device.priority_levels < 2)
        return (struct finding){ VERDICT_ABSENT, "this driver's streams have no priorities", NULL };
    lower = patient_open_queue(patient, LOWER, NULL);
    urgent = patient_open_queue(patient, 0, NULL);
    trial = patient_await(patient, patient_start_recording(patient, lower, sample, hold_ns).job);
    scale = LONG_KERNEL_NS / CLAMP(trial.end_ns - trial.start_ns, hold_ns, LONG_KERNEL_NS);
    race = race_a_kernel(patient, lower, urgent, sample * (uint32_t)scale, hold_ns);
    return judge_priority(&race);
}

static const struct finding no_masks = {
    VERDICT_ABSENT,
    "this device cannot be divided (on AMD, unset ROC_GLOBAL_CU_MASK and HSA_CU_MASK)", NULL
};

/* In CUs; 0 if the device has no two halves. */
static unsigned half_of(const struct gpuarb_device *device)
{
    return device->cu_granule ? device->cus / device->cu_granule / 2 * device->cu_granule : 0;
}

static void add_id(struct footprint *footprint, uint32_t id)
{
    for (unsigned i = 0; i < footprint->id_count; i++)
        if (footprint->ids[i] == id)
            return;
    if (footprint->id_count < ARRAY_SIZE(footprint->ids))
        footprint->ids[footprint->id_count++] = id;
}

/* Each has blocks enough to cover the whole device, were its mask ignored. */
static void measure_halves(struct patient *patient, struct footprint halves[2])
{
    const unsigned half = half_of(&patient->device), blocks = 16 * patient->device.cus;

    for (unsigned i = 0; i < 2; i++) {
        struct recording recording;

        halves[i] = (struct footprint){ .granted = cu_set_range(i * half, half) };
        recording = patient_start_recording(
            patient, patient_open_queue(patient, 0, &halves[i].granted), blocks, MSEC);
        patient_await(patient, recording.job);
        for (unsigned block = 0; recording.ids && block < blocks; block++)
            add_id(&halves[i], recording.ids[block]);
    }
}

static struct finding check_masks(struct patient *patient)
{
    struct footprint halves[2];

    if (half_of(&patient->device) == 0)
        return no_masks;
    measure_halves(patient, halves);
    return judge_masks(&patient->device, halves);
}

static struct finding check_disjoint(struct patient *patient)
{
    struct footprint halves[2];

    if (half_of(&patient->device) == 0)
        return no_masks;
    measure_halves(patient, halves);
    return judge_disjoint(halves);
}

/* The long kernel has the higher priority, so the other job runs only because its CUs are apart. */
static struct finding check_side_by_side(struct patient *patient)
{
    const unsigned half = half_of(&patient->device);
    const struct cu_set first = cu_set_range(0, half), second = cu_set_range(half, half);
    struct race race;

    if (half == 0)
        return no_masks;
    race = race_a_kernel(patient, patient_open_queue(patient, 0, &first),
                         patient_open_queue(patient, LOWER, &second), 1, LONG_KERNEL_NS);
    return judge_side_by_side(&race);
}

const struct check device_checks[DEVICE_CHECKS] = {
    { "results", "hardware", .run = check_results },
    { "round trip", "both", .run = check_round_trip },
    { "timer", "hardware", .run = check_timer },
    { "ordering", "arbiter", .run = check_ordering, .stall_can_fail = true },
    { "priority", "hardware", .run = check_priority },
    { "masks", "hardware", .run = check_masks },
    { "disjoint", "hardware", .run = check_disjoint },
    { "side by side", "both", .run = check_side_by_side },
    { "preemption", "both", .run = check_preemption },
};

static struct finding try_check(const struct check *check, const char *socket, uint32_t device)
{
    struct patient patient;
    struct finding finding = { 0 };

    if (patient_connect(&patient, socket, device, 0))
        finding = check->run(&patient);
    gpuarb_disconnect(patient.client);
    if (patient.error) {
        finding = (struct finding){
            .verdict = VERDICT_FAILED,
            .mend = "gpuarbd's log says more. On AMD, docs/hip.md lists the chips that have the "
                    "built-in kernels, which these checks need.",
        };
        snprintf(finding.measured, sizeof(finding.measured), "%s", patient.why.text);
    }
    return finding;
}

static bool may_be_noise(const struct check *check, enum verdict verdict)
{
    return verdict == VERDICT_WARNING || (verdict == VERDICT_FAILED && check->stall_can_fail);
}

struct finding run_check(const struct check *check, const char *socket, uint32_t device)
{
    struct finding finding = try_check(check, socket, device);

    for (int tries = 1; tries < TRIES && may_be_noise(check, finding.verdict); tries++)
        finding = judge_two_tries(finding, try_check(check, socket, device));
    return finding;
}

struct node_access measure_access(void)
{
    /* Other vendors have render nodes too, so those count only beside AMD's compute driver. */
    const char *pattern = access("/dev/kfd", F_OK) == 0
                              ? "/dev/{kfd,dri/renderD*,nvidiactl,nvidia-uvm,nvidia[0-9]*}"
                              : "/dev/{nvidiactl,nvidia-uvm,nvidia[0-9]*}";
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
