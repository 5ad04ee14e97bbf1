/*
 * Every kernel here is a built-in one that ends by itself within a fraction of a second. Nothing
 * runs above priority 0, so any user may do this, and real-time clients are not outranked.
 */
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "client/ctl/doctor.h"

#define PATIENCE_NS (20 * SEC)
#define LONG_KERNEL_NS (100 * MSEC)
#define ROUNDING_NS 128 /* drivers give times as floats, so equal ones can differ by this much */
#define UNRECORDED UINT32_MAX

enum {
    LOWER = -10,
    THREADS = 256,
    SAMPLES = 101,
    TRIES = 3,
};

#define VALUE(type, number) { .value = &(type){ number }, .value_bytes = sizeof(type) }
#define ARGS(...)                                                                                  \
    .args = (struct gpuarb_arg[]){ __VA_ARGS__ },                                                  \
    .arg_count = sizeof((struct gpuarb_arg[]){ __VA_ARGS__ }) / sizeof(struct gpuarb_arg)
#define SPIN(ns) GPUARB_LAUNCH(.kernel = "spin", .block = { 1 }, ARGS(VALUE(int64_t, ns)))

static const struct gpuarb_step noop = GPUARB_LAUNCH(.kernel = "noop", .block = { 1 });

static bool succeeded(struct patient *patient, int result)
{
    if (result < 0)
        patient->error = fail(&patient->why, result, "%s", gpuarb_error());
    return result >= 0;
}

/* Makes a call of the library unless an earlier one has failed, so that checks read straight. */
#define TRY(patient, function, ...)                                                                \
    (!(patient)->error && succeeded(patient, function((patient)->client, __VA_ARGS__)))

static gpuarb_queue open_queue(struct patient *patient, int32_t priority, const struct cu_set *cus)
{
    struct gpuarb_cu_mask mask;
    struct gpuarb_contract contract =
        GPUARB_INIT(gpuarb_contract, .name = "doctor", .device = patient->index,
                    .priority = priority, .cu_mask = cus ? &mask : NULL);
    gpuarb_queue queue = { 0 };

    if (cus)
        memcpy(mask.words, cus->words, sizeof(mask.words));
    (void)TRY(patient, gpuarb_queue_open, &contract, &queue, NULL);
    return queue;
}

static gpuarb_job submit(struct patient *patient, gpuarb_queue queue,
                         const struct gpuarb_step *steps, size_t count)
{
    gpuarb_job job = 0;

    (void)TRY(patient, gpuarb_submit, queue, steps, count, NULL, &job);
    return job;
}

static struct gpuarb_receipt await(struct patient *patient, gpuarb_job job)
{
    struct gpuarb_receipt receipt = GPUARB_INIT(gpuarb_receipt, .flags = 0);

    if (TRY(patient, gpuarb_wait, job, PATIENCE_NS, &receipt) && receipt.outcome == GPUARB_FAILED)
        patient->error = fail(&patient->why, -EIO, "a job failed: %s", receipt.reason);
    return receipt;
}

/* Returns how long the device took. */
static int64_t run(struct patient *patient, gpuarb_queue queue, const struct gpuarb_step *steps,
                   size_t count)
{
    struct gpuarb_receipt receipt = await(patient, submit(patient, queue, steps, count));

    return receipt.end_ns - receipt.start_ns;
}

static struct finding check_results(struct patient *patient)
{
    enum {
        N = 100003,
        BYTES = N * sizeof(float),
    };
    gpuarb_queue queue = open_queue(patient, 0, NULL);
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
    run(patient, queue, steps, ARRAY_SIZE(steps));
    for (uint32_t i = 0; i < N; i++) {
        wrong += data->reals[i] != (float)(3 * i);
        wrong += data->integers[i] != (i < N / 2 ? 7 + i : UINT32_MAX);
    }
    return judge_results(wrong, 2 * N);
}

static int compare_times(const void *a, const void *b)
{
    return (*(const int64_t *)a > *(const int64_t *)b) -
           (*(const int64_t *)a < *(const int64_t *)b);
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
            job = submit(patient, queue, &noop, 1);
        await(patient, job);
        times[i] = clock_now() - before;
    }
    qsort(times, SAMPLES, sizeof(*times), compare_times);
    return times[SAMPLES / 2];
}

static struct finding check_round_trip(struct patient *patient)
{
    gpuarb_queue queue = open_queue(patient, 0, NULL);
    int64_t submitted_ns = median_round_trip(patient, queue, NULL);
    gpuarb_prepared prepared = { 0 };

    (void)TRY(patient, gpuarb_prepare, queue, &noop, 1, &prepared);
    return judge_round_trip(submitted_ns, median_round_trip(patient, queue, &prepared));
}

static struct finding check_timer(struct patient *patient)
{
    struct timer_evidence timer = { .spun_ns = 5 * MSEC, .timed_ns = NEVER };
    gpuarb_queue queue = open_queue(patient, 0, NULL);
    int64_t times[SAMPLES];

    for (int64_t i = 0; i < SAMPLES; i++)
        times[i] = run(patient, queue, &(struct gpuarb_step)SPIN(i * 250), 1);
    qsort(times, SAMPLES, sizeof(*times), compare_times);
    for (size_t i = 1; i < SAMPLES; i++) {
        int64_t step_ns = times[i] - times[i - 1];

        if (step_ns > ROUNDING_NS && (timer.step_ns == 0 || step_ns < timer.step_ns))
            timer.step_ns = step_ns;
    }
    for (int i = 0; i < 5; i++) {
        int64_t timed_ns = run(patient, queue, &(struct gpuarb_step)SPIN(timer.spun_ns), 1);

        timer.timed_ns = MIN(timer.timed_ns, timed_ns);
    }
    return judge_timer(&timer);
}

static struct span span_of(struct gpuarb_receipt receipt)
{
    return (struct span){ receipt.start_ns, receipt.end_ns };
}

static struct race enter_race(struct patient *patient, gpuarb_queue queue,
                              const struct gpuarb_step *step)
{
    struct gpuarb_receipt receipt = await(patient, submit(patient, queue, step, 1));

    return (struct race){ .release_ns = receipt.release_ns, .urgent = span_of(receipt) };
}

/* All of these kernels are one thread, so nothing but the arbiter keeps them from overlapping. */
static struct finding check_ordering(struct patient *patient)
{
    gpuarb_queue lower = open_queue(patient, LOWER, NULL), urgent = open_queue(patient, 0, NULL);
    gpuarb_job jobs[200];
    struct race race;

    run(patient, urgent, &noop, 1);
    for (size_t i = 0; i < ARRAY_SIZE(jobs); i++)
        jobs[i] = submit(patient, lower, &(struct gpuarb_step)SPIN(2 * MSEC), 1);
    await(patient, jobs[0]);
    race = enter_race(patient, urgent, &(struct gpuarb_step)SPIN(40 * MSEC));
    (void)TRY(patient, gpuarb_queue_close, lower);

    for (size_t i = 1; i < ARRAY_SIZE(jobs); i++) {
        struct gpuarb_receipt receipt = await(patient, jobs[i]);

        race.lower.end_ns = receipt.outcome == GPUARB_CANCELLED ? NEVER : receipt.end_ns;
        race.lower_starts +=
            receipt.start_ns > race.urgent.start_ns && receipt.start_ns < race.urgent.end_ns;
    }
    return judge_ordering(&race);
}

struct recording {
    gpuarb_job job;
    volatile uint32_t *ids;
};

/* Starts blocks that each record their CU in host memory, and then stay on it for a while. */
static struct recording start_recording(struct patient *patient, gpuarb_queue queue,
                                        uint32_t blocks, int64_t hold_ns)
{
    gpuarb_buffer buffer = { 0 };
    void *ids = NULL;

    if (!TRY(patient, gpuarb_host_alloc, queue, blocks * sizeof(uint32_t), &buffer, &ids))
        return (struct recording){ 0 };
    memset(ids, 0xff, blocks * sizeof(uint32_t));

    const struct gpuarb_step step =
        GPUARB_LAUNCH(.kernel = "record_cus", .grid = { blocks }, .block = { THREADS },
                      ARGS(GPUARB_POINTER(buffer), VALUE(int64_t, hold_ns)));

    return (struct recording){ submit(patient, queue, &step, 1), ids };
}

/* Runs an empty job on the second queue once a single long launch on the first has begun. */
static struct race race_a_kernel(struct patient *patient, gpuarb_queue first, gpuarb_queue second,
                                 uint32_t blocks, int64_t hold_ns)
{
    struct recording kernel;
    struct race race;
    int64_t give_up;

    run(patient, first, &noop, 1);
    run(patient, second, &noop, 1);
    kernel = start_recording(patient, first, blocks, hold_ns);
    /* Where a running kernel's writes do not reach the host, time must stand for them. */
    give_up = clock_now() + LONG_KERNEL_NS / 4;
    while (kernel.ids && kernel.ids[0] == UNRECORDED && clock_now() < give_up)
        sleep_until(clock_now() + 200 * USEC);
    race = enter_race(patient, second, &noop);
    race.lower = span_of(await(patient, kernel.job));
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
    lower = open_queue(patient, LOWER, NULL);
    urgent = open_queue(patient, 0, NULL);
    trial = await(patient, start_recording(patient, lower, sample, hold_ns).job);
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
        recording =
            start_recording(patient, open_queue(patient, 0, &halves[i].granted), blocks, MSEC);
        await(patient, recording.job);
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
    race = race_a_kernel(patient, open_queue(patient, 0, &first),
                         open_queue(patient, LOWER, &second), 1, LONG_KERNEL_NS);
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
};

static struct finding try_check(const struct check *check, const char *socket, uint32_t device)
{
    const struct gpuarb_options options = GPUARB_INIT(gpuarb_options, .socket = socket);
    struct patient patient = { .device.size = sizeof(patient.device) };
    struct finding finding = { 0 };

    snprintf(patient.index, sizeof(patient.index), "%u", device);
    if (succeeded(&patient, gpuarb_connect(&options, &patient.client)) &&
        TRY(&patient, gpuarb_device_get, device, &patient.device))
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
