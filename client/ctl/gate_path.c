#include "client/ctl/gate_path.h"

#include <dlfcn.h>
#include <gpuarb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "client/common/gate_environment.h"

/* The gate is installed beside libgpuarb-client, which the dynamic loader has already found. */
int gate_path(const char *name, char path[PATH_MAX], struct reason *why)
{
    char expected[PATH_MAX];
    const char *slash = NULL;
    Dl_info library;

    if (dladdr(__extension__(const void *) gpuarb_connect, &library))
        slash = strrchr(library.dli_fname, '/');
    if (!slash)
        return fail(why, -ENOENT, "cannot tell where libgpuarb-client is, and so the gate");
    snprintf(expected, sizeof(expected), "%.*s/" GATE_FOLDER "/%s",
             (int)(slash - library.dli_fname), library.dli_fname, name);
    return realpath(expected, path) ? 0 : fail_errno(why, "cannot find the gate at %s", expected);
}
