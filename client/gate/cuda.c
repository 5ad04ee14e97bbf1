/* The gate on the CUDA driver API, which the runtime API and NVIDIA's libraries all come down to.
 */
#include <string.h>

#include "base/timeslice.h"
#include "client/gate/cuda_hooks.h"
#include "client/gate/hook.h"
#include "client/gate/settings.h"

static struct functions {
    CUDA_GATE_FUNCTIONS(CUDA_MEMBER)
} driver;

static struct call extended_call(const struct cuda_launch_config *config, CUfunction function)
{
    if (!config)
        return plain_call(ACTION_PASS, NULL);
    return launch_call(LAUNCH_EXTENDED, function,
                       extent_of(config->grid[0], config->grid[1], config->grid[2]),
                       extent_of(config->block[0], config->block[1], config->block[2]),
                       config->shared_bytes, config->stream);
}

static struct call copy_2d_call(const struct cuda_copy_2d *box, CUstream stream, unsigned flags)
{
    return copy_call(0, 0, box ? box->width_bytes * box->height : 0, stream, flags);
}

static struct call copy_3d_call(const void *plain_or_peer, CUstream stream, unsigned flags)
{
    const struct cuda_copy_3d *box = plain_or_peer;

    return copy_call(0, 0, box ? box->width_bytes * box->height * box->depth : 0, stream, flags);
}

static struct call batch_call(const size_t *sizes, size_t count, CUstream stream)
{
    size_t bytes = 0;

    for (size_t i = 0; sizes && i < count; i++)
        bytes += sizes[i];
    return copy_call(0, 0, bytes, stream, COPY_ASYNC);
}

#define DEFINE_CUDA_HOOK(...) DEFINE_HOOK(cuda_runtime, __VA_ARGS__)
CUDA_HOOKS(DEFINE_CUDA_HOOK)

/* cuGetProcAddress() */

DECLARE_HOOK(cuda_runtime, cuGetProcAddress, cuGetProcAddress, 11030, false,
             (const char *name, void **address, int version, uint64_t flags))
DECLARE_HOOK(cuda_runtime, cuGetProcAddress_v2, cuGetProcAddress, 12000, false,
             (const char *name, void **address, int version, uint64_t flags, unsigned *status))

static struct hook *const hooks[] = {
    &cuGetProcAddress_hook,
    &cuGetProcAddress_v2_hook,
    CUDA_HOOKS(LIST_HOOK) NULL,
};

/* Every driver that has the second form has the first. */
static CUresult ask_driver(const char *name, void **address, int version, uint64_t flags)
{
    void *real = hook_real(&cuGetProcAddress_hook);

    if (!real)
        return RESULT_NOT_INITIALIZED;
    return AS_FUNCTION(__typeof__(&cuGetProcAddress), real)(name, address, version, flags);
}

static bool driver_gives(const void *address, const char *name, int version, uint64_t flags)
{
    void *other;

    return ask_driver(name, &other, version, flags) == CUDA_SUCCESS && other == address;
}

static struct hook *hook_for(const char *name, int version, bool per_thread)
{
    struct hook *best = NULL;

    for (struct hook *const *hook = hooks; *hook; hook++)
        if ((*hook)->per_thread == per_thread && (*hook)->since <= version &&
            (!best || (*hook)->since > best->since) && strcmp((*hook)->name, name) == 0)
            best = *hook;
    return best;
}

/* The driver has chosen. Asking it again shows which stream that means, and whether it is new. */
static void *substitute(void *address, const char *name, int version, uint64_t flags)
{
    struct hook *hook = address ? hook_for(name, version, false) : NULL, *twin;

    if (!hook)
        return address;
    if (version > CUDA_NEWEST_KNOWN && !driver_gives(address, name, CUDA_NEWEST_KNOWN, flags)) {
        hook_bypassed(hook, "as this version of CUDA has it");
        return address;
    }
    twin = flags & CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM ? hook_for(name, version, true)
                                                                 : NULL;
    if (twin && !driver_gives(address, name, version, CU_GET_PROC_ADDRESS_LEGACY_STREAM))
        hook = twin;
    return hook_real(hook) ? hook_wrapper(hook) : address;
}

CUresult cuGetProcAddress(const char *name, void **address, int version, uint64_t flags)
{
    CUresult result = ask_driver(name, address, version, flags);

    if (result == CUDA_SUCCESS)
        *address = substitute(*address, name, version, flags);
    return result;
}

CUresult cuGetProcAddress_v2(const char *name, void **address, int version, uint64_t flags,
                             unsigned *status)
{
    void *real = hook_real(&cuGetProcAddress_v2_hook);
    CUresult result;

    if (!real)
        return RESULT_NOT_INITIALIZED;
    result =
        AS_FUNCTION(__typeof__(&cuGetProcAddress_v2), real)(name, address, version, flags, status);
    if (result == CUDA_SUCCESS)
        *address = substitute(*address, name, version, flags);
    return result;
}

/* The runtime's calls */

/* Returns whether it had to change the thread's context. */
static bool enter(const struct stream *stream)
{
    CUcontext current = NULL;

    driver.cuCtxGetCurrent(&current);
    return current != stream->context && driver.cuCtxPushCurrent(stream->context) == CUDA_SUCCESS;
}

static void leave(bool changed)
{
    CUcontext popped;

    if (changed)
        driver.cuCtxPopCurrent(&popped);
}

static bool locate(struct stream *stream)
{
    CUcontext context = NULL;
    unsigned capturing;

    if (driver.cuStreamIsCapturing(stream->handle, &capturing) != CUDA_SUCCESS || capturing)
        return false;
    if (!stream->handle || stream->thread ||
        driver.cuStreamGetCtx(stream->handle, &context) != CUDA_SUCCESS)
        driver.cuCtxGetCurrent(&context);
    stream->context = context;
    return context;
}

static CUresult find_device(const struct stream *stream, CUdevice *device)
{
    bool changed = enter(stream);
    CUresult result = driver.cuCtxGetDevice(device);

    leave(changed);
    return result;
}

static bool is_under_mps(const struct stream *stream)
{
    CUdevice device;
    int enabled = 0;

    if (find_device(stream, &device) == CUDA_SUCCESS)
        driver.cuDeviceGetAttribute(&enabled, CU_DEVICE_ATTRIBUTE_MPS_ENABLED, device);
    return enabled;
}

static int identify(const struct stream *stream, char uuid[UUID_BYTES], struct reason *why)
{
    struct cuda_uuid bytes;
    CUdevice device;
    CUresult result = find_device(stream, &device);

    if (result == CUDA_SUCCESS)
        result = driver.cuDeviceGetUuid(&bytes, device);
    if (result != CUDA_SUCCESS)
        return fail(why, -ENODEV, "the driver does not say which GPU is in use (CUDA error %u)",
                    result);
    cuda_uuid_format(&bytes, uuid, UUID_BYTES);

    if (gate_settings()->needs_mps && !is_under_mps(stream))
        return fail(why, -ENOTSUP,
                    "only MPS can keep this program to its CUs, and it is not in use");
    return 0;
}

static void check_time_slices(const struct stream *stream, struct reason *why)
{
    if (is_under_mps(stream))
        reason_set(why, NO_SLICE_UNDER_MPS);
}

static bool record(const struct stream *stream, void **event, bool timed)
{
    const unsigned flags = timed ? CU_EVENT_DEFAULT : CU_EVENT_DISABLE_TIMING;
    bool changed = enter(stream), recorded;
    CUevent made;

    if (!*event && driver.cuEventCreate(&made, flags) == CUDA_SUCCESS)
        *event = made;
    recorded = *event && driver.cuEventRecord(*event, stream->handle) == CUDA_SUCCESS;
    leave(changed);
    return recorded;
}

static void destroy(const struct stream *stream, void *event)
{
    bool changed = enter(stream);

    driver.cuEventDestroy(event);
    leave(changed);
}

static bool is_over(const struct stream *stream, void *event)
{
    bool changed = enter(stream);
    CUresult result = event ? driver.cuEventQuery(event) : driver.cuStreamQuery(stream->handle);

    leave(changed);
    return result != CUDA_ERROR_NOT_READY;
}

static bool elapsed(const struct stream *stream, void *from, void *to, float *ms)
{
    bool changed = enter(stream);
    CUresult result = driver.cuEventElapsedTime(ms, from, to);

    leave(changed);
    return result == CUDA_SUCCESS;
}

#define FUNCTION(name, suffix, parameters)                                                         \
    { #name #suffix, offsetof(struct functions, name), false },
static const struct dl_function functions[] = { CUDA_GATE_FUNCTIONS(FUNCTION) };

struct runtime cuda_runtime = {
    .library_name = "libcuda.so",
    .hooks = hooks,
    .functions = functions,
    .function_count = ARRAY_SIZE(functions),
    .pointers = &driver,
    .locate = locate,
    .identify = identify,
    .check_time_slices = check_time_slices,
    .record = record,
    .destroy = destroy,
    .is_over = is_over,
    .elapsed = elapsed,
};
