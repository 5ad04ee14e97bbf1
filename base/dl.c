#include "base/dl.h"

#include <dlfcn.h>
#include <string.h>

static int load(const char *const *names, int flags, const struct dl_function *functions,
                size_t count, void *pointers, struct reason *why)
{
    void *library = NULL;
    const char *name = NULL;
    int r = 0;

    for (size_t i = 0; !library && names[i]; i++) {
        name = names[i];
        library = dlopen(name, RTLD_NOW | RTLD_LOCAL | flags);
        if (!library && i == 0) {
            const char *error = dlerror();

            reason_set(why, "%s", error ? error : "it is not loaded");
        }
    }
    if (!library)
        return -ENOENT;

    for (size_t i = 0; i < count; i++) {
        void *address = dlsym(library, functions[i].symbol);

        memcpy((char *)pointers + functions[i].offset, (const void *)&address, sizeof(address));
        if (!address && !functions[i].optional && r == 0)
            r = fail(why, -ENOSYS, "%s lacks %s", name, functions[i].symbol);
    }
    return r;
}

int dl_load(const char *const *names, const struct dl_function *functions, size_t count,
            void *pointers, struct reason *why)
{
    return load(names, 0, functions, count, pointers, why);
}

int dl_borrow(const char *const *names, const struct dl_function *functions, size_t count,
              void *pointers, struct reason *why)
{
    return load(names, RTLD_NOLOAD, functions, count, pointers, why);
}
