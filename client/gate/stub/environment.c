#include <stdlib.h>
#include <unistd.h>

#include "client/gate/stub/stub.h"

/* The variables, one after the other. Servers overwrite the originals to set their titles. */
static char saved[8192];
static size_t saved_bytes;

__attribute__((constructor)) static void save_variables(void)
{
    for (char **variable = environ; variable && *variable; variable++) {
        size_t end = saved_bytes;

        if (!after_prefix(*variable, "GPUARB_"))
            continue;
        for (const char *next = *variable; *next && end < sizeof(saved); next++)
            saved[end++] = *next;
        if (end < sizeof(saved)) {
            saved[end] = '\0';
            saved_bytes = end + 1;
        }
    }
}

char *gpuarb_stub_getenv(const char *name)
{
    for (size_t at = 0; at < saved_bytes; at++) {
        const char *rest = at == 0 || !saved[at - 1] ? after_prefix(saved + at, name) : NULL;

        if (rest && *rest == '=')
            return (char *)rest + 1;
    }
    return getenv(name);
}

/*
 * AddressSanitizer's shared runtime ends the program if any library precedes it, because that
 * library might replace malloc(). The stub does not, and so turns the check off.
 */
/* NOLINTBEGIN(bugprone-reserved-identifier): the sanitizer dictates the name. */
EXPORTED const char *__asan_default_options(void);

const char *__asan_default_options(void)
{
    return "verify_asan_link_order=0";
}
/* NOLINTEND(bugprone-reserved-identifier) */
