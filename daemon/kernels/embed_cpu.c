/*
 * The CPU's built-in kernels need no loading: they are part of the program. So are the scenarios'
 * kernels, since most users may not load a module on this back end.
 */
#include "daemon/kernels/embed.h"

/* NOLINTBEGIN(bugprone-suspicious-include) */
#include "daemon/kernels/builtin.c"
#include "daemon/kernels/scenario.c"
#include "daemon/kernels/scenario_huge.c"
/* NOLINTEND(bugprone-suspicious-include) */

const struct gpuarb_cpu_module *builtin_cpu_module(void)
{
    return &gpuarb_cpu_module;
}
