#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "client/common/gate_environment.h"
#include "client/gate/stub/stub.h"
#include "proto/ungated.h"

DEFINE_NEXT(dlopen)
DEFINE_NEXT(dlinfo)
DEFINE_NEXT(dlerror)

/* The loader's list of objects, under glibc's name and under musl's. */
#pragma weak _r_debug
#pragma weak _dl_debug_addr
extern struct r_debug *_dl_debug_addr; /* NOLINT(bugprone-reserved-identifier) */

_Thread_local bool gate_entered;
static atomic_bool stays_out;

const struct link_map *gpuarb_stub_object(void)
{
    const struct link_map *object = (&_r_debug ? &_r_debug : _dl_debug_addr)->r_map;

    while (object->l_ld != _DYNAMIC)
        object = object->l_next;
    return object;
}

void *find_next_function(_Atomic(void *) *found, const char *name)
{
    if (!*found)
        *found = loaded_objects_next_symbol(name);
    return *found;
}

EXPORTED void gpuarb_stub_stay_out(void)
{
    stays_out = true;
}

/* With two installations, $LD_PRELOAD may name one stub and /etc/ld.so.preload another. */
bool stub_stays_out(void)
{
    return stays_out || loaded_objects_earlier_symbol("gpuarb_stub_object");
}

/* The gate is in the stub's folder. The loader made that path absolute when the program started. */
static void *open_gate(void)
{
    char folder[PATH_MAX], path[PATH_MAX + sizeof("/" GATE_MAIN_FILE)];

    if (next_dlinfo()((void *)gpuarb_stub_object(), RTLD_DI_ORIGIN, folder) < 0)
        return NULL;
    snprintf(path, sizeof(path), "%s/" GATE_MAIN_FILE, folder);
    return next_dlopen()(path, RTLD_NOW | RTLD_LOCAL);
}

static void give_up(const char *cause)
{
    bool strict = gpuarb_stub_getenv(GATE_STRICT_VARIABLE);

    if (!atomic_exchange(&stays_out, true))
        fprintf(stderr, "gpuarb[%d]: cannot load the gate: %s%s\n", getpid(), cause,
                strict ? "" : "; running unmanaged");
    if (strict)
        _exit(EXIT_FAILURE);
}

/* Threads that race here take turns in dlopen(), and all get the same object. */
void *gate_symbol(const char *symbol)
{
    static _Atomic(const struct link_map *) gate;

    if (!gate && !stub_stays_out()) {
        const struct link_map *opened = next_dlopen() ? open_gate() : NULL;

        if (opened)
            gate = opened;
        else
            give_up(next_dlopen() ? next_dlerror()() : "the program is not linked to libdl");
    }
    return gate ? loaded_object_symbol(gate, symbol) : NULL;
}

void report_bypass(enum bypass bypass, const char *file)
{
    __typeof__(&gpuarb_gate_bypassed) report = GATE_FUNCTION(gpuarb_gate_bypassed);

    if (report)
        report(bypass, file);
}
