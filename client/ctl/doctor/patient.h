/*
 * How the doctor's checks run jobs. Every kernel is a built-in one that ends by itself within a
 * fraction of a second. Nothing runs above priority 0, so any user may run the checks, and
 * real-time clients are not outranked.
 */
#pragma once

#include "base/clock.h"
#include "client/ctl/doctor/doctor.h"

#define LONG_KERNEL_NS (100 * MSEC)

enum {
    LOWER = -10,
};

#define VALUE(type, number) { .value = &(type){ number }, .value_bytes = sizeof(type) }
#define ARGS(...)                                                                                  \
    .args = (struct gpuarb_arg[]){ __VA_ARGS__ },                                                  \
    .arg_count = sizeof((struct gpuarb_arg[]){ __VA_ARGS__ }) / sizeof(struct gpuarb_arg)
#define SPIN(ns) GPUARB_LAUNCH(.kernel = "spin", .block = { 1 }, ARGS(VALUE(int64_t, ns)))

extern const struct gpuarb_step noop_step;

/* A connection to the device under examination. Each check gets a new connection. */
struct patient {
    const char *socket;
    gpuarb_client *client;
    uint32_t index;
    struct gpuarb_device device;
    int error; /* the first, after which nothing more is tried */
    struct reason why;
};

/* Records the result of a library call as the patient's error, if the call failed. */
bool patient_succeeded(struct patient *patient, int result);

/* Makes a call of the library unless an earlier one has failed, so that checks read straight. */
#define TRY(patient, function, ...)                                                                \
    (!(patient)->error && patient_succeeded(patient, function((patient)->client, __VA_ARGS__)))

/* flags is as in gpuarb_options. The caller disconnects patient->client, even after a failure. */
bool patient_connect(struct patient *patient, const char *socket, uint32_t device, uint32_t flags);

gpuarb_queue patient_open_queue(struct patient *patient, int32_t priority,
                                const struct cu_set *cus);
gpuarb_job patient_submit(struct patient *patient, gpuarb_queue queue,
                          const struct gpuarb_step *steps, size_t count);
struct gpuarb_receipt patient_await(struct patient *patient, gpuarb_job job);

/* Submits a job and waits for it. Returns how long the device took. */
int64_t patient_run(struct patient *patient, gpuarb_queue queue, const struct gpuarb_step *steps,
                    size_t count);

/* Runs the urgent job of a race. The caller fills in the lower work. */
struct race patient_enter_race(struct patient *patient, gpuarb_queue queue,
                               const struct gpuarb_step *step);

struct recording {
    gpuarb_job job;
    volatile uint32_t *ids;
};

/*
 * Starts blocks that each record their CU in host memory, and then stay on that CU for hold_ns.
 * Pinning the memory waits for any kernel that is running in the same worker.
 */
struct recording patient_start_recording(struct patient *patient, gpuarb_queue queue,
                                         uint32_t blocks, int64_t hold_ns);

/* Starts the same blocks, and returns once the first of them has begun. */
gpuarb_job patient_start_long_kernel(struct patient *patient, gpuarb_queue queue, uint32_t blocks,
                                     int64_t hold_ns);

static inline struct span span_of(struct gpuarb_receipt receipt)
{
    return (struct span){ receipt.start_ns, receipt.end_ns };
}
