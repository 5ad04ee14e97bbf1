/*
 * The executable and the libraries that the dynamic loader has loaded. Sanitizers look symbols up
 * before anything is initialised, so these functions depend on no initialisation.
 */
#pragma once

#include <link.h>
#include <stdbool.h>
#include <stdint.h>

/* Returns the object that holds the address, or NULL. */
const struct link_map *loaded_object_at(const void *address);

/* Returns the object's own definition of the symbol, or NULL. */
void *loaded_object_symbol(const struct link_map *object, const char *symbol);

/* Whether the object was loaded after the gate, so that the gate's exports take precedence. */
bool loaded_object_follows_gate(const struct link_map *object);

/* Returns the definition that takes precedence over the gate's, or NULL if there is none. */
void *loaded_objects_earlier_symbol(const char *symbol);

/* Does what dlsym(RTLD_NEXT, symbol) does, for a caller that has yet to find dlsym(). */
void *loaded_objects_next_symbol(const char *symbol);

/* The number of objects that have ever been loaded. */
uint64_t loaded_objects_count_loads(void);

/* Visits each symbol that some object imports. The loader's lock is held meanwhile. */
void loaded_objects_visit_imports(void (*visit)(const char *symbol, void *data), void *data);

/* Whether the symbol is named as the CUDA driver's entry points are. */
static inline bool is_cuda_name(const char *symbol)
{
    return symbol[0] == 'c' && symbol[1] == 'u' && symbol[2] >= 'A' && symbol[2] <= 'Z';
}

/* Compares without strcmp(), which a sanitizer replaces and may be in the middle of looking up. */
static inline bool names_equal(const char *a, const char *b)
{
    while (*a && *a == *b)
        a++, b++;
    return *a == *b;
}
