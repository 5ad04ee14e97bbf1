#include "daemon/backend/backend.h"

#include <string.h>

const struct backend *backend_named(const char *name)
{
    const struct backend *const backends[] = { &cpu_backend, &cuda_backend, &hip_backend };

    for (size_t i = 0; i < ARRAY_SIZE(backends); i++)
        if (strcmp(backends[i]->name, name) == 0)
            return backends[i];
    return NULL;
}
