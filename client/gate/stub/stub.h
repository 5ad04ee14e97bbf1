/*
 * The stub is the library that is preloaded, perhaps into every process of a machine. It starts no
 * thread, allocates nothing and makes no system call until the program turns to a GPU driver. Then
 * it loads the gate.
 *
 *     entry_points.c  a function for each one that the gate hooks, which jumps to the gate's
 *     look_ups.c      dlsym() and dlvsym()
 *     opening.c       dlopen() and dlmopen(), whose flags and namespaces can lead around the stub
 *     gate_loader.c   loading the gate
 *     environment.c   the variables that the program started with
 *
 * The stub imports only functions that every glibc and musl have in libc, and finds the loader's
 * functions in symbol tables. Sanitizers call dlsym() before anything is initialised, so a look-up
 * must not depend on a constructor, or call a function that a sanitizer replaces.
 */
#pragma once

#include <dlfcn.h>

#include "client/gate/loaded_object.h"
#include "client/gate/stub.h"

void *find_next_function(_Atomic(void *) *found, const char *name);

/* Defines next_NAME(), which returns the function that the program would call without the stub. */
#define DEFINE_NEXT(name)                                                                          \
    static __typeof__(&(name)) next_##name(void)                                                   \
    {                                                                                              \
        static _Atomic(void *) found;                                                              \
                                                                                                   \
        return AS_FUNCTION(__typeof__(&(name)), find_next_function(&found, #name));                \
    }

/* Whether the symbol is one of the drivers' functions that the stub exports. */
bool is_entry_point(const char *symbol);

/* Returns a loaded library's definition of an entry point, other than a stub's or a gate's. */
void *entry_point_without_gate(const char *symbol);

bool any_driver_is_loaded(void);

/* Whether the stub must only pass calls on, for the rest of the process's life. */
bool stub_stays_out(void);

/* Loads the gate if need be, and returns its export. Returns NULL if the stub stays out. */
void *gate_symbol(const char *symbol);
#define GATE_FUNCTION(name) AS_FUNCTION(__typeof__(&(name)), gate_symbol(#name))

void report_bypass(enum bypass bypass, const char *file);

/* Reports a library that keeps the program's look-ups from reaching the stub. */
void check_that_look_ups_arrive(void);

/* Catches up with the libraries that were loaded with RTLD_DEEPBIND or by dlmopen(). */
void examine_loads(void *handle);
