/* The double's streams: waiting for their work, and capturing it. */
#include "tests/gate/double_state.h"

_Thread_local struct CUstream_st own_streams[CONTEXTS];
unsigned captures;
bool capture_broken;
static _Thread_local unsigned capture_mode;

CUstream find_stream(CUstream handle, bool per_thread)
{
    CUcontext context = current_context();
    CUstream stream;

    pthread_mutex_lock(&lock);
    if ((uintptr_t)handle > 2) {
        double_require(!handle->destroyed, "a destroyed stream is used");
        return handle;
    }
    if (!context)
        return NULL;
    per_thread = handle ? (uintptr_t)handle == 2 : per_thread;
    stream = per_thread ? &own_streams[context - contexts] : &context->legacy;
    stream->context = context;
    return stream;
}

CUresult cuThreadExchangeStreamCaptureMode(unsigned *mode)
{
    unsigned before = capture_mode;

    capture_mode = *mode;
    *mode = before;
    return CUDA_SUCCESS;
}

static void break_captures_unless_relaxed(void)
{
    capture_broken |= captures > 0 && capture_mode != CU_STREAM_CAPTURE_MODE_RELAXED;
}

void double_note_unsafe_call(void)
{
    pthread_mutex_lock(&lock);
    break_captures_unless_relaxed();
    pthread_mutex_unlock(&lock);
}

CUresult progress(struct mark mark)
{
    break_captures_unless_relaxed();
    return mark.unblocks <= unblocks && mark.over_ns <= clock_now() ? CUDA_SUCCESS
                                                                    : CUDA_ERROR_NOT_READY;
}

CUresult cuStreamCreateWithPriority(CUstream *stream, unsigned flags, int priority)
{
    static struct CUstream_st streams[1024];
    static size_t count;

    (void)flags, (void)priority;
    pthread_mutex_lock(&lock);
    double_require(count < ARRAY_SIZE(streams), "too many streams");
    *stream = &streams[count++];
    (*stream)->context = current_context();
    return unlock(CUDA_SUCCESS);
}

CUresult cuStreamDestroy_v2(CUstream object)
{
    find_stream(object, false)->destroyed = true;
    return unlock(CUDA_SUCCESS);
}

CUresult cuStreamGetCtx(CUstream handle, CUcontext *context)
{
    *context = find_stream(handle, false)->context;
    return unlock(CUDA_SUCCESS);
}

static CUresult query(CUstream handle, bool per_thread)
{
    CUstream stream = find_stream(handle, per_thread);

    capture_broken |= stream && stream->capturing;
    return unlock(stream ? progress(stream->end) : DOUBLE_INVALID_CONTEXT);
}

static _Atomic(int64_t) query_delay_ns;

void double_delay_queries(int64_t delay_ns)
{
    query_delay_ns = delay_ns;
}

CUresult cuStreamQuery(CUstream handle)
{
    if (query_delay_ns)
        sleep_until(clock_now() + query_delay_ns);
    return query(handle, false);
}

CUresult cuStreamQuery_ptsz(CUstream handle)
{
    return query(handle, true);
}

CUresult double_synchronize(CUstream handle, bool per_thread)
{
    CUresult result;

    while ((result = query(handle, per_thread)) == CUDA_ERROR_NOT_READY)
        sleep_until(clock_now() + 20 * USEC);
    double_release_pools();
    return result;
}

CUresult cuCtxSynchronize(void)
{
    MAY_FAIL();
    for (CUcontext context = current_context(); context; sleep_until(clock_now() + 20 * USEC)) {
        pthread_mutex_lock(&lock);
        if (unlock(progress(context->end)) == CUDA_SUCCESS)
            return CUDA_SUCCESS;
    }
    return DOUBLE_INVALID_CONTEXT;
}

CUresult cuStreamIsCapturing(CUstream handle, unsigned *capturing)
{
    CUstream stream = find_stream(handle, false);

    *capturing = stream && stream->capturing;
    return unlock(stream ? CUDA_SUCCESS : DOUBLE_INVALID_CONTEXT);
}

CUresult set_capturing(CUstream handle, bool per_thread, bool capturing)
{
    CUstream stream = find_stream(handle, per_thread);
    bool broken;

    stream->capturing = capturing;
    stream->context->captures += capturing ? 1 : -1;
    captures += capturing ? 1 : -1;
    broken = capture_broken;
    capture_broken = false;
    return unlock(broken ? DOUBLE_CAPTURE_INVALIDATED : CUDA_SUCCESS);
}
