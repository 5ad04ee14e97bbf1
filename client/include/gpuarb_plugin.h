/*
 * Plugins for `gpuarbctl scenario`. The names and layouts are those of the HIP Plugin Framework,
 * so a plugin built for either runs under both.
 *
 * A plugin is a shared object that exports RegisterPlugin() and imports nothing from its host.
 * Each entry of a scenario gets its own instance, on its own thread; instances may share a process.
 * Every int result is nonzero for success, and 0 for a failure, which ends the run.
 */
#ifndef GPUARB_PLUGIN_H
#define GPUARB_PLUGIN_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define COMPUTE_UNIT_MASK_ENTRIES 4

typedef struct {
    char device_name[256];
    int gcn_architecture; /* 906 for gfx906; 0 on other vendors' devices */
    int compute_unit_count;
    int threads_per_compute_unit;
    uint64_t gpu_clocks_per_second;
    int warp_size;
    uint64_t starting_clock;
} DeviceInformation;

/* This struct and everything that it points to stay valid for the whole run. */
typedef struct {
    DeviceInformation *device_info;
    int block_dim[3];      /* the entry's thread_count */
    int grid_dim[3];       /* its block_count */
    char *additional_info; /* JSON text, or NULL */
    int device_id;
    /* CU i is bit i % 32 of word i / 32. The plugin must confine its own work to these CUs. */
    uint32_t compute_unit_mask[COMPUTE_UNIT_MASK_ENTRIES];
} InitializationParameters;

typedef struct {
    const char *kernel_name; /* may be NULL */
    int thread_count;        /* in a block */
    int block_count;
    uint32_t shared_memory;
    /* Seconds on CLOCK_MONOTONIC_RAW: before the launch, after it, and after the wait or 0. */
    double kernel_launch_times[3];
    uint64_t *block_times; /* each block's start and end, in cycles; may be NULL */
} KernelTimes;

/*
 * The host zeroes this struct. The plugin owns the memory that it points to, which must stay valid
 * until the host next calls the plugin.
 */
typedef struct {
    int kernel_count;
    KernelTimes *kernel_times;
    uint64_t resulting_data_size; /* the host reads neither of these */
    void *resulting_data;
} TimingInformation;

/*
 * An iteration is copy_in, execute and copy_out, under one lease. All of an iteration's GPU work
 * must have ended when copy_out returns.
 */
typedef struct {
    void *(*initialize)(InitializationParameters *parameters); /* the instance, or NULL */
    int (*copy_in)(void *instance);
    int (*execute)(void *instance);
    int (*copy_out)(void *instance, TimingInformation *times);
    void (*cleanup)(void *instance); /* also after a failure, unless that was initialize's */
    const char *(*get_name)(void);   /* may be called before initialize */
} PluginFunctions;

/* Fills in every function. */
__attribute__((visibility("default"))) int RegisterPlugin(PluginFunctions *functions);

#ifdef __cplusplus
}
#endif

#endif
