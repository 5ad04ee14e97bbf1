#include "client/gate/library.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#include "client/gate/loaded_object.h"
#include "client/gate/settings.h"
#include "client/gate/stub.h"

struct library_search {
    const struct hooked_library *library;
    char path[PATH_MAX];
};

static bool has_prefix(const char *path, const char *prefix)
{
    return strncmp(basename(path), prefix, strlen(prefix)) == 0;
}

static int match_library(struct dl_phdr_info *object, size_t size, void *data)
{
    struct library_search *search = data;
    bool preferred = object->dlpi_addr == search->library->preferred;

    (void)size;
    if (!has_prefix(object->dlpi_name, search->library->file_prefix))
        return 0;
    if (preferred || !*search->path)
        snprintf(search->path, sizeof(search->path), "%s", object->dlpi_name);
    return preferred;
}

/*
 * Searches the loaded objects by file name, because a Python extension loads its runtime privately,
 * and a wheel may have renamed the file. The caller closes the handle.
 */
static void *open_library(const struct hooked_library *library)
{
    struct library_search search = { .library = library };

    dl_iterate_phdr(match_library, &search);
    return *search.path ? dlopen(search.path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
}

bool library_contains(const struct hooked_library *library, const void *address)
{
    Dl_info object;

    return dladdr(address, &object) && has_prefix(object.dli_fname, library->file_prefix);
}

void *library_symbol(struct hooked_library *library, const char *symbol)
{
    void *handle, *address;

    if (library->bound)
        return library->handle ? gpuarb_stub_libc_dlsym(library->handle, symbol) : NULL;
    handle = open_library(library);
    if (!handle)
        return NULL;
    address = gpuarb_stub_libc_dlsym(handle, symbol);
    dlclose(handle);
    return address;
}

/* The next definition may be in a copy of the library that the gate does not follow. */
void *library_next_symbol(struct hooked_library *library, const char *symbol)
{
    void *address = gpuarb_stub_libc_dlsym(RTLD_NEXT, symbol);

    if (address && !(library->changes && library_contains(library, address)))
        return address;
    return library_symbol(library, symbol);
}

static int read_unloads(struct dl_phdr_info *object, size_t size, void *unloads)
{
    (void)size;
    *(uint64_t *)unloads = object->dlpi_subs;
    return 1;
}

uint64_t library_generation(const struct hooked_library *library)
{
    uint64_t unloads = 0;

    dl_iterate_phdr(read_unloads, &unloads);
    return unloads + library->changes;
}

void library_reconsider(struct hooked_library *library, const void *address)
{
    if (library->bound || !library->is_initialized || !library_contains(library, address) ||
        library->is_initialized())
        return;
    library->preferred = loaded_object_at(address)->l_addr;
    library->changes++;
}

/* Threads that race here all store the same addresses. */
static bool find_functions(struct hooked_library *library)
{
    static atomic_flag warned = ATOMIC_FLAG_INIT;

    for (size_t i = 0; i < library->runtime->function_count; i++) {
        const struct dl_function *function = &library->runtime->functions[i];
        _Atomic(void *) *pointer = (void *)((char *)library->runtime->pointers + function->offset);
        struct reason why;

        *pointer = library_next_symbol(library, function->symbol);
        if (*pointer || function->optional)
            continue;
        reason_set(&why, "%s lacks %s", library->file_prefix, function->symbol);
        if (!atomic_flag_test_and_set(&warned))
            gate_lacks_control(&why);
        return false;
    }
    return true;
}

static void keep_loaded(struct hooked_library *library)
{
    library->handle = open_library(library);
    if (library == &cuda_library)
        library->get_context =
            AS_FUNCTION(unsigned (*)(void **), library_next_symbol(library, "cuCtxGetCurrent"));
    library->bound = true;
}

int library_bind(struct hooked_library *library, struct gpu_stream *stream)
{
    int r = find_functions(library) ? stream->runtime->locate(stream) : -ENOSYS;

    if (r == 0 || r == -EBUSY)
        keep_loaded(library);
    return r;
}

bool library_bind_if_working(struct hooked_library *library)
{
    struct gpu_stream stream = gpu_stream_of(library->runtime, NULL, false);

    if (library->bound)
        return true;
    if (!library->is_initialized)
        library_bind(library, &stream);
    else if (library->is_initialized() && find_functions(library))
        keep_loaded(library);
    return library->bound;
}
