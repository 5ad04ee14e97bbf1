#include "client/gate/late_start.h"

#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/ioctl.h>

#include "client/gate/imports.h"
#include "client/gate/stub.h"

/* The gate is linked with -Bsymbolic, so this ioctl() is its own. */
static void *choose_ioctl(const char *file, const char *symbol)
{
    bool is_nvidias =
        strncmp(file, CUDA_FILE_PREFIX, strlen(CUDA_FILE_PREFIX)) == 0 || strstr(file, "nvidia");

    return is_nvidias && strcmp(symbol, "ioctl") == 0 ? __extension__(void *) ioctl : NULL;
}

__attribute__((constructor)) void late_start_watch_drivers(void)
{
    static _Atomic uint64_t seen_loads;

    imports_rebind_new(&seen_loads, choose_ioctl);
}

/*
 * By now the program may have cleared or overwritten its environment. This definition is hidden, so
 * only the gate's own code gets it.
 */
char *secure_getenv(const char *name)
{
    return getauxval(AT_SECURE) ? NULL : gpuarb_stub_getenv(name);
}
