/* Loads a vendor's library at run time, into a struct of function pointers. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/reason.h"

struct dl_function {
    const char *symbol;
    size_t offset; /* of the function's pointer in the struct */
    bool optional; /* if the library lacks the function, its pointer is NULL */
};

/*
 * Tries the NULL-terminated names in turn, and fills in the struct from the first library that
 * opens. The library is never closed. Returns -ENOENT if none opens, and -ENOSYS if a required
 * function is missing. The other functions are filled in even then, so that the caller can ask the
 * library its version.
 */
int dl_load(const char *const *names, const struct dl_function *functions, size_t count,
            void *pointers, struct reason *why);

/* Like dl_load(), but only uses a library that the process has already loaded. */
int dl_borrow(const char *const *names, const struct dl_function *functions, size_t count,
              void *pointers, struct reason *why);
