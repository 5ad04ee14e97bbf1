/* An entry point that the gate stands in for. cuda_hooks.h and hip_hooks.h list them. */
#pragma once

#include "client/gate/call.h"
#include "client/gate/library.h"

#define EXPORTED __attribute__((visibility("default")))

/* POSIX allows what ISO C does not. */
#define AS_FUNCTION(type, address) (__extension__(type)(address))

struct hook {
    struct hooked_library *library;
    const char *symbol;

    /* How cuGetProcAddress() is asked for it. */
    const char *name;
    int since;
    bool per_thread; /* its NULL stream is the thread's own */

    void (*wrapper)(void);
    _Atomic(void *) real;
    atomic_ullong unpaced;     /* calls that went by, and look-ups that the gate could not answer */
    uint64_t unpaced_reported; /* as many of them as the daemon has heard of */
};

struct hook *hook_find(struct hooked_library *library, const char *symbol);

/* NULL if the program has no such function. */
void *hook_real(struct hook *hook);

/* What a program should get, having found this address for the hook's symbol. */
void *hook_substitute(struct hook *hook, void *address);

/* The program now has a way around the hook. */
void hook_bypassed(struct hook *hook, const char *how);

static inline void *hook_wrapper(const struct hook *hook)
{
    return __extension__(void *) hook->wrapper;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): parameters and arguments bring their own. */
#define DECLARE_HOOK(library_, symbol_, name_, since_, per_thread_, parameters)                    \
    EXPORTED unsigned symbol_ parameters;                                                          \
    static struct hook symbol_##_hook = {                                                          \
        .library = &library_,                                                                      \
        .symbol = #symbol_,                                                                        \
        .name = #name_,                                                                            \
        .since = since_,                                                                           \
        .per_thread = per_thread_,                                                                 \
        .wrapper = (void (*)(void))symbol_,                                                        \
    };

/* The arguments may speak of `call`: a copy is made piece by piece. */
#define DEFINE_HOOK(library, symbol, name, since, per_thread, parameters, arguments, description)  \
    DECLARE_HOOK(library, symbol, name, since, per_thread, parameters)                             \
    unsigned symbol parameters                                                                     \
    {                                                                                              \
        void *real = hook_real(&symbol##_hook);                                                    \
        struct hooked_call call = description;                                                     \
        unsigned result;                                                                           \
                                                                                                   \
        if (!real)                                                                                 \
            return RESULT_NOT_INITIALIZED;                                                         \
        do {                                                                                       \
            call_begin(&call, &symbol##_hook);                                                     \
            result = AS_FUNCTION(__typeof__(&symbol), real) arguments;                             \
        } while (call_end(&call, result));                                                         \
        return result;                                                                             \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

#define LIST_HOOK(symbol, ...) &symbol##_hook,
