/* What the files of the CPU back end share. backend.h has each call's contract. */
#pragma once

#include "daemon/backend/backend.h"

enum {
    CPU_PRIORITY_LEVELS = 6,
    CPU_SHARED_BYTES = 128 << 10,
};

void cpu_memory_open(uint64_t capacity);
int cpu_memory_create(struct region *region, int *fd, struct reason *why);
int cpu_memory_import(struct region *region, int fd, struct reason *why);
void cpu_memory_release(struct region *region);
int cpu_host_pin(struct region *region, struct reason *why);
void cpu_host_unpin(struct region *region);

/* The function member of each struct kernel points to its struct gpuarb_cpu_kernel. */
int cpu_module_load(const void *image, size_t bytes, struct module **module, struct reason *why);
void cpu_module_unload(struct module *module);

/* Starts the threads, which last as long as the process. */
int cpu_engines_open(unsigned cus, void (*on_progress)(void), struct reason *why);
int cpu_stream_create(const struct stream_spec *spec, struct stream **stream, struct reason *why);
void cpu_stream_destroy(struct stream *opaque);
int cpu_submit(struct stream *opaque, const struct operation *operation, unsigned timing,
               struct reason *why);
int cpu_poll(struct stream *opaque, struct span *span, struct reason *why);
