/*
 * Reads the kernels' descriptions from a code object's NT_AMDGPU_METADATA note. The daemon needs
 * them to check launches, because HIP checks no argument.
 */
#pragma once

#include "daemon/backend/backend.h"

struct hip_metadata {
    char target[96];        /* "amdgcn-amd-amdhsa--gfx90a:xnack-" */
    struct kernel *kernels; /* without their hidden arguments, and with no function yet */
    size_t kernel_count;
};

/*
 * Adds a note's kernels to the metadata, which starts zeroed, and keeps no pointer to the note. For
 * a damaged note, or a kernel that no job could launch, clears the metadata and returns -ENOEXEC.
 */
int hip_metadata_read(const void *note, size_t bytes, struct hip_metadata *metadata,
                      struct reason *why);
void hip_metadata_clear(struct hip_metadata *metadata);
