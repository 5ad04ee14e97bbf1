/*
 * Another library that replaces dlsym(), as memory limiters and overlays do. It answers for
 * cuGraphLaunch, whose calls it makes fail with SHIM_RESULT after passing them on. With
 * $SHIM_BYPASSES it finds libc's dlsym() in a way that the gate cannot see.
 */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "tests/gate/loading_program.h"

typedef void *dlsym_function(void *handle, const char *name);
typedef unsigned graph_launch(void *graph, void *stream);

static graph_launch *next_launch;

static unsigned launch_graph(void *graph, void *stream)
{
    return next_launch(graph, stream) + SHIM_RESULT;
}

static dlsym_function *find_next(void)
{
    dlsym_function *next = __extension__(dlsym_function *) dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.34");

    if (!getenv("SHIM_BYPASSES"))
        return next;
    return __extension__(dlsym_function *) next(dlopen("libc.so.6", RTLD_NOW), "dlsym");
}

void *dlsym(void *restrict handle, const char *restrict name)
{
    static dlsym_function *next;
    void *address;

    if (!next)
        next = find_next();
    address = next(handle, name);
    if (!address || strcmp(name, "cuGraphLaunch") != 0)
        return address;
    next_launch = __extension__(graph_launch *) address;
    return __extension__(void *) launch_graph;
}
