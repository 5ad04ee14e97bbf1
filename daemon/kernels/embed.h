/* The built-in kernels in each back end's format, embedded in the program. */
#pragma once

#include "base/embed.h"

extern const struct embedded_file builtin_ptx;

/* Takes an architecture without features, such as "gfx90a". Returns NULL if none was built. */
const struct embedded_file *builtin_code_object(const char *architecture);

const struct gpuarb_cpu_module *builtin_cpu_module(void);
