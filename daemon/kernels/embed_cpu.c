/* The CPU's built-in kernels need no loading: they are part of the program. */
#include "daemon/kernels/embed.h"

#include "daemon/kernels/builtin.c" /* NOLINT(bugprone-suspicious-include) */

const struct gpuarb_cpu_module *builtin_cpu_module(void)
{
    return &gpuarb_cpu_module;
}
