/* Reports the ways around the gate that the stub has noticed. */
#include "client/gate/hook.h"
#include "client/gate/settings.h"

/* These hook nothing. They are counted as unpaced calls, so that `status` names them. */
static struct hook *const bypasses[] = {
    [BYPASS_DLMOPEN] = &(struct hook){ .symbol = "dlmopen" },
    [BYPASS_DEEPBIND] = &(struct hook){ .symbol = "RTLD_DEEPBIND" },
    [BYPASS_DLSYM] = &(struct hook){ .symbol = "dlsym" },
    NULL,
};

struct hooked_library bypass_library = { .hooks = bypasses };

void gpuarb_gate_bypassed(enum bypass bypass, const char *file)
{
    static const char *const causes[] = {
        [BYPASS_DLMOPEN] = "is loaded in a namespace that dlmopen() made, which the gate cannot "
                           "enter",
        [BYPASS_DEEPBIND] = "was opened by the constructor of a library that was loaded with "
                            "RTLD_DEEPBIND, before the gate could step in",
        [BYPASS_DLSYM] = "replaces dlsym() and bypasses the gate, so it must follow the gate in "
                         "$LD_PRELOAD",
    };
    struct reason why;

    if (bypasses[bypass]->unpaced++)
        return;
    reason_set(&why, "%s %s", file, causes[bypass]);
    gate_lacks_control(&why);
}
