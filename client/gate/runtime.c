#include "client/gate/runtime.h"

#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <string.h>

#include "client/gate/dlsym.h"
#include "client/gate/settings.h"

struct search {
    const char *prefix;
    char path[PATH_MAX];
};

static int match_library(struct dl_phdr_info *object, size_t size, void *data)
{
    struct search *search = data;

    (void)size;
    if (strncmp(basename(object->dlpi_name), search->prefix, strlen(search->prefix)) != 0)
        return 0;
    snprintf(search->path, sizeof(search->path), "%s", object->dlpi_name);
    return 1;
}

/* A Python extension brings its runtime in privately, and a wheel may have renamed the file. */
static void *find_library(struct runtime *runtime)
{
    struct search search = { .prefix = runtime->library_name };

    if (!runtime->library && dl_iterate_phdr(match_library, &search))
        runtime->library = dlopen(search.path, RTLD_LAZY | RTLD_NOLOAD);
    return runtime->library;
}

void *runtime_symbol(struct runtime *runtime, const char *symbol)
{
    void *library = find_library(runtime);

    return library ? plain_dlsym(library, symbol) : NULL;
}

void *runtime_next_symbol(struct runtime *runtime, const char *symbol)
{
    void *address = plain_dlsym(RTLD_NEXT, symbol);

    return address ? address : runtime_symbol(runtime, symbol);
}

/* Threads that race here all store the same addresses. */
bool runtime_load(struct runtime *runtime)
{
    static atomic_flag warned = ATOMIC_FLAG_INIT;

    if (runtime->ready)
        return true;
    for (size_t i = 0; i < runtime->function_count; i++) {
        const struct dl_function *function = &runtime->functions[i];
        _Atomic(void *) *pointer = (void *)((char *)runtime->pointers + function->offset);
        struct reason why;

        *pointer = runtime_next_symbol(runtime, function->symbol);
        if (*pointer)
            continue;
        reason_set(&why, "%s lacks %s", runtime->library_name, function->symbol);
        if (gate_settings()->strict)
            gate_fatal(&why);
        if (!atomic_flag_test_and_set(&warned))
            gate_log("%s; running unmanaged", why.text);
        return false;
    }
    runtime->ready = true;
    return true;
}
