/* The daemon packs arguments by what the metadata says, so that must be sound. */
#include "daemon/backend/hip/image.h"
#include "proto/limits.h"
#include "tests/fuzz/fuzz.h"

static void check_kernel(const struct kernel *kernel)
{
    require(strlen(kernel->name) > 0, "a kernel has no name");
    require(kernel->argument_bytes <= ARGUMENT_BYTES_MAX, "in %s", kernel->name);
    for (size_t i = 0; i < kernel->parameter_count; i++)
        require(range_fits(kernel->parameters[i].offset, kernel->parameters[i].size,
                           kernel->argument_bytes),
                "in %s", kernel->name);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct hip_traits traits = hip_traits_of(HIP_RELEASE(7, 0));
    struct reason why = { "" };
    struct hip_image image;

    if (!accepted(hip_image_read(data, size, "gfx90a:sramecc+:xnack-", &traits, &image, &why),
                  &why))
        return 0;
    for (size_t i = 0; i < image.metadata.kernel_count; i++)
        check_kernel(&image.metadata.kernels[i]);
    hip_image_clear(&image);
    return 0;
}
