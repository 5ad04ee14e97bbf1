#include "client/gate/library.h"

#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <string.h>

#include "client/gate/dlsym.h"
#include "client/gate/settings.h"

struct library_search {
    const char *prefix;
    char path[PATH_MAX];
};

static bool has_prefix(const char *path, const char *prefix)
{
    return strncmp(basename(path), prefix, strlen(prefix)) == 0;
}

static int match_library(struct dl_phdr_info *object, size_t size, void *data)
{
    struct library_search *search = data;

    (void)size;
    if (!has_prefix(object->dlpi_name, search->prefix))
        return 0;
    snprintf(search->path, sizeof(search->path), "%s", object->dlpi_name);
    return 1;
}

/*
 * Searches the loaded objects by file name, because a Python extension loads its runtime privately,
 * and a wheel may have renamed the file.
 */
static void *find_library(struct hooked_library *library)
{
    struct library_search search = { .prefix = library->file_prefix };

    if (!library->handle && dl_iterate_phdr(match_library, &search))
        library->handle = dlopen(search.path, RTLD_LAZY | RTLD_NOLOAD);
    return library->handle;
}

bool library_contains(const struct hooked_library *library, const void *address)
{
    Dl_info object;

    return dladdr(address, &object) && has_prefix(object.dli_fname, library->file_prefix);
}

void *library_symbol(struct hooked_library *library, const char *symbol)
{
    void *handle = find_library(library);

    return handle ? libc_dlsym(handle, symbol) : NULL;
}

void *library_next_symbol(struct hooked_library *library, const char *symbol)
{
    void *address = libc_dlsym(RTLD_NEXT, symbol);

    return address ? address : library_symbol(library, symbol);
}

/* Threads that race here all store the same addresses. */
bool library_bind(struct hooked_library *library)
{
    static atomic_flag warned = ATOMIC_FLAG_INIT;

    if (library->ready)
        return true;
    for (size_t i = 0; i < library->runtime->function_count; i++) {
        const struct dl_function *function = &library->runtime->functions[i];
        _Atomic(void *) *pointer = (void *)((char *)library->runtime->pointers + function->offset);
        struct reason why;

        *pointer = library_next_symbol(library, function->symbol);
        if (*pointer)
            continue;
        reason_set(&why, "%s lacks %s", library->file_prefix, function->symbol);
        if (gate_settings()->strict)
            gate_fatal(&why);
        if (!atomic_flag_test_and_set(&warned))
            gate_log("%s; running unmanaged", why.text);
        return false;
    }
    library->ready = true;
    return true;
}
