/* What the files of the HIP back end share. backend.h has the contracts. */
#pragma once

#include "base/hip_abi.h"
#include "daemon/backend/backend.h"
#include "daemon/backend/hip/traits.h"

enum {
    HIP_LEVELS = 2,
    HIP_MEMORY_GRANULE = 2 << 20, /* the GPU's large page */
};

/* The open device, which does not change once it is open. */
extern struct hip_device {
    int ordinal;
    struct hip_properties properties;
    struct hip_traits traits;
    struct hip_chip chip;
    bool has_priority_queues;
} hip_device;

/* memory.c */
int hip_memory_open(struct reason *why);
int hip_memory_create(struct region *region, int *fd, struct reason *why);
int hip_memory_import(struct region *region, int fd, struct reason *why);
void hip_memory_release(struct region *region);
int hip_host_pin(struct region *region, struct reason *why);
void hip_host_unpin(struct region *region);

/* module.c */
int hip_check_builtin(const struct hip_device *device, struct reason *why);
int hip_module_load(const void *image, size_t bytes, struct module **module, struct reason *why);
void hip_module_unload(struct module *module);

/* stream.c */
int hip_stream_create(const struct stream_spec *spec, struct stream **stream, struct reason *why);
void hip_stream_destroy(struct stream *opaque);
int hip_submit(struct stream *opaque, const struct operation *operation, unsigned timing,
               struct reason *why);
int hip_poll(struct stream *opaque, struct span *span, struct reason *why);
