/*
 * Checks a client's module before HIP sees it. hipModuleLoadData() is not told the image's size,
 * and crashes by following the offsets in a truncated image.
 */
#pragma once

#include "daemon/backend/hip/metadata.h"
#include "daemon/backend/hip/traits.h"

/* The one code object that suits the device. */
struct hip_image {
    void *code; /* an aligned copy */
    size_t bytes;
    struct hip_metadata metadata;
};

/*
 * Takes a code object or an offload bundle. target is the device's, "gfx90a:sramecc+:xnack-", and
 * traits are the runtime's. Refuses with -ENOEXEC.
 */
int hip_image_read(const void *data, size_t bytes, const char *target,
                   const struct hip_traits *traits, struct hip_image *image, struct reason *why);
void hip_image_clear(struct hip_image *image);

/* Whether code for the first target, with or without its triple, runs on the second. */
bool hip_target_fits(const char *code, const char *device);
