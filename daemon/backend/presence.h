/* Tells a machine that has no GPU from a machine whose driver cannot reach its GPUs. */
#pragma once

#include <stdbool.h>

#include "base/reason.h"

struct gpu_vendor {
    unsigned pci_id;
    const char *kernel_driver;
    const char *node; /* the device file through which the library reaches the kernel driver */
    const char *visibility_variables[3]; /* NULL-terminated */
};

/*
 * Call this function when the vendor's library is missing or has listed no GPU, with the cause in
 * why. Returns -ENODEV if the machine offers this process no GPU of that vendor. Otherwise returns
 * -EIO, and adds to why where the GPUs are on the PCI bus.
 */
int presence_check(const struct gpu_vendor *vendor, bool has_library, struct reason *why);
