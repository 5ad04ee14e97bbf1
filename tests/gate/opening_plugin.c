/*
 * A library that opens the driver when it first needs it, as CUDA's runtime does. With
 * $PLUGIN_OPENS_EARLY, its constructor opens the driver.
 */
#include <dlfcn.h>
#include <stdlib.h>

#include "tests/gate/loading_program.h"

typedef unsigned driver_function(void *first, void *second);

static void *context;
static driver_function *set_context, *launch, *synchronize;

static driver_function *find(const char *name)
{
    return __extension__(driver_function *) dlsym(dlopen("libcuda.so.1", RTLD_NOW), name);
}

static void open_driver(void)
{
    find("cuInit")(NULL, NULL);
    find("cuDevicePrimaryCtxRetain")((void *)&context, NULL);
    set_context = find("cuCtxSetCurrent");
    launch = find("cuGraphLaunch");
    synchronize = find("cuStreamSynchronize");
}

__attribute__((constructor)) static void open_early(void)
{
    if (getenv("PLUGIN_OPENS_EARLY"))
        open_driver();
}

unsigned plugin_launch(void)
{
    if (!context)
        open_driver();
    return set_context(context, NULL) + launch((void *)1, NULL) + synchronize(NULL, NULL);
}
