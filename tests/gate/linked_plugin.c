/* A library that is linked to the driver, as a Python extension may be. */
#include <dlfcn.h>
#include <stddef.h>

#include "tests/gate/loading_program.h"

unsigned cuInit(unsigned flags);
unsigned cuDevicePrimaryCtxRetain(void **context, int device);
unsigned cuCtxSetCurrent(void *context);
unsigned cuGraphLaunch(void *graph, void *stream);
unsigned cuStreamSynchronize(void *stream);

static unsigned launch_with(__typeof__(&cuGraphLaunch) launch)
{
    static void *context;

    if (!context && cuInit(0) == 0)
        cuDevicePrimaryCtxRetain(&context, 0);
    cuCtxSetCurrent(context);
    return launch((void *)1, NULL) + cuStreamSynchronize(NULL);
}

unsigned plugin_launch(void)
{
    return launch_with(cuGraphLaunch);
}

/* The driver is the next library after this one. */
unsigned plugin_launch_next(void)
{
    return launch_with(__extension__(__typeof__(&cuGraphLaunch)) dlsym(RTLD_NEXT, "cuGraphLaunch"));
}
