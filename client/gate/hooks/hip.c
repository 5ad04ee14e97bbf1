/* Hooks on AMD's HIP runtime. */
#include <string.h>

#include "client/gate/hip_hooks.h"
#include "client/gate/hook.h"
#include "client/gate/memory/memory_call.h"

static struct hooked_call configured_call(const void *function, struct hip_dim3 grid,
                                          struct hip_dim3 block, size_t shared_bytes,
                                          hip_stream stream)
{
    return HIP_DIM3_CALL(LAUNCH_EXTENDED);
}

static struct hooked_call extended_call(const struct hip_launch_config *config,
                                        const void *function)
{
    return config ? configured_call(function, config->grid, config->block, config->shared_bytes,
                                    config->stream)
                  : plain_call(CALL_PASS, NULL);
}

static struct hooked_call module_extended_call(const struct hip_module_launch_config *config,
                                               hip_function function)
{
    return config ? configured_call(function, config->grid, config->block, config->shared_bytes,
                                    config->stream)
                  : plain_call(CALL_PASS, NULL);
}

#define DEFINE_HIP_HOOK(...) DEFINE_HOOK(hip_library, __VA_ARGS__)
HIP_HOOKS(DEFINE_HIP_HOOK) /* NOLINT(bugprone-reserved-identifier): some have C++'s names */

DECLARE_HOOK(hip_library, hipGetProcAddress, hipGetProcAddress, 0, false,
             (const char *name, void **address, int version, uint64_t flags, unsigned *status))

#define ENTRY_POINT_PARAMETERS (const char *name, void **address, uint64_t flags, unsigned *status)
DECLARE_HOOK(hip_library, hipGetDriverEntryPoint, hipGetDriverEntryPoint, 0, false,
             ENTRY_POINT_PARAMETERS)
DECLARE_HOOK(hip_library, hipGetDriverEntryPoint_spt, hipGetDriverEntryPoint, 0, true,
             ENTRY_POINT_PARAMETERS)

static struct hook *const hooks[] = { &hipGetProcAddress_hook, &hipGetDriverEntryPoint_hook,
                                      &hipGetDriverEntryPoint_spt_hook, HIP_HOOKS(LIST_HOOK) NULL };

/* HIP returns one of its exported functions, though not always the one with that name. */
static hip_error end_look_up(hip_error result, bool nested, const char *name, void **address)
{
    hook_end_look_up(nested);
    for (struct hook *const *hook = hooks; result == HIP_OK && !nested && *address && *hook; hook++)
        if (strcmp((*hook)->name, name) == 0 || strcmp((*hook)->symbol, name) == 0)
            *address = hook_substitute(*hook, *address);
    return result;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): parameters and arguments bring their own. */
#define DEFINE_LOOK_UP(symbol, parameters, arguments)                                              \
    hip_error symbol parameters                                                                    \
    {                                                                                              \
        bool nested;                                                                               \
        void *real = hook_begin_look_up(&symbol##_hook, &nested);                                  \
                                                                                                   \
        if (!real)                                                                                 \
            return RESULT_NOT_INITIALIZED;                                                         \
        return end_look_up(AS_FUNCTION(__typeof__(&(symbol)), real) arguments, nested, name,       \
                           address);                                                               \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

DEFINE_LOOK_UP(hipGetProcAddress,
               (const char *name, void **address, int version, uint64_t flags, unsigned *status),
               (name, address, version, flags, status))
DEFINE_LOOK_UP(hipGetDriverEntryPoint, ENTRY_POINT_PARAMETERS, (name, address, flags, status))
DEFINE_LOOK_UP(hipGetDriverEntryPoint_spt, ENTRY_POINT_PARAMETERS, (name, address, flags, status))

struct hooked_library hip_library = { .file_prefix = "libamdhip64",
                                      .hooks = hooks,
                                      .runtime = &gpu_runtime_hip };
