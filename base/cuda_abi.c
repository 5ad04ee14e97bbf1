#include "base/cuda_abi.h"

#include <stdio.h>

#include "base/dl.h"

enum {
    OLDEST_VERSION = 12020,
    OLDEST_HOSTING_VERSION = 12040, /* it first lists a module's kernels and parameters */
};

struct cuda_driver cuda;

#define REQUIRED(name, suffix, parameters)                                                         \
    { #name #suffix, offsetof(struct cuda_driver, name), false },
#define OPTIONAL(name, suffix, parameters)                                                         \
    { #name #suffix, offsetof(struct cuda_driver, name), true },

static const struct dl_function functions[] = { CUDA_REQUIRED_FUNCTIONS(
    REQUIRED) CUDA_HOSTING_FUNCTIONS(OPTIONAL) CUDA_OPTIONAL_FUNCTIONS(OPTIONAL) };

static int require_version(int oldest, const char *need, struct reason *why)
{
    int version;

    if (!cuda.cuDriverGetVersion || cuda.cuDriverGetVersion(&version) != CUDA_SUCCESS ||
        version >= oldest)
        return 0;
    return fail(why, -ENODEV, "the NVIDIA driver offers CUDA %d.%d; %s or later", version / 1000,
                version % 1000 / 10, need);
}

int cuda_load(struct reason *why)
{
    static const char *const names[] = { "libcuda.so.1", NULL };
    int r = dl_load(names, functions, ARRAY_SIZE(functions), &cuda, why);

    if (require_version(OLDEST_VERSION, "gpuarb needs 12.2 (driver 535)", why) < 0)
        return -ENODEV;
    if (r < 0)
        return fail_in(why, -ENODEV, "no usable NVIDIA driver");
    return cuda_call(why, cuInit, 0) < 0 ? -ENODEV : 0;
}

int cuda_check_hosting(struct reason *why)
{
    return require_version(OLDEST_HOSTING_VERSION, "hosted jobs need 12.4 (driver 550)", why);
}

void cuda_uuid_format(const struct cuda_uuid *uuid, char *text, size_t size)
{
    char hex[2 * sizeof(uuid->bytes) + 1];

    for (size_t i = 0; i < sizeof(uuid->bytes); i++)
        snprintf(hex + 2 * i, 3, "%02x", uuid->bytes[i]);
    snprintf(text, size, "GPU-%.8s-%.4s-%.4s-%.4s-%.12s", hex, hex + 8, hex + 12, hex + 16,
             hex + 20);
}

int cuda_failure(CUresult result, const char *call, struct reason *why)
{
    const char *text;

    if (cuda.cuGetErrorString(result, &text) != CUDA_SUCCESS)
        text = "unknown error";
    reason_set(why, "%s: %s (CUDA error %u)", call, text, result);
    switch (result) {
    case CUDA_ERROR_INVALID_VALUE:
    case CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES:
        return -EINVAL;
    case CUDA_ERROR_OUT_OF_MEMORY:
        return -ENOMEM;
    case CUDA_ERROR_NO_DEVICE:
        return -ENODEV;
    case CUDA_ERROR_NOT_SUPPORTED:
        return -ENOTSUP;
    default:
        return -EIO;
    }
}
