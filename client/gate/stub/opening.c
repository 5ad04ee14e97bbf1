/*
 * A library that is loaded with RTLD_DEEPBIND prefers its own dependencies to the stub, so the stub
 * rebinds that library's imports. A namespace that dlmopen() makes has no stub and a C library of
 * its own, so there the stub can only notice a driver.
 *
 * dlopen() searches the run path of its caller, and expands $ORIGIN for its caller. Unless the name
 * is a plain path, the call must therefore be a tail call. The stub then catches up at the
 * program's next dlsym(), which is how the program will get at the library.
 */
#include <stdatomic.h>

#include "base/util.h"
#include "client/gate/imports.h"
#include "client/gate/stub/stub.h"

DEFINE_NEXT(dlopen)
DEFINE_NEXT(dlmopen)
DEFINE_NEXT(dladdr)
DEFINE_NEXT(dladdr1)

static struct driver {
    const char *file_prefix;
    bool launches;
    atomic_bool expected; /* the stub has seen a library open this driver, or be linked to it */
} drivers[] = {
    { CUDA_FILE_PREFIX, .launches = true },
    { HIP_FILE_PREFIX, .launches = true },
    { NVML_FILE_PREFIX, .launches = false },
};

static atomic_bool uses_deep_binding, uses_namespaces;
static _Atomic uint64_t rebound_loads;

static struct driver *driver_named(const char *path)
{
    for (size_t i = 0; path && i < ARRAY_SIZE(drivers); i++)
        if (after_prefix(base_name(path), drivers[i].file_prefix))
            return &drivers[i];
    return NULL;
}

static bool names_launching_driver(const char *path)
{
    const struct driver *driver = driver_named(path);

    return driver && driver->launches;
}

static int match_driver(struct dl_phdr_info *object, size_t size, void *unused)
{
    (void)size, (void)unused;
    return driver_named(object->dlpi_name) != NULL;
}

bool any_driver_is_loaded(void)
{
    return dl_iterate_phdr(match_driver, NULL);
}

/* RTLD_DEEPBIND */

/* Returns what the import would have been bound to without that flag, if the stub exports it. */
static void *choose_global(const char *file, const char *symbol)
{
    void *earlier;

    (void)file;
    if (!after_prefix(symbol, "dl") && !(is_entry_point(symbol) && any_driver_is_loaded()))
        return NULL;
    if (!loaded_object_symbol(gpuarb_stub_object(), symbol))
        return NULL;
    earlier = loaded_objects_earlier_symbol(symbol);
    return earlier ? earlier : loaded_object_symbol(gpuarb_stub_object(), symbol);
}

static int expect_dependencies(struct dl_phdr_info *info, size_t size, void *unused)
{
    const struct link_map object = loaded_object_from(info);
    const char *names = loaded_object_table(&object, DT_STRTAB);

    (void)size, (void)unused;
    for (const ElfW(Dyn) *entry = object.l_ld; names && entry->d_tag != DT_NULL; entry++) {
        struct driver *driver =
            entry->d_tag == DT_NEEDED ? driver_named(names + entry->d_un.d_val) : NULL;

        if (driver)
            driver->expected = true;
    }
    return 0;
}

static int find_unexpected(struct dl_phdr_info *object, size_t size, void *found)
{
    const struct driver *driver = driver_named(object->dlpi_name);

    (void)size;
    if (!driver || !driver->launches || driver->expected)
        return 0;
    *(const char **)found = driver->file_prefix;
    return 1;
}

/* Constructors run before the imports are rebound, and may have kept the driver's own addresses. */
static void rebind_new_libraries(void)
{
    const char *unexpected = NULL;

    if (loaded_objects_count_loads() == rebound_loads)
        return;
    imports_rebind_new(&rebound_loads, choose_global);
    dl_iterate_phdr(expect_dependencies, NULL);
    if (dl_iterate_phdr(find_unexpected, (void *)&unexpected))
        report_bypass(BYPASS_DEEPBIND, unexpected);
}

/* dlmopen() */

static const struct link_map *first_in_namespace(const struct link_map *object)
{
    while (object->l_prev)
        object = object->l_prev;
    return object;
}

static __attribute__((noinline)) void *dlopen_of_namespace(const void *caller)
{
    void *object = NULL, *address = NULL;
    Dl_info unused;

    if (!next_dladdr1()(caller, &unused, &object, RTLD_DL_LINKMAP))
        return __extension__(void *) next_dlopen();
    for (const struct link_map *each = first_in_namespace(object); each && !address;
         each = each->l_next)
        address = loaded_object_symbol(each, "dlopen");
    return address ? address : __extension__(void *) next_dlopen();
}

/* Stands in for dlopen() in other namespaces, where a runtime may load the driver at any time. */
static void *open_in_namespace(const char *file, int flags)
{
    void *open = dlopen_of_namespace(__builtin_return_address(0));

    if (!(flags & RTLD_NOLOAD) && names_launching_driver(file))
        report_bypass(BYPASS_DLMOPEN, file);
    return AS_FUNCTION(__typeof__(&dlopen), open)(file, flags);
}

static void *choose_open_in_namespace(const char *file, const char *symbol)
{
    (void)file;
    return names_equal(symbol, "dlopen") ? __extension__(void *) open_in_namespace : NULL;
}

/* dl_iterate_phdr() lists only the caller's namespace, but its lock guards them all. */
static int rebind_under_lock(struct dl_phdr_info *unused, size_t size, void *object)
{
    (void)unused, (void)size;
    imports_rebind(object, choose_open_in_namespace);
    return 1;
}

static void watch_opens(const struct link_map *object)
{
    struct dl_phdr_info info = { .dlpi_addr = object->l_addr, .dlpi_name = object->l_name };
    const ElfW(Ehdr) * header;
    Dl_info place;

    if (!next_dladdr()(object->l_ld, &place))
        return;
    header = place.dli_fbase;
    info.dlpi_phdr = (const void *)((const char *)header + header->e_phoff);
    info.dlpi_phnum = header->e_phnum;
    dl_iterate_phdr(rebind_under_lock, &info);
}

static void examine_namespace(const struct link_map *first)
{
    static _Atomic(const struct link_map *) examined;
    static _Atomic uint64_t examined_loads;
    uint64_t loads = loaded_objects_count_loads();

    if (first == first_in_namespace(gpuarb_stub_object()) ||
        (first == examined && loads == examined_loads))
        return;
    for (const struct link_map *object = first; object; object = object->l_next) {
        if (names_launching_driver(object->l_name))
            report_bypass(BYPASS_DLMOPEN, base_name(object->l_name));
        watch_opens(object);
    }
    examined = first;
    examined_loads = loads;
}

/* The program's calls */

/* A handle is the address of the object's link_map. */
void examine_loads(void *handle)
{
    if (uses_deep_binding)
        rebind_new_libraries();
    if (uses_namespaces)
        examine_namespace(first_in_namespace(handle));
}

static bool is_plain_path(const char *file)
{
    for (const char *next = file; *next; next++)
        if (*next == '$')
            return false;
    return base_name(file) != file;
}

/* Returns whether the stub should examine the library as soon as it has been loaded. */
static __attribute__((noinline)) bool note_opening(Lmid_t namespace, const char *file, int flags)
{
    struct driver *driver = driver_named(file);
    bool deep = flags & RTLD_DEEPBIND, apart = namespace != LM_ID_BASE;

    if (driver && !apart && !(flags & RTLD_NOLOAD)) {
        driver->expected = true;
        check_that_look_ups_arrive();
    }
    if (!file || !(deep || apart) || stub_stays_out())
        return false;
    if (apart) {
        uses_namespaces = true;
    } else if (!uses_deep_binding) {
        rebound_loads = loaded_objects_count_loads();
        uses_deep_binding = true;
    }
    return is_plain_path(file);
}

static void *examined(void *handle)
{
    if (handle)
        examine_loads(handle);
    return handle;
}

/* Before glibc 2.34, a program that is not linked to libdl has neither function. */
EXPORTED void *dlopen(const char *file, int mode)
{
    if (!next_dlopen())
        return NULL;
    if (note_opening(LM_ID_BASE, file, mode))
        return examined(next_dlopen()(file, mode));
    return next_dlopen()(file, mode);
}

EXPORTED void *dlmopen(Lmid_t nsid, const char *file, int mode)
{
    if (!next_dlmopen())
        return NULL;
    if (note_opening(nsid, file, mode))
        return examined(next_dlmopen()(nsid, file, mode));
    return next_dlmopen()(nsid, file, mode);
}
