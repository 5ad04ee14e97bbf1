/*
 * A libcuda.so.1 that forwards calls to the double in a second library. It looks one function up
 * when it is loaded, and the other when it is called. The rest come straight from the double.
 */
#include <dlfcn.h>

#include "client/gate/call.h"
#include "client/gate/cuda_hooks.h"

#define DECLARE_HOOKED(symbol, name, since, per_thread, parameters, ...) CUresult symbol parameters;
CUDA_HOOKS(DECLARE_HOOKED)

#define FIND(name)                                                                                 \
    (__extension__(__typeof__(&(name))) dlsym(dlopen("libcuda.so.1.1", RTLD_NOW), #name))

static __typeof__(&cuGraphLaunch) launch_graph;

__attribute__((constructor)) static void find_early(void)
{
    launch_graph = FIND(cuGraphLaunch);
}

CUresult cuGraphLaunch(CUgraphExec graph, CUstream stream)
{
    return launch_graph(graph, stream);
}

CUresult cuLaunchKernel(CUfunction function, GRID_PARAMETERS, unsigned shared_bytes,
                        CUstream stream, void **parameters, void **extra)
{
    return FIND(cuLaunchKernel)(function, GRID_ARGUMENTS, shared_bytes, stream, parameters, extra);
}
