/*
 * Lists the processes on an AMD GPU. In sysfs, the kernel driver (KFD) has a folder for each
 * process, with one file per GPU that gives the process's memory there.
 */
#include <dirent.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/attribute.h"
#include "client/status/processes/drivers.h"

enum {
    NODES_MAX = 256,
};

/* The HIP back end names a GPU by its unique id, or else by its PCI address. */
static bool node_has_uuid(const char *topology, unsigned node, const char *uuid)
{
    char text[4096], by_id[32], by_address[64];
    uint64_t location;

    attribute_read(text, sizeof(text), "%s/%u/properties", topology, node);
    location = attribute_number(text, "location_id");
    snprintf(by_id, sizeof(by_id), "GPU-%016" PRIx64, attribute_number(text, "unique_id"));
    snprintf(by_address, sizeof(by_address), "GPU-%04" PRIx64 ":%02" PRIx64 ":%02" PRIx64,
             attribute_number(text, "domain"), location >> 8 & 0xff, location >> 3 & 0x1f);
    return attribute_number(text, "simd_count") &&
           (strcmp(uuid, by_id) == 0 || strcmp(uuid, by_address) == 0);
}

/* Returns KFD's id of the GPU with this UUID, or 0 if KFD has no such GPU. */
static unsigned long find_gpu_id(const char *topology, const char *uuid)
{
    char text[32];

    for (unsigned node = 0; node < NODES_MAX; node++)
        if (node_has_uuid(topology, node, uuid))
            return strtoul(attribute_read(text, sizeof(text), "%s/%u/gpu_id", topology, node), NULL,
                           10);
    return 0;
}

int gpu_processes_add_kfd(struct gpu_processes *processes, const Gpuarb__Device *device,
                          const char *topology, struct reason *why)
{
    unsigned long gpu_id = find_gpu_id(topology, device->uuid);
    const struct dirent *entry;
    char path[PATH_MAX], text[32];
    DIR *folder;
    int r = 0;

    if (!gpu_id)
        return fail(why, -ENODEV, "%s has no node for %s", topology, device->uuid);
    snprintf(path, sizeof(path), "%s/../../proc", topology);
    folder = opendir(path);
    if (!folder)
        return fail_errno(why, "cannot open %s", path);
    while (r == 0 && (entry = readdir(folder))) {
        uint32_t pid = (uint32_t)strtoul(entry->d_name, NULL, 10);
        uint64_t bytes;

        /* A process has a file for every GPU, including those that it does not use. */
        attribute_read(text, sizeof(text), "%s/%s/vram_%lu", path, entry->d_name, gpu_id);
        bytes = strtoull(text, NULL, 10);
        if (pid && bytes)
            r = gpu_processes_add(processes, device->index, pid, bytes, why);
    }
    closedir(folder);
    return r;
}
