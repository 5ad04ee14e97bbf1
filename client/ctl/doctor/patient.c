#include "client/ctl/doctor/patient.h"

#include <stdio.h>
#include <string.h>

#define TIMEOUT_NS (20 * SEC)
#define UNRECORDED UINT32_MAX

enum {
    THREADS = 256,
};

const struct gpuarb_step noop_step = GPUARB_LAUNCH(.kernel = "noop", .block = { 1 });

bool patient_succeeded(struct patient *patient, int result)
{
    if (result < 0)
        patient->error = fail(&patient->why, result, "%s", gpuarb_error());
    return result >= 0;
}

bool patient_connect(struct patient *patient, const char *socket, uint32_t device, uint32_t flags)
{
    const struct gpuarb_options options =
        GPUARB_INIT(gpuarb_options, .flags = flags, .socket = socket);

    *patient = (struct patient){ .socket = socket,
                                 .index = device,
                                 .device.size = sizeof(patient->device) };
    return patient_succeeded(patient, gpuarb_connect(&options, &patient->client)) &&
           TRY(patient, gpuarb_device_get, device, &patient->device);
}

gpuarb_queue patient_open_queue(struct patient *patient, int32_t priority, const struct cu_set *cus)
{
    char device[12];
    struct gpuarb_cu_mask mask;
    struct gpuarb_contract contract =
        GPUARB_INIT(gpuarb_contract, .name = "doctor", .device = device, .priority = priority,
                    .cu_mask = cus ? &mask : NULL);
    gpuarb_queue queue = { 0 };

    snprintf(device, sizeof(device), "%u", patient->index);
    if (cus)
        memcpy(mask.words, cus->words, sizeof(mask.words));
    (void)TRY(patient, gpuarb_queue_open, &contract, &queue, NULL);
    return queue;
}

gpuarb_job patient_submit(struct patient *patient, gpuarb_queue queue,
                          const struct gpuarb_step *steps, size_t count)
{
    gpuarb_job job = 0;

    (void)TRY(patient, gpuarb_submit, queue, steps, count, NULL, &job);
    return job;
}

struct gpuarb_receipt patient_await(struct patient *patient, gpuarb_job job)
{
    struct gpuarb_receipt receipt = GPUARB_INIT(gpuarb_receipt, .flags = 0);

    if (TRY(patient, gpuarb_wait, job, TIMEOUT_NS, &receipt) && receipt.outcome == GPUARB_FAILED)
        patient->error = fail(&patient->why, -EIO, "a job failed: %s", receipt.reason);
    return receipt;
}

int64_t patient_run(struct patient *patient, gpuarb_queue queue, const struct gpuarb_step *steps,
                    size_t count)
{
    struct gpuarb_receipt receipt =
        patient_await(patient, patient_submit(patient, queue, steps, count));

    return receipt.end_ns - receipt.start_ns;
}

struct race patient_enter_race(struct patient *patient, gpuarb_queue queue,
                               const struct gpuarb_step *step)
{
    struct gpuarb_receipt receipt = patient_await(patient, patient_submit(patient, queue, step, 1));

    return (struct race){ .release_ns = receipt.release_ns, .urgent = span_of(receipt) };
}

struct recording patient_start_recording(struct patient *patient, gpuarb_queue queue,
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

    return (struct recording){ patient_submit(patient, queue, &step, 1), ids };
}

gpuarb_job patient_start_long_kernel(struct patient *patient, gpuarb_queue queue, uint32_t blocks,
                                     int64_t hold_ns)
{
    struct recording kernel = patient_start_recording(patient, queue, blocks, hold_ns);

    /* Where a running kernel's writes do not reach the host, time must stand for them. */
    int64_t give_up = clock_now() + LONG_KERNEL_NS / 4;

    while (kernel.ids && kernel.ids[0] == UNRECORDED && clock_now() < give_up)
        sleep_until(clock_now() + 200 * USEC);
    return kernel.job;
}
