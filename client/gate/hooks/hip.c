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
HIP_HOOKS(DEFINE_HIP_HOOK) /* NOLINT(bugprone-reserved-identifier): two have C++'s names */

DECLARE_HOOK(hip_library, hipGetProcAddress, hipGetProcAddress, 0, false,
             (const char *name, void **address, int version, uint64_t flags, unsigned *status))

static struct hook *const hooks[] = { &hipGetProcAddress_hook, HIP_HOOKS(LIST_HOOK) NULL };

/* HIP returns one of its exported functions, though not always the one with that name. */
hip_error hipGetProcAddress(const char *name, void **address, int version, uint64_t flags,
                            unsigned *status)
{
    bool nested;
    void *real = hook_begin_look_up(&hipGetProcAddress_hook, &nested);
    hip_error result;

    if (!real)
        return RESULT_NOT_INITIALIZED;
    result =
        AS_FUNCTION(__typeof__(&hipGetProcAddress), real)(name, address, version, flags, status);
    hook_end_look_up(nested);
    for (struct hook *const *hook = hooks; result == HIP_OK && !nested && *address && *hook; hook++)
        if (strcmp((*hook)->name, name) == 0)
            *address = hook_substitute(*hook, *address);
    return result;
}

struct hooked_library hip_library = { .file_prefix = "libamdhip64",
                                      .hooks = hooks,
                                      .runtime = &gpu_runtime_hip };
