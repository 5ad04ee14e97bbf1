/* How the double finds a function by its name and the caller's CUDA version. */
#include <dlfcn.h>
#include <string.h>

#include "tests/gate/double_state.h"

#define ROW(symbol, name, since, per_thread, ...) { #symbol, #name, since, per_thread },
static const struct {
    const char *symbol, *name;
    int since;
    bool per_thread;
} rows[] = {
    { "cuGetProcAddress", "cuGetProcAddress", 11030, false },
    { "cuGetProcAddress_v2", "cuGetProcAddress", 12000, false },
    { "cuCtxGetCurrent", "cuCtxGetCurrent", 4000, false },
    { "cuFutureCopy", "cuFutureCopy", DOUBLE_FUTURE, false },
    CUDA_HOOKS(ROW){ "future_launch", "cuLaunchKernel", DOUBLE_FUTURE, false },
};

/* Every version of the driver has the functions that the gate does not hook. */
static void *find_unhooked(void *self, const char *name)
{
    for (size_t i = 0; i < ARRAY_SIZE(rows); i++)
        if (strcmp(rows[i].name, name) == 0)
            return NULL;
    return dlvsym(self, name, "libcuda.so.1");
}

/* dlvsym() finds what is really here, whatever is preloaded. */
CUresult cuGetProcAddress(const char *name, void **address, int version, uint64_t flags)
{
    void *self = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    bool per_thread = flags == CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM;

    if (!name || !address)
        return CUDA_ERROR_INVALID_VALUE;
    *address = find_unhooked(self, name);
    for (size_t i = 0; i < ARRAY_SIZE(rows); i++)
        if (strcmp(rows[i].name, name) == 0 && rows[i].since <= version &&
            (!rows[i].per_thread || (per_thread && version >= 7000)))
            *address = dlvsym(self, rows[i].symbol, "libcuda.so.1");
    return CUDA_SUCCESS;
}

CUresult cuGetProcAddress_v2(const char *name, void **address, int version, uint64_t flags,
                             unsigned *status)
{
    CUresult result = cuGetProcAddress(name, address, version, flags);

    if (result == CUDA_SUCCESS && status)
        *status = !*address;
    return result;
}
