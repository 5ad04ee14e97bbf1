/* What loading_program.c, dlsym_shim.c and their tests agree on. */
#pragma once

enum {
    SHIM_RESULT = 7000,
    NOT_FOUND = 9999, /* the result of a function that could not be looked up */
};
