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
    LOW_PRIORITY = -10,
};

#define VALUE(type, number) { .value = &(type){ number }, .value_bytes = sizeof(type) }
#define ARGS(...)                                                                                  \
    .args = (struct gpuarb_arg[]){ __VA_ARGS__ },                                                  \
    .arg_count = sizeof((struct gpuarb_arg[]){ __VA_ARGS__ }) / sizeof(struct gpuarb_arg)
#define SPIN(ns) GPUARB_LAUNCH(.kernel = "spin", .block = { 1 }, ARGS(VALUE(int64_t, ns)))

extern const struct gpuarb_step probe_noop;

/* A connection to the device under examination. Each check gets a new connection. */
struct probe {
    const char *socket;
    gpuarb_client *client;
    uint32_t index;
    struct gpuarb_device device;
    int error; /* the first error; once it is set, TRY() makes no more calls */
    struct reason why;
};

/* Returns whether a library call succeeded. If not, stores its error in the probe. */
bool probe_succeeded(struct probe *probe, int result);

/*
 * Calls the library unless an earlier call has failed, and yields whether the call succeeded. A
 * check therefore needs no error handling after each call.
 */
#define TRY(probe, function, ...)                                                                  \
    (!(probe)->error && probe_succeeded(probe, function((probe)->client, __VA_ARGS__)))

/* flags are those of gpuarb_options. The caller disconnects probe->client, even on failure. */
bool probe_connect(struct probe *probe, const char *socket, uint32_t device, uint32_t flags);

gpuarb_queue probe_open_queue(struct probe *probe, int32_t priority, const struct cu_set *cus);
gpuarb_job probe_submit(struct probe *probe, gpuarb_queue queue, const struct gpuarb_step *steps,
                        size_t count);
struct gpuarb_receipt probe_wait(struct probe *probe, gpuarb_job job);

/* Submits a job and waits for it. Returns how long the device took. */
int64_t probe_run(struct probe *probe, gpuarb_queue queue, const struct gpuarb_step *steps,
                  size_t count);

/* Runs the urgent job of a trial. The caller fills in the times of the lower work. */
struct doctor_trial probe_run_urgent(struct probe *probe, gpuarb_queue queue,
                                     const struct gpuarb_step *step);

struct cu_recording {
    gpuarb_job job;
    volatile uint32_t *ids;
};

/*
 * Starts a kernel whose blocks each write their CU's id to host memory, and then stay on that CU
 * for hold_ns. Pinning the memory waits for any kernel that is running in the same worker.
 */
struct cu_recording probe_record_cus(struct probe *probe, gpuarb_queue queue, uint32_t blocks,
                                     int64_t hold_ns);

/* Like probe_record_cus(), but returns only when the first block has started. */
gpuarb_job probe_start_long_kernel(struct probe *probe, gpuarb_queue queue, uint32_t blocks,
                                   int64_t hold_ns);

static inline struct span probe_span(struct gpuarb_receipt receipt)
{
    return (struct span){ receipt.start_ns, receipt.end_ns };
}
