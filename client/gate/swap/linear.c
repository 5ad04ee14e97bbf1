/* Makes cuMemAlloc()'s memory from chunks, and hides how that memory differs from the driver's. */
#include <stdlib.h>

#include "client/gate/swap/chunk.h"
#include "client/gate/swap/orders.h"
#include "client/gate/swap/steps.h"
#include "client/gate/swap/unmovable.h"

/* Larger chunks would evict more than is needed, and smaller ones cost more driver calls. */
#define CHUNK_BYTES (128 * MIB)

struct linear {
    struct backing backing;
    struct swap_gpu *gpu;
    CUdeviceptr address;
    size_t bytes;

    /*
     * One ordinary byte. Allocating and freeing it gives the driver's own checks, and its wait for
     * work that may still use the memory. Unmapping does not wait.
     */
    uint64_t token;
    size_t chunk_count;
    struct chunk chunks[];
};

static void release(struct backing *backing)
{
    struct linear *linear = container_of(backing, struct linear, backing);

    while (linear->chunk_count)
        chunk_destroy(&linear->chunks[--linear->chunk_count]);
    if (linear->address)
        linear->gpu->account->vendor->free_addresses(linear->address, linear->bytes);
    orders_report(linear->gpu);
    free(linear);
}

static struct linear *linear_of(const struct allocation *allocation)
{
    return allocation && allocation->kind == ALLOCATION_LINEAR && allocation->backing
               ? container_of(allocation->backing, struct linear, backing)
               : NULL;
}

static CUresult allow_peers(const struct linear *linear)
{
    CUresult result = CUDA_SUCCESS;

    for (int peer = 0; peer < 64 && result == CUDA_SUCCESS; peer++)
        if (linear->gpu->peers >> peer & 1)
            result = chunk_allow_access(linear->gpu, linear->address, linear->bytes, peer);
    return result;
}

static CUresult add_chunks(struct linear *linear)
{
    const struct memory_vendor *vendor = linear->gpu->account->vendor;
    CUresult result = vendor->reserve_addresses(&linear->address, linear->bytes, 0, 0, 0);

    for (size_t done = 0; done < linear->bytes && result == CUDA_SUCCESS; done += CHUNK_BYTES) {
        struct chunk *chunk = &linear->chunks[linear->chunk_count];

        *chunk = (struct chunk){ .gpu = linear->gpu,
                                 .properties = linear->gpu->linear,
                                 .home = linear->address + done,
                                 .bytes = MIN(linear->bytes - done, CHUNK_BYTES) };
        result = chunk_create(chunk);
        linear->chunk_count += result == CUDA_SUCCESS;
    }
    return result == CUDA_SUCCESS ? allow_peers(linear) : result;
}

/* An allocation that cannot fit fails at once, rather than fill the GPU on its way to failing. */
static CUresult allocate(struct memory_call *call, struct swap_gpu *gpu)
{
    size_t bytes = round_up(call->allocation->charged, gpu->granule), free_bytes, total;
    CUresult result = call->vendor->get_info(&free_bytes, &total);
    struct linear *linear;

    if (result != CUDA_SUCCESS || bytes > free_bytes)
        return result != CUDA_SUCCESS ? result : CUDA_ERROR_OUT_OF_MEMORY;
    linear = malloc(sizeof(*linear) + (bytes / CHUNK_BYTES + 1) * sizeof(struct chunk));
    if (!linear)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *linear = (struct linear){ { release }, gpu, .bytes = bytes };
    call->allocation->backing = &linear->backing;
    result = call->vendor->allocate(&linear->token, 1);
    if (result != CUDA_SUCCESS)
        return result;
    memory_lock();
    result = add_chunks(linear);
    if (result == CUDA_SUCCESS)
        orders_report(gpu);
    memory_unlock();
    if (result == CUDA_SUCCESS)
        *(CUdeviceptr *)call->out = linear->address;
    else
        call->vendor->free(linear->token);
    return result;
}

/* The driver packs smaller allocations into shared pages, which cannot move one by one. */
static bool before_allocating(struct memory_call *call)
{
    struct swap_gpu *gpu;

    if (!memory_allocate.before(call))
        return false;
    gpu = call->allocation ? swap_gpu_of(call->account) : NULL;
    return !gpu || call->bytes <= gpu->granule / 2 || answer_call(call, allocate(call, gpu));
}

static void after_allocating(struct memory_call *call)
{
    memory_allocate.after(call);
}

const struct memory_steps linear_allocate = { before_allocating, after_allocating };

static bool before_freeing(struct memory_call *call)
{
    const struct linear *linear;

    memory_free.before(call);
    linear = linear_of(call->allocation);
    return !linear || answer_call(call, call->vendor->free(linear->token));
}

static void after_freeing(struct memory_call *call)
{
    memory_free.after(call);
}

const struct memory_steps linear_free = { before_freeing, after_freeing };

/* Calls that describe or share the memory */

/* Copies the record of the movable linear memory at the call's address, if there is any. */
static bool find_movable(const struct memory_call *call, struct allocation *copy)
{
    const struct allocation *found;
    bool is_movable;

    memory_lock();
    found = allocation_overlapping(call->address, 1);
    is_movable = linear_of(found);
    if (is_movable)
        *copy = *found;
    memory_unlock();
    return is_movable;
}

/* The driver would give the range of one chunk. */
static void after_finding_range(struct memory_call *call)
{
    struct allocation allocation;

    if (!memory_call_succeeded(call) || !find_movable(call, &allocation))
        return;
    if (call->out)
        *(CUdeviceptr *)call->out = allocation.key;
    if (call->total)
        *call->total = allocation.bytes;
}

const struct memory_steps linear_find_range = { .after = after_finding_range };

static void after_describing(struct memory_call *call)
{
    void *const *answers = call->out;
    struct allocation allocation;

    if (!memory_call_succeeded(call) || !find_movable(call, &allocation))
        return;
    for (size_t i = 0; i < call->rows; i++) {
        if (call->attributes[i] == CU_POINTER_ATTRIBUTE_CONTEXT)
            *(void **)answers[i] = allocation.context;
        else if (call->attributes[i] == CU_POINTER_ATTRIBUTE_RANGE_SIZE)
            *(size_t *)answers[i] = allocation.bytes;
    }
}

const struct memory_steps linear_describe = { .after = after_describing };

/* Programs set this attribute before RDMA. For mapped memory it exists only as a context's flag. */
static void after_setting_attribute(struct memory_call *call)
{
    struct allocation allocation;
    unsigned flags;

    if (call->object != CU_POINTER_ATTRIBUTE_SYNC_MEMOPS || !find_movable(call, &allocation) ||
        call->hooked->repeats)
        return;
    unmovable_note("it uses RDMA");
    if (call->vendor->get_context_flags(&flags) == CUDA_SUCCESS)
        call->hooked->result = call->vendor->set_context_flags(flags | CU_CTX_SYNC_MEMOPS);
}

const struct memory_steps linear_set_attribute = { .after = after_setting_attribute };

static void after_exporting(struct memory_call *call)
{
    static atomic_flag warned = ATOMIC_FLAG_INIT;
    struct allocation allocation;

    if (!call->hooked->repeats && find_movable(call, &allocation) &&
        !atomic_flag_test_and_set(&warned))
        gate_log("cuIpcGetMemHandle cannot share swappable memory; run without --swappable");
}

const struct memory_steps linear_export = { .after = after_exporting };

/* Peer access covers the driver's own allocations, but must be given to each mapping. */
static void after_sharing(struct memory_call *call)
{
    int reader = vendor_current_device(call->vendor), owner;

    if (!memory_call_succeeded(call) || reader < 0)
        return;
    owner = vendor_device_of(call->vendor, (void *)(uintptr_t)call->object);
    unmovable_note("it uses peer access");
    memory_lock();
    list_for_each (gpu, &swap_gpus, struct swap_gpu, link) {
        if (gpu->account->device != owner)
            continue;
        gpu->peers |= UINT64_C(1) << reader % 64;
        list_for_each (allocation, &gpu->account->allocations, struct allocation, in_account)
            if (linear_of(allocation) && memory_call_succeeded(call))
                call->hooked->result = allow_peers(linear_of(allocation));
    }
    memory_unlock();
}

const struct memory_steps linear_share = { .after = after_sharing };

static void after_registering(struct memory_call *call)
{
    if (memory_call_succeeded(call))
        unmovable_note("it has given another device access to its memory");
}

const struct memory_steps linear_register = { .after = after_registering };
