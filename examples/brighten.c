/* A client's own kernel. This one source builds for every back end. */
#include <gpuarb_kernel.h>

GPUARB_KERNEL(brighten, (uint8_t *, pixels), (uint32_t, amount), (uint32_t, count))
{
    uint64_t i = gpuarb_global_index();

    if (i < count)
        pixels[i] = pixels[i] + amount > 255 ? 255 : (uint8_t)(pixels[i] + amount);
}
