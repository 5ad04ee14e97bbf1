/* NVIDIA's Multi-Process Service. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* A dead MPS daemon may leave its socket behind, so ask the driver instead where that is possible.
 */
static inline bool mps_seems_to_run(void)
{
    const char *folder = getenv("CUDA_MPS_PIPE_DIRECTORY");
    char path[PATH_MAX];

    snprintf(path, sizeof(path), "%s/control", folder ? folder : "/tmp/nvidia-mps");
    return access(path, F_OK) == 0;
}
