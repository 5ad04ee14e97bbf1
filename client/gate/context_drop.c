#include "client/gate/context_drop.h"

#include <string.h>

#include "base/cuda_abi.h"
#include "client/gate/capture.h"
#include "client/gate/hook.h"
#include "client/gate/stream_state.h"

/* What the thread's current call may destroy. */
static _Thread_local struct context_drop {
    struct gpu_stream context; /* stands for the context; its runtime is NULL if there is none */
    void *green_context;
    char uuid[UUID_BYTES]; /* for a primary context, whose GPU's green contexts go with it */

    /* Looked up before the call, since context_drop_end() may run under the swap context lock. */
    CUresult (*get_primary_state)(CUdevice, unsigned *, int *);
} drop;

/* NOLINTBEGIN(bugprone-macro-parentheses): parameters is part of a type. */
#define DRIVER_FUNCTION(name, parameters)                                                          \
    AS_FUNCTION(CUresult(*) parameters, library_symbol(&cuda_library, #name))
/* NOLINTEND(bugprone-macro-parentheses) */

static bool primary_context_exists(CUdevice device, bool if_unknown)
{
    unsigned flags;
    int active = 0;

    if (!drop.get_primary_state)
        return if_unknown;
    return drop.get_primary_state(device, &flags, &active) == CUDA_SUCCESS && active;
}

/* Only retaining a primary context gives its handle. That costs little, since it exists. */
static bool find_primary_context(CUdevice device)
{
    CUcontext context;
    struct reason unused;

    drop.get_primary_state =
        DRIVER_FUNCTION(cuDevicePrimaryCtxGetState, (CUdevice, unsigned *, int *));
    if (!primary_context_exists(device, true) ||
        DRIVER_FUNCTION(cuDevicePrimaryCtxRetain, (CUcontext *, CUdevice))(&context, device))
        return false;
    drop.context.context = context;
    drop.context.runtime->identify(&drop.context, drop.uuid, &unused);
    DRIVER_FUNCTION(cuDevicePrimaryCtxRelease_v2, (CUdevice))(device);
    return true;
}

static bool find_context(const struct hooked_call *call)
{
    switch (call->action) {
    case CALL_DROP_GREEN_CONTEXT:
        drop.green_context = call->context;
        return true;
    case CALL_RELEASE_PRIMARY_CONTEXT:
    case CALL_RESET_PRIMARY_CONTEXT:
        return find_primary_context(call->device);
    case CALL_RESET_CURRENT_DEVICE:
        return drop.context.runtime->locate(&drop.context) == 0;
    default:
        drop.context.context = call->context;
        return true;
    }
}

static bool is_at_stake(const struct stream_state *state)
{
    if (state->stream.runtime != drop.context.runtime)
        return false;
    if (drop.green_context)
        return state->green_context == drop.green_context;
    return state->stream.context == drop.context.context ||
           (state->green_context && strcmp(state->uuid, drop.uuid) == 0);
}

/* Idle streams are all forgotten, because destroying a green context may end a primary one. */
void context_drop_begin(const struct hooked_call *call)
{
    const struct hooked_library *library = call->hook->library;

    drop = (struct context_drop){ .context.runtime = library->runtime };
    if (!library->bound || !find_context(call)) {
        drop.context.runtime = NULL;
        return;
    }
    gate_lock();
    stream_states_trim(0);
    list_for_each (state, &gate.streams, struct stream_state, link)
        if (is_at_stake(state))
            stream_state_suspend(state);
    gate_unlock();
}

void context_drop_end(const struct hooked_call *call, bool succeeded)
{
    bool destroyed = succeeded;

    if (!drop.context.runtime)
        return;
    if (destroyed && call->action == CALL_RELEASE_PRIMARY_CONTEXT)
        destroyed = !primary_context_exists(call->device, false);
    gate_lock();
    list_for_each_safe (state, &gate.streams, struct stream_state, link)
        if (is_at_stake(state))
            stream_state_resume(state, destroyed);
    if (destroyed && !drop.green_context)
        captures_drop(drop.context.runtime, drop.context.context);
    gate_unlock();
}
