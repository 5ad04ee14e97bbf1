#include "client/ctl/platform.h"

#include <string.h>
#include <unistd.h>

#include "base/kfd_topology.h"
#include "client/common/gate_environment.h"
#include "client/common/lease_client_join.h"
#include "client/common/mps.h"
#include "client/status/query.h"

#define TRIAL_TIMEOUT_NS (10 * SEC)

enum {
    CU_LIST_BYTES = 3 * CU_MAX,
};

#define MPS_PRIORITY_VARIABLE "CUDA_MPS_CLIENT_PRIORITY"

static int set_for_driver(const char *name, const char *value, struct reason *why)
{
    char copy[64];

    snprintf(copy, sizeof(copy), COPY_PREFIX "%s", name);
    if (setenv(name, value, true) < 0 || setenv(copy, value, true) < 0)
        return fail_errno(why, "cannot set the environment");
    return 0;
}

void platform_leave_outer_run(void)
{
    static const char *const copies[] = {
        COPY_PREFIX MPS_PRIORITY_VARIABLE,
        COPY_PREFIX MPS_PERCENT_VARIABLE,
        COPY_PREFIX ROCR_MASK_VARIABLE,
    };

    for (size_t i = 0; i < ARRAY_SIZE(copies); i++) {
        const char *name = copies[i] + strlen(COPY_PREFIX);
        const char *value = getenv(name), *copy = getenv(copies[i]);

        if (value && copy && strcmp(value, copy) == 0)
            unsetenv(name);
        unsetenv(copies[i]);
    }
    unsetenv(GATE_MPS_VARIABLE);
}

void platform_set_priority(int32_t priority)
{
    if (priority < 0 && mps_seems_to_run() && !getenv(MPS_PRIORITY_VARIABLE))
        set_for_driver(MPS_PRIORITY_VARIABLE, "1", &(struct reason){ "" });
}

static int confine_with_mps(const Gpuarb__Contract *contract, const Gpuarb__Device *device,
                            struct reason *why)
{
    char percent[16];

    if (contract->cu_mask || contract->exclusive)
        return fail(why, -ENOTSUP,
                    "NVIDIA's driver cannot confine another program to particular SMs: give --cus "
                    "alone, under MPS, or submit hosted jobs");
    if (!mps_seems_to_run())
        return fail(why, -ENOTSUP,
                    "on an NVIDIA GPU only MPS can limit a program's SMs, and it is not running: "
                    "start nvidia-cuda-mps-control -d, or use --cap");
    if (contract->cus > device->cus)
        return fail(why, -ERANGE, "the device has only %u CUs", device->cus);
    snprintf(percent, sizeof(percent), "%u",
             (unsigned)divide_up(100UL * contract->cus, device->cus));
    notice("MPS will limit it to %s%% of the %u SMs, and the SMs are not fixed", percent,
           device->cus);
    if (setenv(GATE_MPS_VARIABLE, "1", true) < 0)
        return fail_errno(why, "cannot set the environment");
    return set_for_driver(MPS_PERCENT_VARIABLE, percent, why);
}

static int read_placement(const Gpuarb__Status *status, uint64_t queue, struct cu_set *cus,
                          struct reason *why)
{
    for (size_t i = 0; i < status->n_queues; i++) {
        const Gpuarb__Granted *granted = status->queues[i]->granted;

        if (granted && granted->queue == queue && granted->cu_mask)
            return cu_set_from_words(cus, granted->cu_mask->words, granted->cu_mask->n_words, why);
    }
    return fail(why, -EPROTO, "gpuarbd does not say which CUs it would grant");
}

/*
 * Opens a temporary queue on a GPU, or on the default GPU if uuid is NULL, and reads its CUs unless
 * cus is NULL. The run keeps those CUs after that queue has closed, so a run that starts before
 * this program has opened the GPU is placed elsewhere.
 */
static int take_cus(const char *uuid, struct cu_set *cus, const char *socket, struct reason *why)
{
    const struct lease_client_request request = {
        .socket = socket,
        .uuid = uuid,
        .until = clock_now() + TRIAL_TIMEOUT_NS,
    };
    const Gpuarb__Status *status;
    struct arena arena = { 0 };
    struct lease_client trial;
    int r = lease_client_join(&trial, &request, why);

    if (r < 0)
        return r;
    if (why->text[0])
        notice("%s", why->text);
    if (cus)
        r = query_status(socket, &arena, &status, why);
    if (cus && r == 0)
        r = read_placement(status, trial.queue, cus, why);
    arena_free(&arena);
    close(trial.socket);
    lease_client_free(&trial);
    return r;
}

/*
 * The CU mask must be known before the program starts. The daemon places it on the first of the
 * program's GPUs that it arbitrates and allows.
 */
static int place(struct cu_set *cus, const char *socket, struct reason *why)
{
    struct kfd_gpu gpus[KFD_GPUS_MAX];
    const size_t count = kfd_list_visible_gpus(gpus);

    for (size_t i = 0; i < count; i++) {
        int r = take_cus(gpus[i].uuid, cus, socket, why);

        if (r != -ENODEV && r != -EPERM)
            return r;
    }
    return take_cus(NULL, cus, socket, why);
}

int platform_hold_cus(const struct parsed_contract *parsed, const char *socket, struct reason *why)
{
    struct kfd_gpu gpus[KFD_GPUS_MAX];
    const size_t count = parsed->message.cu_mask ? kfd_list_visible_gpus(gpus) : 0;

    for (size_t i = 0; count > 1 && i < count; i++) {
        int r = take_cus(gpus[i].uuid, NULL, socket, why);

        if (r == -EBUSY)
            return fail_in(why, r, "cannot grant CUs on %s", gpus[i].uuid);
        /* A small integrated GPU, which the program may never use, must not stop the run. */
        if (r < 0 && r != -ENODEV && r != -EPERM)
            notice("no CUs are reserved on %s: %s", gpus[i].uuid, why->text);
    }
    return 0;
}

/*
 * ROCr applies $HSA_CU_MASK to every queue of the process. The variable lists KFD_GPUS_MAX GPUs,
 * which is safe because ROCr stops reading at the first GPU that does not exist.
 */
static int confine_with_rocr(struct parsed_contract *parsed, const char *socket, struct reason *why)
{
    char list[CU_LIST_BYTES], mask[KFD_GPUS_MAX * (CU_LIST_BYTES + 4)], *end = mask;
    int r = place(&parsed->terms.mask, socket, why);

    if (r < 0)
        return r;
    parsed->message.cu_mask = cu_set_to_message(&parsed->terms.mask, &parsed->mask);
    parsed->message.cus = 0;
    parsed->terms.cu_count = 0;
    parsed->terms.has_mask = true;

    cu_set_format(&parsed->terms.mask, list, sizeof(list));
    for (int gpu = 0; gpu < KFD_GPUS_MAX; gpu++)
        end += sprintf(end, "%s%d:%s", gpu ? ";" : "", gpu, list);
    return set_for_driver(ROCR_MASK_VARIABLE, mask, why);
}

static int confine_on(const Gpuarb__Status *status, struct parsed_contract *parsed,
                      const char *socket, struct reason *why)
{
    const char *backend = status->n_devices ? status->devices[0]->backend : "";

    if (strcmp(backend, "cuda") == 0 && status->devices[0]->cus)
        return confine_with_mps(&parsed->message, status->devices[0], why);
    if (strcmp(backend, "hip") == 0)
        return confine_with_rocr(parsed, socket, why);
    return fail(why, -ENOTSUP, "gpuarbd has no GPU on which a program can be confined to some CUs");
}

int platform_confine(struct parsed_contract *parsed, const char *socket, struct reason *why)
{
    const Gpuarb__Status *status;
    struct arena arena = { 0 };
    int r;

    if (!parsed->message.cus && !parsed->message.cu_mask)
        return 0;
    r = query_status(socket, &arena, &status, why);
    if (r == 0)
        r = confine_on(status, parsed, socket, why);
    arena_free(&arena);
    return r < 0 ? fail_in(why, r, "cannot grant CUs") : 0;
}

static bool has_only_amd_gpus(const char *socket)
{
    const Gpuarb__Status *status;
    struct arena arena = { 0 };
    bool only_amd = true;

    if (query_status(socket, &arena, &status, &(struct reason){ "" }) < 0)
        only_amd = access("/dev/kfd", F_OK) == 0 && access("/dev/nvidiactl", F_OK) < 0;
    else
        for (size_t i = 0; i < status->n_devices; i++)
            only_amd &= strcmp(status->devices[i]->backend, "hip") == 0;
    arena_free(&arena);
    return only_amd;
}

int platform_check_swapping(const char *socket, struct reason *why)
{
    if (!has_only_amd_gpus(socket))
        return 0;
    return fail(why, -ENOTSUP,
                "--swappable works only on CUDA: the gate cannot move HIP memory and keep its "
                "addresses. Use --memory to limit the program instead");
}
