/* Loads a vendor's library at run time, into a struct of function pointers. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/reason.h"

struct dl_function {
    const char *symbol;
    size_t offset; /* of its pointer in the struct */
    bool optional; /* NULL where the library lacks it */
};

/*
 * Opens the first of names, which end with NULL, that can be opened, for the life of the process,
 * and fills in the struct. -ENOENT if there is none. -ENOSYS names a required function that is
 * missing; the others are filled in even so, so that the caller can ask the library its version.
 */
int dl_load(const char *const *names, const struct dl_function *functions, size_t count,
            void *pointers, struct reason *why);

/* The same, but only from a library that the process has loaded already. */
int dl_borrow(const char *const *names, const struct dl_function *functions, size_t count,
              void *pointers, struct reason *why);
