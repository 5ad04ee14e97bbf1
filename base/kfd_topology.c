#include "base/kfd_topology.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/attribute.h"
#include "base/hip_abi.h"

#define TOPOLOGY "/sys/devices/virtual/kfd/kfd/topology/nodes"

enum {
    NODES_MAX = 256,
    PROPERTIES_MAX = 4096,
};

static unsigned property(const char *text, const char *key)
{
    return (unsigned)attribute_number(text, key);
}

static unsigned ratio(const char *text, const char *total, const char *each)
{
    return property(text, total) / MAX(property(text, each), 1);
}

static void read_gpu(const char *text, struct kfd_gpu *gpu)
{
    const unsigned location = property(text, "location_id");
    const unsigned target = property(text, "gfx_target_version");
    const uint64_t unique_id = attribute_number(text, "unique_id");
    char digits[17] = "", address[24];

    *gpu = (struct kfd_gpu){
        .pci_domain = property(text, "domain"),
        .pci_bus = location >> 8 & 0xff,
        .pci_device = location >> 3 & 0x1f,
        .render_minor = property(text, "drm_render_minor"),
        .cus = ratio(text, "simd_count", "simd_per_cu"),
        .engines = ratio(text, "array_count", "simd_arrays_per_engine"),
        .dies = property(text, "num_xcc"),
        .queues = property(text, "num_cp_queues"),
    };
    snprintf(gpu->architecture, sizeof(gpu->architecture), "gfx%u%x%x", target / 10000,
             target / 100 % 100, target % 100);
    if (unique_id)
        snprintf(digits, sizeof(digits), "%016" PRIx64, unique_id);
    snprintf(address, sizeof(address), "%04x:%02x:%02x.%x", gpu->pci_domain, gpu->pci_bus,
             gpu->pci_device, location & 7);
    hip_name_gpu(digits, address, gpu->uuid, sizeof(gpu->uuid));
}

size_t kfd_list_gpus(struct kfd_gpu gpus[KFD_GPUS_MAX])
{
    const char *named = secure_getenv("GPUARB_KFD_TOPOLOGY"), *folder = named ? named : TOPOLOGY;
    char text[PROPERTIES_MAX];
    size_t count = 0;

    /* A container may read only some nodes, so a missing node does not end the list. */
    for (unsigned node = 0; node < NODES_MAX && count < KFD_GPUS_MAX; node++) {
        attribute_read(text, sizeof(text), "%s/%u/properties", folder, node);
        if (property(text, "simd_count") == 0)
            continue;
        read_gpu(text, &gpus[count]);
        attribute_read(text, sizeof(text), "%s/%u/mem_banks/0/properties", folder, node);
        gpus[count++].memory_bytes = attribute_number(text, "size_in_bytes");
    }
    return count;
}

/* An entry is an index, or the start of a UUID. Returns count if it names no GPU. */
static size_t find_entry(const struct kfd_gpu *gpus, size_t count, const char *entry, size_t length)
{
    char *end;
    size_t index = strtoul(entry, &end, 10);

    if (end > entry)
        return MIN(index, count);
    index = 0;
    while (index < count && (length == 0 || strncasecmp(gpus[index].uuid, entry, length) != 0))
        index++;
    return index;
}

/* Keeps the listed GPUs, in the list's order. The runtimes stop reading at an invalid entry. */
static size_t keep_listed(struct kfd_gpu gpus[KFD_GPUS_MAX], size_t count, const char *list)
{
    struct kfd_gpu all[KFD_GPUS_MAX];
    size_t kept = 0;

    if (!list)
        return count;
    memcpy(all, gpus, count * sizeof(*all));
    while (*list && kept < count) {
        size_t index = find_entry(all, count, list, strcspn(list, ", "));

        if (index == count)
            break;
        gpus[kept++] = all[index];
        list += strcspn(list, ", ");
        list += strspn(list, ", ");
    }
    return kept;
}

size_t kfd_list_visible_gpus(struct kfd_gpu gpus[KFD_GPUS_MAX])
{
    const char *for_hip = getenv("HIP_VISIBLE_DEVICES");
    size_t count = keep_listed(gpus, kfd_list_gpus(gpus), getenv("ROCR_VISIBLE_DEVICES"));

    return keep_listed(gpus, count, for_hip ? for_hip : getenv("CUDA_VISIBLE_DEVICES"));
}
