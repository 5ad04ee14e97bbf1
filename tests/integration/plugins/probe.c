/*
 * A scenario plugin that prints its parameters, and fails as its additional_info asks: a string
 * such as "execute fails" or "cleanup crashes". The calls made in each iteration fail in the third.
 */
#include <gpuarb_plugin.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct probe {
    const char *orders;
    int iterations;
    KernelTimes kernels[2];
    uint64_t block_times[2];
};

static bool is_requested(const struct probe *self, const char *call, const char *failure)
{
    return strstr(self->orders, call) && strstr(self->orders, failure);
}

static int survives(const struct probe *self, const char *call)
{
    if (self->iterations == 1 || self->iterations == 2)
        return 1;
    if (is_requested(self, call, "crashes"))
        raise(SIGKILL); /* unlike a real crash, this leaves no core or sanitizer report */
    if (is_requested(self, call, "exits"))
        _exit(0);
    while (is_requested(self, call, "hangs"))
        pause();
    return !is_requested(self, call, "fails");
}

static void *initialize(InitializationParameters *given)
{
    struct probe probe = { .orders = given->additional_info ? given->additional_info : "NULL" };
    const uint32_t *mask = given->compute_unit_mask;
    struct probe *self = survives(&probe, "initialize") ? malloc(sizeof(*self)) : NULL;

    printf("threads %d,%d,%d blocks %d,%d,%d device %d of %d CUs mask %x,%x,%x,%x info %s\n",
           given->block_dim[0], given->block_dim[1], given->block_dim[2], given->grid_dim[0],
           given->grid_dim[1], given->grid_dim[2], given->device_id,
           given->device_info->compute_unit_count, mask[0], mask[1], mask[2], mask[3],
           probe.orders);
    if (self)
        *self = probe;
    return self;
}

static int copy_in(void *instance)
{
    struct probe *self = instance;

    self->iterations++;
    return survives(self, "copy_in");
}

static int execute(void *instance)
{
    if (is_requested(instance, "", "dawdles"))
        usleep(400000);
    return survives(instance, "execute");
}

static int copy_out(void *instance, TimingInformation *times)
{
    struct probe *self = instance;

    self->block_times[0] = 7;
    self->block_times[1] = UINT64_MAX;
    self->kernels[0] =
        (KernelTimes){ "a \"quoted\"\n\x01 name", 32, 1, 48, .block_times = self->block_times };
    self->kernels[1] = (KernelTimes){ .block_count = 5 };
    times->kernel_count = 2;
    times->kernel_times = self->kernels;
    return survives(self, "copy_out");
}

static void cleanup(void *instance)
{
    struct probe *self = instance;

    survives(self, "cleanup");
    printf("cleaned up %s after %d\n", self->orders, self->iterations);
    free(self);
}

static const char *get_name(void)
{
    return "Probe";
}

int RegisterPlugin(PluginFunctions *functions)
{
    *functions = (PluginFunctions){ initialize, copy_in, execute, copy_out, cleanup, get_name };
    return 1;
}
