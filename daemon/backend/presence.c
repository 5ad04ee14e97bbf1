#include "daemon/backend/presence.h"

#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/attribute.h"

#define PCI_DEVICES "/sys/bus/pci/devices"

enum {
    PCI_CLASS_DISPLAY = 0x03,
    PCI_CLASS_ACCELERATOR = 0x12, /* AMD's Instinct cards */
};

/* Returns 0 if the attribute cannot be read. */
static unsigned long read_attribute(const char *folder, const char *address, const char *name)
{
    char text[32];

    return strtoul(attribute_read(text, sizeof(text), "%s/%s/%s", folder, address, name), NULL, 16);
}

static bool is_gpu_of(const struct gpu_vendor *vendor, const char *folder, const char *address)
{
    unsigned long class;

    if (read_attribute(folder, address, "vendor") != vendor->pci_id)
        return false;
    class = read_attribute(folder, address, "class") >> 16;
    return class == PCI_CLASS_DISPLAY || class == PCI_CLASS_ACCELERATOR;
}

static bool is_bound_to(const char *driver, const char *folder, const char *address)
{
    char path[PATH_MAX], target[PATH_MAX] = "";

    snprintf(path, sizeof(path), "%s/%s/driver", folder, address);
    return readlink(path, target, sizeof(target) - 1) > 0 && strcmp(basename(target), driver) == 0;
}

/*
 * A GPU may be set aside for a virtual machine. And a container that was given no GPU still sees
 * the host's bus, but has neither the vendor's library nor its device file.
 */
static bool is_used_elsewhere(const struct gpu_vendor *vendor, bool has_library, const char *folder,
                              const char *address)
{
    if (is_bound_to("vfio-pci", folder, address) || is_bound_to("pci-stub", folder, address))
        return true;
    return !has_library && is_bound_to(vendor->kernel_driver, folder, address) &&
           access(vendor->node, F_OK) < 0;
}

/* An empty list and -1 are the usual ways to hide all of a vendor's GPUs on purpose. */
static bool are_all_hidden(const struct gpu_vendor *vendor)
{
    for (const char *const *name = vendor->visibility_variables; *name; name++) {
        const char *list = getenv(*name);

        if (list && (!*list || *list == '-'))
            return true;
    }
    return false;
}

int presence_check(const struct gpu_vendor *vendor, bool has_library, struct reason *why)
{
    const char *named = secure_getenv("GPUARB_PCI_DEVICES"), *folder = named ? named : PCI_DEVICES;
    char first[NAME_MAX + 1];
    unsigned count = 0;
    DIR *bus;

    if (are_all_hidden(vendor))
        return -ENODEV;
    bus = opendir(folder);
    for (const struct dirent *entry; bus && (entry = readdir(bus));)
        if (is_gpu_of(vendor, folder, entry->d_name) &&
            !is_used_elsewhere(vendor, has_library, folder, entry->d_name) && count++ == 0)
            snprintf(first, sizeof(first), "%s", entry->d_name);
    if (bus)
        closedir(bus);
    if (count > 1)
        return fail_in(why, -EIO, "PCI device %s and %u more", first, count - 1);
    if (count == 1)
        return fail_in(why, -EIO, "PCI device %s", first);

    /* A sandbox may hide the bus. A device file that refuses access still shows a GPU. */
    return access(vendor->node, R_OK | W_OK) < 0 && errno != ENOENT ? -EIO : -ENODEV;
}
