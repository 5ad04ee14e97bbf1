/* The built-in kernels as each back end takes them, carried inside the program. */
#pragma once

#include "base/embed.h"

extern const struct embedded_file builtin_ptx;

/* For a bare name such as "gfx90a". NULL where there is none. */
const struct embedded_file *builtin_code_object(const char *architecture);

const struct gpuarb_cpu_module *builtin_cpu_module(void);
