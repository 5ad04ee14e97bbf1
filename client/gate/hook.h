/* A driver entry point that the gate replaces. cuda_hooks.h and hip_hooks.h list them. */
#pragma once

#include "client/gate/call.h"
#include "client/gate/cancellation.h"
#include "client/gate/capture.h"
#include "client/gate/library.h"
#include "client/gate/streak.h"
#include "client/gate/stub.h"

struct hook {
    struct hooked_library *library;
    const char *symbol;

    /* The name, first version and variant by which cuGetProcAddress() finds this entry point. */
    const char *name;
    int since;
    bool per_thread; /* a NULL stream means the calling thread's own */

    void (*wrapper)(void);
    _Atomic(void *) real; /* set only once the library is bound, and so cannot be unloaded */

    /* The next definition and the library's own, valid for that library_generation(). */
    _Atomic(void *) next, own;
    atomic_ullong generation;
    _Atomic(void *) chained; /* see hook_chain() */

    atomic_ullong unpaced;     /* calls that were not paced, and look-ups that bypassed the hook */
    uint64_t unpaced_reported; /* how many of those the daemon has been told of */
};

struct hook *hook_find(struct hooked_library *library, const char *symbol);

/* Returns the function that the hook replaces, or NULL if the program has no such function. */
void *hook_real(struct hook *hook);

/*
 * Returns the function for a hook that is called from within another hooked call. A library between
 * the gate and the driver may be passing the outer call on, and must not get that call again.
 */
void *hook_nested(struct hook *hook);

/* Whether a call to this address enters the hook, directly or through the stub. */
bool hook_is_at(const struct hook *hook, const void *address);

/* Makes the hook call this function, which another library hands out in place of the driver's. */
void hook_chain(struct hook *hook, void *function);

/*
 * These surround the real call of a function that looks entry points up. The first returns the
 * function to call, or NULL. Pass its `nested` to the second.
 */
void *hook_begin_look_up(struct hook *hook, bool *nested);
void hook_end_look_up(bool nested);

/* Returns the hook's wrapper if the address is the function that it replaces, or else address. */
void *hook_substitute(struct hook *hook, void *address);

/* Warns, or under --strict exits, because the program has found a way around the hook. */
void hook_bypassed(struct hook *hook, const char *how);

static inline void *hook_wrapper(const struct hook *hook)
{
    return __extension__(void *) hook->wrapper;
}

static inline __attribute__((always_inline)) bool is_kernel_launch(const struct hooked_call *call)
{
    return call->action == CALL_LAUNCH && call->kind != LAUNCH_COPY && !call->extension;
}

/*
 * These end a launch of a streak as an ordinary one. The first is like call_end(). The second is a
 * cleanup handler, for a thread that is cancelled in the driver.
 */
bool call_end_logged(struct hooked_call *call, struct hook *hook, unsigned result);
void call_abandon_logged(void *hook);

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

/*
 * The arguments may refer to `call`, so that a copy can be made piece by piece. The first `call`
 * never reaches memory, and the compiler drops its whole block from hooks that launch no kernel.
 */
#define DEFINE_HOOK(library, symbol, name, since, per_thread, parameters, arguments, description)  \
    DECLARE_HOOK(library, symbol, name, since, per_thread, parameters)                             \
    unsigned symbol parameters                                                                     \
    {                                                                                              \
        void *real = hook_real(&symbol##_hook);                                                    \
        unsigned logged_result = 0;                                                                \
        bool logged;                                                                               \
                                                                                                   \
        if (!real)                                                                                 \
            return RESULT_NOT_INITIALIZED;                                                         \
        {                                                                                          \
            const struct hooked_call call = description;                                           \
            struct _pthread_cleanup_buffer cleanup;                                                \
                                                                                                   \
            logged = is_kernel_launch(&call) &&                                                    \
                     streak_enter(&library, per_thread, call.stream, call.kind, call.shape);       \
            if (logged) {                                                                          \
                _pthread_cleanup_push(&cleanup, call_abandon_logged, &symbol##_hook);              \
                logged_result = AS_FUNCTION(__typeof__(&symbol), real) arguments;                  \
                _pthread_cleanup_pop(&cleanup, false);                                             \
                if (streak_leave(logged_result))                                                   \
                    return 0;                                                                      \
            }                                                                                      \
        }                                                                                          \
        struct hooked_call call = description;                                                     \
                                                                                                   \
        if (logged && !call_end_logged(&call, &symbol##_hook, logged_result))                      \
            return call.result;                                                                    \
        do {                                                                                       \
            void *callee = call_begin(&call, &symbol##_hook, real);                                \
                                                                                                   \
            if (callee)                                                                            \
                call.result = AS_FUNCTION(__typeof__(&symbol), callee) arguments;                  \
        } while (call_end(&call));                                                                 \
        return call.result;                                                                        \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

#define LIST_HOOK(symbol, ...) &symbol##_hook,
