/* Lists AMD GPUs from the kernel driver's topology in sysfs, which needs no ROCm. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
    KFD_GPUS_MAX = 64, /* eight MI300s with eight partitions each */
};

/* A GPU or a partition. Figures that the driver does not give are 0. */
struct kfd_gpu {
    char uuid[32]; /* as hip_uuid_format() gives it */
    char architecture[24];
    unsigned pci_domain, pci_bus, pci_device;
    unsigned render_minor; /* the N of /dev/dri/renderDN */
    unsigned cus, engines, dies, queues;
    uint64_t memory_bytes;
};

/*
 * Lists the GPUs in ROCr's order, and returns how many there are. $GPUARB_KFD_TOPOLOGY may name
 * another folder of nodes.
 */
size_t kfd_list_gpus(struct kfd_gpu gpus[KFD_GPUS_MAX]);

/* Like kfd_list_gpus(), but only those that the *_VISIBLE_DEVICES variables leave to HIP. */
size_t kfd_list_visible_gpus(struct kfd_gpu gpus[KFD_GPUS_MAX]);
