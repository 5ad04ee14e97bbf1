/*
 * The program's own use of the virtual memory API. A chunk gets a new handle from the driver at
 * each return, so the program's handle is the address of the gate's record instead.
 */
#include <stdlib.h>

#include "client/gate/swap/chunk.h"
#include "client/gate/swap/orders.h"
#include "client/gate/swap/steps.h"
#include "client/gate/swap/unmovable.h"

struct physical {
    struct backing backing;
    struct chunk chunk;
    bool created, exported;
};

struct mapping {
    struct backing backing;
    struct chunk_view view;
};

static struct physical *physical_of(const struct allocation *allocation)
{
    return allocation && allocation->backing
               ? container_of(allocation->backing, struct physical, backing)
               : NULL;
}

static struct physical *physical_of_handle(uint64_t handle)
{
    return physical_of(allocation_of_handle(ALLOCATION_PHYSICAL, handle));
}

CUmemGenericAllocationHandle virtual_driver_handle(CUmemGenericAllocationHandle handle)
{
    const struct physical *physical;

    if (!gate_settings()->swappable)
        return handle;
    memory_lock();
    physical = physical_of_handle(handle);
    if (physical)
        handle = physical->chunk.handle;
    memory_unlock();
    return handle;
}

/* Handles */

static void release_physical(struct backing *backing)
{
    struct physical *physical = container_of(backing, struct physical, backing);
    struct chunk *chunk = &physical->chunk;

    if (physical->created)
        chunk_destroy(chunk);
    if (chunk->home)
        chunk->gpu->account->vendor->free_addresses(chunk->home, chunk->bytes);
    chunk->gpu->exported -= physical->exported;
    orders_report(chunk->gpu);
    free(physical);
}

/* The home lets the gate copy a chunk that the program has not mapped, or may only read. */
static CUresult create(struct memory_call *call, struct swap_gpu *gpu)
{
    struct physical *physical = malloc(sizeof(*physical));
    CUresult result;

    if (!physical)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *physical = (struct physical){
        { release_physical },
        .chunk = { .gpu = gpu, .properties = *call->properties, .bytes = call->bytes },
    };
    call->allocation->backing = &physical->backing;
    result = call->vendor->reserve_addresses(&physical->chunk.home, call->bytes, 0, 0, 0);
    memory_lock();
    if (result == CUDA_SUCCESS)
        result = chunk_create(&physical->chunk);
    physical->created = result == CUDA_SUCCESS;
    orders_report(gpu);
    memory_unlock();
    if (physical->created)
        *(CUmemGenericAllocationHandle *)call->out = (uintptr_t)physical;
    return result;
}

/* Memory that is meant for sparse arrays cannot be mapped at an address. */
static bool before_creating(struct memory_call *call)
{
    struct swap_gpu *gpu;

    if (!memory_allocate.before(call))
        return false;
    gpu = call->allocation ? swap_gpu_of(call->account) : NULL;
    return !gpu || call->object || call->properties->flags[CUDA_ALLOCATION_FLAG_USAGE] ||
           answer_call(call, create(call, gpu));
}

static void after_creating(struct memory_call *call)
{
    memory_allocate.after(call);
}

const struct memory_steps virtual_create = { before_creating, after_creating };

static bool before_releasing(struct memory_call *call)
{
    memory_free.before(call);
    return !physical_of(call->allocation) || answer_call(call, CUDA_SUCCESS);
}

static void after_releasing(struct memory_call *call)
{
    memory_free.after(call);
}

const struct memory_steps virtual_release = { before_releasing, after_releasing };

/* As for the driver's own cuMemAlloc(), the memory that stands in for it has no handle. */
static bool before_retaining(struct memory_call *call)
{
    const struct allocation *found;
    struct physical *physical;
    bool is_ours;

    memory_lock();
    found = allocation_overlapping(call->address, 1);
    is_ours = found && found->backing;
    physical = is_ours ? physical_of(found->physical) : NULL;
    memory_unlock();
    if (!is_ours || !call->out)
        return true;
    if (physical)
        *(CUmemGenericAllocationHandle *)call->out = (uintptr_t)physical;
    return answer_call(call, physical ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE);
}

static void after_retaining(struct memory_call *call)
{
    if (memory_call_succeeded(call))
        memory_retain.after(call);
}

const struct memory_steps virtual_retain = { before_retaining, after_retaining };

/* PyTorch exports one chunk to see whether that works, so an export counts only while it lives. */
static void after_exporting(struct memory_call *call)
{
    struct physical *physical;

    memory_lock();
    physical = physical_of_handle(call->object);
    if (physical && !physical->exported && memory_call_succeeded(call)) {
        physical->exported = true;
        physical->chunk.gpu->exported++;
        orders_report(physical->chunk.gpu);
    }
    memory_unlock();
}

const struct memory_steps virtual_export = { .after = after_exporting };

/* Mappings */

static struct chunk_view *view_of(const struct allocation *record)
{
    return &container_of(record->backing, struct mapping, backing)->view;
}

static void release_mapping(struct backing *backing)
{
    struct mapping *mapping = container_of(backing, struct mapping, backing);

    list_remove(&mapping->view.link);
    free(mapping);
}

static void add_view(const struct memory_call *call, struct chunk *chunk)
{
    struct allocation *record = allocation_overlapping(call->address, 1);
    struct mapping *mapping = record ? malloc(sizeof(*mapping)) : NULL;

    if (!mapping) {
        unmovable_note("the gate ran out of host memory");
        return;
    }
    *mapping =
        (struct mapping){ { release_mapping },
                          { .address = call->address, .bytes = call->bytes, .mapped = true } };
    list_append(&chunk->views, &mapping->view.link);
    record->backing = &mapping->backing;
}

static void after_mapping(struct memory_call *call)
{
    struct physical *physical;

    memory_map.after(call);
    memory_lock();
    physical = physical_of_handle(call->object);
    if (physical && memory_call_succeeded(call))
        add_view(call, &physical->chunk);
    memory_unlock();
}

const struct memory_steps virtual_map = { .after = after_mapping };

static bool are_exactly_views(const struct memory_call *call)
{
    uint64_t covered = 0;

    list_for_each (record, &call->removed, struct allocation, in_account)
        if (record->physical && record->backing && record->key >= call->address &&
            record->key + record->bytes <= call->address + call->bytes)
            covered += record->bytes;
    return covered && covered == call->bytes;
}

/* A program can give memory up without first having to bring it back. */
static bool before_unmapping(struct memory_call *call)
{
    CUresult result = CUDA_SUCCESS;

    memory_unmap.before(call);
    call->hooked->touches_memory = !are_exactly_views(call);
    if (call->hooked->touches_memory)
        return true;
    memory_lock();
    list_for_each_safe (record, &call->removed, struct allocation, in_account) {
        if (view_of(record)->mapped)
            result = call->vendor->unmap(record->key, record->bytes);
        if (result != CUDA_SUCCESS)
            break;
        list_remove(&record->in_account);
        allocation_end(record);
    }
    memory_unlock();
    return answer_call(call, result);
}

static void after_unmapping(struct memory_call *call)
{
    memory_unmap.after(call);
}

const struct memory_steps virtual_unmap = { before_unmapping, after_unmapping };

static void note_access(const struct memory_call *call, const struct allocation *record)
{
    for (size_t i = 0; i < call->rows; i++) {
        const struct cuda_access *access = &call->accesses[i];

        if (access->location.type == CU_MEM_LOCATION_TYPE_DEVICE &&
            access->location.id == record->account->device)
            view_of(record)->access = access->flags;
        else if (access->flags)
            unmovable_note("it uses peer access");
    }
}

static void after_setting_access(struct memory_call *call)
{
    if (!memory_call_succeeded(call))
        return;
    memory_lock();
    for (uint64_t at = call->address; at < call->address + call->bytes;) {
        const struct allocation *record = allocation_overlapping(at, 1);

        if (record && record->physical && record->backing)
            note_access(call, record);
        at = record ? record->key + record->bytes : at + PAGE_BYTES;
    }
    memory_unlock();
}

const struct memory_steps virtual_set_access = { .after = after_setting_access };
