/* The gate on AMD's HIP runtime. */
#include "client/gate/hip_hooks.h"
#include "client/gate/hook.h"

/* NOLINTNEXTLINE(bugprone-macro-parentheses): it declares a member. */
#define MEMBER(name, parameters) hip_error(*name) parameters;
static struct functions {
    HIP_GATE_FUNCTIONS(MEMBER)
    int (*hipGetStreamDeviceId)(hip_stream stream);
} api;

static struct call configured_call(const void *function, struct hip_dim3 grid,
                                   struct hip_dim3 block, size_t shared_bytes, hip_stream stream)
{
    return HIP_DIM3_CALL(LAUNCH_EXTENDED);
}

static struct call extended_call(const struct hip_launch_config *config, const void *function)
{
    return config ? configured_call(function, config->grid, config->block, config->shared_bytes,
                                    config->stream)
                  : plain_call(ACTION_PASS, NULL);
}

static struct call module_extended_call(const struct hip_module_launch_config *config,
                                        hip_function function)
{
    return config ? configured_call(function, config->grid, config->block, config->shared_bytes,
                                    config->stream)
                  : plain_call(ACTION_PASS, NULL);
}

#define DEFINE_HIP_HOOK(...) DEFINE_HOOK(hip_runtime, __VA_ARGS__)
HIP_HOOKS(DEFINE_HIP_HOOK) /* NOLINT(bugprone-reserved-identifier): two have C++'s names */

DECLARE_HOOK(hip_runtime, hipGetProcAddress, hipGetProcAddress, 0, false,
             (const char *name, void **address, int version, uint64_t flags, unsigned *status))

static struct hook *const hooks[] = { &hipGetProcAddress_hook, HIP_HOOKS(LIST_HOOK) NULL };

/* It gives one of the library's exports, though not always the one of that name. */
hip_error hipGetProcAddress(const char *name, void **address, int version, uint64_t flags,
                            unsigned *status)
{
    void *real = hook_real(&hipGetProcAddress_hook);
    hip_error result;

    if (!real)
        return RESULT_NOT_INITIALIZED;
    result =
        AS_FUNCTION(__typeof__(&hipGetProcAddress), real)(name, address, version, flags, status);
    for (struct hook *const *hook = hooks; result == HIP_OK && *address && *hook; hook++)
        if (strcmp((*hook)->name, name) == 0)
            *address = hook_substitute(*hook, *address);
    return result;
}

static int device_of(const struct stream *stream)
{
    return (int)(intptr_t)stream->context;
}

/* Returns the thread's own device. */
static int enter(const struct stream *stream)
{
    int current = device_of(stream);

    api.hipGetDevice(&current);
    if (current != device_of(stream))
        api.hipSetDevice(device_of(stream));
    return current;
}

static void leave(const struct stream *stream, int device)
{
    if (device != device_of(stream))
        api.hipSetDevice(device);
}

static bool locate(struct stream *stream)
{
    unsigned capturing = 0;
    int device = -1;

    /* The legacy stream cannot be captured. */
    if (stream->handle &&
        (api.hipStreamIsCapturing(stream->handle, &capturing) != HIP_OK || capturing))
        return false;
    if (!stream->handle || stream->thread)
        api.hipGetDevice(&device);
    else
        device = api.hipGetStreamDeviceId(stream->handle);
    stream->context = (void *)(intptr_t)device;
    return device >= 0;
}

static int identify(const struct stream *stream, char uuid[UUID_BYTES], struct reason *why)
{
    struct hip_properties properties;

    if (api.hipGetDeviceProperties(&properties, device_of(stream)) != HIP_OK)
        return fail(why, -ENODEV, "HIP does not describe device %d", device_of(stream));
    hip_uuid_format(api.hipDeviceGetUuid, device_of(stream), &properties, uuid, UUID_BYTES);
    return 0;
}

static bool record(const struct stream *stream, void **event, bool timed)
{
    int own = enter(stream);
    hip_event made;
    bool recorded;

    if (!*event &&
        api.hipEventCreateWithFlags(&made, timed ? 0 : HIP_EVENT_DISABLE_TIMING) == HIP_OK)
        *event = made;
    recorded = *event && api.hipEventRecord(*event, stream->handle) == HIP_OK;
    leave(stream, own);
    return recorded;
}

static void destroy(const struct stream *stream, void *event)
{
    (void)stream;
    api.hipEventDestroy(event);
}

/* HIP keeps "not ready" as the thread's last error, where the program would find it. */
static bool is_over(const struct stream *stream, void *event)
{
    int own = enter(stream);
    hip_error result = event ? api.hipEventQuery(event) : api.hipStreamQuery(stream->handle);

    if (result == HIP_NOT_READY && api.hipPeekAtLastError() == HIP_NOT_READY)
        api.hipGetLastError();
    leave(stream, own);
    return result != HIP_NOT_READY;
}

static bool elapsed(const struct stream *stream, void *from, void *to, float *ms)
{
    (void)stream;
    return api.hipEventElapsedTime(ms, from, to) == HIP_OK;
}

#define FUNCTION(name, parameters) { #name, offsetof(struct functions, name), false },
static const struct dl_function functions[] = { FUNCTION(hipGetStreamDeviceId, )
                                                    HIP_GATE_FUNCTIONS(FUNCTION) };

struct runtime hip_runtime = {
    .library_name = "libamdhip64",
    .hooks = hooks,
    .functions = functions,
    .function_count = ARRAY_SIZE(functions),
    .pointers = &api,
    .locate = locate,
    .identify = identify,
    .record = record,
    .destroy = destroy,
    .is_over = is_over,
    .elapsed = elapsed,
};
