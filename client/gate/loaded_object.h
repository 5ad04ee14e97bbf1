/*
 * The executable and the libraries that the dynamic loader has loaded. Sanitizers look symbols up
 * before anything is initialised, so these functions depend on no initialisation.
 */
#pragma once

#include <link.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Returns the object that holds the address, or NULL. */
const struct link_map *loaded_object_at(const void *address);

/* Makes as much of a link_map as the next three functions need. */
struct link_map loaded_object_from(const struct dl_phdr_info *info);

/* These return an entry of the object's dynamic section, or 0 if there is no such entry. */
uintptr_t loaded_object_value(const struct link_map *object, ElfW(Sxword) tag);
const void *loaded_object_table(const struct link_map *object, ElfW(Sxword) tag);

/* Returns the object's own definition of the symbol, or NULL. */
void *loaded_object_symbol(const struct link_map *object, const char *symbol);

/* Whether the object was loaded after the stub, so that the stub's exports take precedence. */
bool loaded_object_follows_stub(const struct link_map *object);

/* Returns the definition that takes precedence over the stub's, or NULL if there is none. */
void *loaded_objects_earlier_symbol(const char *symbol);

/* Does what dlsym(RTLD_NEXT, symbol) does in the stub, which has yet to find dlsym(). */
void *loaded_objects_next_symbol(const char *symbol);

/* Returns the stub's export. If two stubs were preloaded, it is the export of the first. */
void *loaded_objects_stub_symbol(const char *symbol);

/* Call these two from dl_iterate_phdr(), whose lock keeps the list of objects still. */
bool loaded_objects_define(const char *symbol, const void *address);
size_t loaded_objects_count(void);

/* The number of objects that have ever been loaded. */
uint64_t loaded_objects_count_loads(void);

/* Visits each symbol that some object imports. The loader's lock is held meanwhile. */
void loaded_objects_visit_imports(void (*visit)(const char *symbol, void *data), void *data);

/* Whether the symbol is named as the CUDA driver's entry points are. */
static inline bool is_cuda_name(const char *symbol)
{
    return symbol[0] == 'c' && symbol[1] == 'u' && symbol[2] >= 'A' && symbol[2] <= 'Z';
}

/* These do without <string.h>, whose functions a sanitizer may be in the middle of looking up. */

/* Returns the rest of the text, or NULL if the text does not start with the prefix. */
static inline const char *after_prefix(const char *text, const char *prefix)
{
    while (*prefix && *text == *prefix)
        text++, prefix++;
    return *prefix ? NULL : text;
}

static inline bool names_equal(const char *a, const char *b)
{
    const char *rest = after_prefix(a, b);

    return rest && !*rest;
}

static inline const char *base_name(const char *path)
{
    const char *name = path;

    for (; *path; path++)
        name = *path == '/' ? path + 1 : name;
    return name;
}

/* Whether the symbol is named as the functions of CUDA, HIP or NVML are. */
static inline bool is_driver_name(const char *symbol)
{
    return is_cuda_name(symbol) || after_prefix(symbol, "hip") || after_prefix(symbol, "_Z24hip") ||
           after_prefix(symbol, "nvml");
}
