#include "client/ctl/doctor/probe.h"

#include <stdio.h>
#include <string.h>

#define TIMEOUT_NS (20 * SEC)
#define UNRECORDED UINT32_MAX

enum {
    THREADS = 256,
};

const struct gpuarb_step probe_noop = GPUARB_LAUNCH(.kernel = "noop", .block = { 1 });

bool probe_succeeded(struct probe *probe, int result)
{
    if (result < 0)
        probe->error = fail(&probe->why, result, "%s", gpuarb_error());
    return result >= 0;
}

bool probe_connect(struct probe *probe, const char *socket, uint32_t device, uint32_t flags)
{
    const struct gpuarb_options options =
        GPUARB_INIT(gpuarb_options, .flags = flags, .socket = socket);

    *probe =
        (struct probe){ .socket = socket, .index = device, .device.size = sizeof(probe->device) };
    return probe_succeeded(probe, gpuarb_connect(&options, &probe->client)) &&
           TRY(probe, gpuarb_device_get, device, &probe->device);
}

gpuarb_queue probe_open_queue(struct probe *probe, int32_t priority, const struct cu_set *cus)
{
    char device[12];
    struct gpuarb_cu_mask mask;
    struct gpuarb_contract contract =
        GPUARB_INIT(gpuarb_contract, .name = "doctor", .device = device, .priority = priority,
                    .cu_mask = cus ? &mask : NULL);
    gpuarb_queue queue = { 0 };

    snprintf(device, sizeof(device), "%u", probe->index);
    if (cus)
        memcpy(mask.words, cus->words, sizeof(mask.words));
    (void)TRY(probe, gpuarb_queue_open, &contract, &queue, NULL);
    return queue;
}

gpuarb_job probe_submit(struct probe *probe, gpuarb_queue queue, const struct gpuarb_step *steps,
                        size_t count)
{
    gpuarb_job job = 0;

    (void)TRY(probe, gpuarb_submit, queue, steps, count, NULL, &job);
    return job;
}

struct gpuarb_receipt probe_wait(struct probe *probe, gpuarb_job job)
{
    struct gpuarb_receipt receipt = GPUARB_INIT(gpuarb_receipt, .flags = 0);

    if (TRY(probe, gpuarb_wait, job, TIMEOUT_NS, &receipt) && receipt.outcome == GPUARB_FAILED)
        probe->error = fail(&probe->why, -EIO, "a job failed: %s", receipt.reason);
    return receipt;
}

int64_t probe_run(struct probe *probe, gpuarb_queue queue, const struct gpuarb_step *steps,
                  size_t count)
{
    struct gpuarb_receipt receipt = probe_wait(probe, probe_submit(probe, queue, steps, count));

    return receipt.end_ns - receipt.start_ns;
}

struct doctor_trial probe_run_urgent(struct probe *probe, gpuarb_queue queue,
                                     const struct gpuarb_step *step)
{
    struct gpuarb_receipt receipt = probe_wait(probe, probe_submit(probe, queue, step, 1));

    return (struct doctor_trial){ .release_ns = receipt.release_ns, .urgent = probe_span(receipt) };
}

struct cu_recording probe_record_cus(struct probe *probe, gpuarb_queue queue, uint32_t blocks,
                                     int64_t hold_ns)
{
    gpuarb_buffer buffer = { 0 };
    void *ids = NULL;

    if (!TRY(probe, gpuarb_host_alloc, queue, blocks * sizeof(uint32_t), &buffer, &ids))
        return (struct cu_recording){ 0 };
    memset(ids, 0xff, blocks * sizeof(uint32_t));

    const struct gpuarb_step step =
        GPUARB_LAUNCH(.kernel = "record_cus", .grid = { blocks }, .block = { THREADS },
                      ARGS(GPUARB_POINTER(buffer), VALUE(int64_t, hold_ns)));

    return (struct cu_recording){ probe_submit(probe, queue, &step, 1), ids };
}

gpuarb_job probe_start_long_kernel(struct probe *probe, gpuarb_queue queue, uint32_t blocks,
                                   int64_t hold_ns)
{
    struct cu_recording kernel = probe_record_cus(probe, queue, blocks, hold_ns);

    /*
     * On some devices the host does not see a kernel's writes until the kernel ends. There, assume
     * after a while that the kernel has started.
     */
    int64_t deadline_ns = clock_now() + LONG_KERNEL_NS / 4;

    while (kernel.ids && kernel.ids[0] == UNRECORDED && clock_now() < deadline_ns)
        sleep_until(clock_now() + 200 * USEC);
    return kernel.job;
}
