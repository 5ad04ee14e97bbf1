/* A CPU module in a format that no loader knows yet. */
#define GPUARB_KERNEL_LOADER
#include <gpuarb_kernel.h>

const struct gpuarb_cpu_module gpuarb_cpu_module = { .version = 1000 };
