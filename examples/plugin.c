/*
 * A plugin for `gpuarbctl scenario`, which adds up as many numbers as its entry has threads. Its
 * "kernel" is a loop on the CPU, so that it builds and runs anywhere. A real plugin makes its HIP
 * or CUDA calls in the same functions, and gpuarbd keeps lower work off the device meanwhile.
 *
 * Build it with `cc -O2 -shared -fPIC plugin.c -o plugin.so`.
 */
#include <gpuarb_plugin.h>
#include <stdlib.h>
#include <time.h>

struct instance {
    KernelTimes kernel;
    uint64_t sum;
};

static uint64_t now_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC_RAW, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static void cleanup(void *instance)
{
    struct instance *self = instance;

    free(self->kernel.block_times);
    free(self);
}

/* A real plugin chooses the device here, makes a stream with the CU mask, and allocates memory. */
static void *initialize(InitializationParameters *parameters)
{
    struct instance *self = calloc(1, sizeof(*self));

    if (!self)
        return NULL;
    self->kernel = (KernelTimes){
        .kernel_name = "sum",
        .thread_count = parameters->block_dim[0],
        .block_count = parameters->grid_dim[0],
        .block_times = calloc((size_t)parameters->grid_dim[0], 2 * sizeof(uint64_t)),
    };
    if (self->kernel.block_times)
        return self;
    cleanup(self);
    return NULL;
}

/* A real plugin uploads its input here. */
static int copy_in(void *instance)
{
    struct instance *self = instance;

    self->sum = 0;
    return 1;
}

/* A real plugin launches its kernels here, and waits for them. */
static int execute(void *instance)
{
    struct instance *self = instance;
    KernelTimes *kernel = &self->kernel;
    uint64_t next = 1;

    kernel->kernel_launch_times[0] = kernel->kernel_launch_times[1] = (double)now_ns() / 1e9;
    for (size_t block = 0; block < (size_t)kernel->block_count; block++) {
        kernel->block_times[2 * block] = now_ns();
        for (int thread = 0; thread < kernel->thread_count; thread++)
            self->sum += next++;
        kernel->block_times[2 * block + 1] = now_ns();
    }
    kernel->kernel_launch_times[2] = (double)now_ns() / 1e9;
    return 1;
}

/* A real plugin downloads its result here. Reports what ran; returning 0 ends the run. */
static int copy_out(void *instance, TimingInformation *times)
{
    struct instance *self = instance;
    uint64_t count = (uint64_t)self->kernel.block_count * (uint64_t)self->kernel.thread_count;

    times->kernel_count = 1;
    times->kernel_times = &self->kernel;
    return self->sum == count * (count + 1) / 2;
}

static const char *get_name(void)
{
    return "Example Sum";
}

int RegisterPlugin(PluginFunctions *functions)
{
    *functions = (PluginFunctions){
        .initialize = initialize,
        .copy_in = copy_in,
        .execute = execute,
        .copy_out = copy_out,
        .cleanup = cleanup,
        .get_name = get_name,
    };
    return 1;
}
