/* The built-in kernels in each back end's format, embedded in the program. */
#pragma once

#include "base/embed.h"

extern const struct embedded_file builtin_ptx;
extern const struct embedded_file builtin_hipfb; /* an offload bundle, for all AMD targets */

const struct gpuarb_cpu_module *builtin_cpu_module(void);
