/*
 * A plugin for `gpuarbctl scenario`, which adds up as many numbers as its entry has threads. Its
 * "kernel" is a loop on the CPU, so that it builds and runs anywhere. A real plugin makes its HIP
 * or CUDA calls in the same functions, and gpuarbd keeps lower work off the device meanwhile.
 *
 * Build it with `cc -O2 -shared -fPIC plugin.c -o plugin.so`.
 */
#define _POSIX_C_SOURCE 200809L /* NOLINT: C11 alone has no clock_gettime() */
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
    struct instance *self = (struct instance *)instance;

    free(self->kernel.block_times);
    free(self);
}

/* A real plugin chooses the device here, makes a stream with the CU mask, and allocates memory. */
static void *initialize(InitializationParameters *parameters)
{
    struct instance *self = (struct instance *)calloc(1, sizeof(*self));

    if (!self)
        return NULL;
    self->kernel.kernel_name = "sum";
    self->kernel.thread_count = parameters->block_dim[0];
    self->kernel.block_count = parameters->grid_dim[0];
    self->kernel.block_times =
        (uint64_t *)calloc((size_t)parameters->grid_dim[0], 2 * sizeof(uint64_t));
    if (self->kernel.block_times)
        return self;
    cleanup(self);
    return NULL;
}

/* A real plugin uploads its input here. */
static int copy_in(void *instance)
{
    struct instance *self = (struct instance *)instance;

    self->sum = 0;
    return 1;
}

/* A real plugin launches its kernels here, and waits for them. */
static int execute(void *instance)
{
    struct instance *self = (struct instance *)instance;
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
    struct instance *self = (struct instance *)instance;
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
    const PluginFunctions ours = {
        .initialize = initialize,
        .copy_in = copy_in,
        .execute = execute,
        .copy_out = copy_out,
        .cleanup = cleanup,
        .get_name = get_name,
    };

    *functions = ours;
    return 1;
}
