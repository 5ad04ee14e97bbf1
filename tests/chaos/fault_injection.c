#include "tests/chaos/fault_injection.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/hash.h"

struct fault_injection *injection;

__attribute__((constructor)) static void map_injection_file(void)
{
    const char *path = getenv(FAULT_INJECTION_VARIABLE);
    int fd = path ? open(path, O_RDWR | O_CLOEXEC) : -1;
    void *shared;

    if (fd < 0)
        return;
    shared = mmap(NULL, sizeof(*injection), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    injection = shared == MAP_FAILED ? NULL : shared;
    close(fd);
}

static bool inject_failure(int error)
{
    unsigned odds = injection ? injection->odds : 0;

    if (!odds || hash_mix(injection->calls++, 0) % odds)
        return false;
    injection->failures++;
    errno = error;
    return true;
}

/* NOLINTBEGIN(bugprone-macro-parentheses,*-reserved-identifier,cert-dcl*): the linker's names. */
#define WRAP(type, name, parameters, arguments, failure, error)                                    \
    type __real_##name parameters;                                                                 \
    type __wrap_##name parameters;                                                                 \
    type __wrap_##name parameters                                                                  \
    {                                                                                              \
        return inject_failure(error) ? failure : __real_##name arguments;                          \
    }

WRAP(void *, malloc, (size_t size), (size), NULL, ENOMEM)
WRAP(void *, calloc, (size_t count, size_t size), (count, size), NULL, ENOMEM)
WRAP(void *, realloc, (void *old, size_t size), (old, size), NULL, ENOMEM)
WRAP(void *, reallocarray, (void *old, size_t count, size_t size), (old, count, size), NULL, ENOMEM)
WRAP(char *, strdup, (const char *text), (text), NULL, ENOMEM)
WRAP(void *, mmap, (void *at, size_t size, int access, int flags, int fd, off_t offset),
     (at, size, access, flags, fd, offset), MAP_FAILED, ENOMEM)
WRAP(int, memfd_create, (const char *name, unsigned flags), (name, flags), -1, EMFILE)
WRAP(int, socketpair, (int domain, int type, int protocol, int *ends),
     (domain, type, protocol, ends), -1, EMFILE)
/* NOLINTEND(bugprone-macro-parentheses,*-reserved-identifier,cert-dcl*) */
