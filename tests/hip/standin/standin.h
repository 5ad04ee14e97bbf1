/*
 * A stand-in for ROCr, the HSA layer beneath AMD's real libamdhip64. It shows what HIP asks of the
 * hardware, and nothing of what a GPU or its driver would then do.
 *
 * The stand-in is linked against one libamdhip64, and loaded in that library's place through
 * $GPUARB_HIP_LIBRARY. The dynamic loader then finds hip* in the real library, and resolves that
 * library's calls to hsa_* here.
 *
 * No GPU code runs. A kernel's "twin", which is the same source compiled for the CPU, runs instead.
 *
 *     GPUARB_KFD_TOPOLOGY   the nodes from 1 in this folder are the GPUs, which must be alike
 *     STANDIN_TWINS         the folder of CPU modules in which to find twins
 *     STANDIN_LOG           a file to which to append what reaches the hardware
 *     STANDIN_IGNORE        "masks", to act as a driver that accepts CU masks and ignores them, or
 *                           "kernels", to skip the kernels that have no twin
 *     STANDIN_IMAGES        set, to offer images, for which HIP compiles more kernels at its start
 *     STANDIN_VIRTUAL       "absent", to act as a kernel driver without virtual memory, or
 * "broken", to offer it and then refuse every mapping
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>

#define GPUARB_KERNEL_LOADER
#include <gpuarb_kernel.h>

#include "base/util.h"
#include "core/cu_set.h"

#define OK HSA_STATUS_SUCCESS
#define UNKNOWN HSA_STATUS_ERROR_INVALID_ARGUMENT

/* For the get_info functions: stores an attribute at `value`, and evaluates to OK. */
#define ANSWER(type, ...) (memcpy(value, &(type){ __VA_ARGS__ }, sizeof(type)), OK)

enum agent {
    AGENT_CPU = 1,
    AGENT_GPU, /* the first GPU; the others follow */
};

#define DEVICE_MEMORY_BYTES (64 * GIB)
#define SHARED_MEMORY_BYTES (64 * KIB)

/* system.c */

extern struct chip {
    char architecture[16];
    bool rdna;
    unsigned cus, engines;
    unsigned count;
} chip;

/* Appends a line to $STANDIN_LOG, prefixed with the pid. */
PRINTF_LIKE(1, 2) void note(const char *format, ...);
_Noreturn PRINTF_LIKE(1, 2) void give_up(const char *format, ...);
bool setting_is(const char *variable, const char *value);
void *must(void *allocation);
void start_thread(void *(*run)(void *), void *argument);

/* signal.c */

void signals_start(void);
void signal_await(hsa_signal_t signal, hsa_signal_condition_t condition, int64_t mask,
                  int64_t value);

/* Records when the work began and ended, and decrements the signal, which may be null. */
void signal_complete(hsa_signal_t signal, int64_t start_ns);

/* loader.c */

/* A loaded kernel. A dispatch packet's kernel_object points to one of these. */
struct code {
    _Alignas(64) unsigned char descriptor[64]; /* the kernel descriptor, which HIP reads */
    char *name;
    const struct gpuarb_cpu_kernel *twin; /* NULL for HIP's own kernels */
    struct code *next;
};

/* blit.c */

void run_blit(const char *name, const void *arguments);

/* images.c */

hsa_status_t images_answer(int attribute, void *value);

/* cus.c */

struct dispatch {
    const struct gpuarb_cpu_kernel *kernel;
    const void *arguments;
    struct gpuarb_dim3 grid_size, block_size;
    struct cu_set cus;
    int priority;
    void (*on_trap)(void *queue);
    void *queue;
};

/* Returns when every block has run. */
void cus_run(const struct dispatch *dispatch);
