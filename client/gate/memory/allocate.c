/* Calls that allocate or free one object. */
#include <stdlib.h>

#include "client/gate/memory/implicit.h"
#include "client/gate/memory/memory_call.h"
#include "client/gate/memory/pools.h"

/* No GPU is this large. Smaller sizes can be added and rounded without overflow. */
#define ABSURD_BYTES (UINT64_C(1) << 56)

enum {
    ALIGNMENT = 512,
    ARRAY_LAYERED = 0x01,
    ARRAY_CUBEMAP = 0x04,
    ARRAY_SPARSE = 0x40,
    ARRAY_DEFERRED_MAPPING = 0x80,
};

/* Records */

struct allocation *allocation_new(const struct memory_call *call, enum allocation_kind kind)
{
    struct allocation *allocation = malloc(sizeof(*allocation));

    if (!allocation)
        return NULL;
    *allocation = (struct allocation){ kind, .bytes = call->bytes, .account = call->account };
    list_init(&allocation->in_account);
    return allocation;
}

static void discard(struct allocation *allocation)
{
    struct memory_account *account = allocation->account;

    allocation_remove(allocation);
    if (allocation->backing)
        allocation->backing->release(allocation->backing);
    account_refund(account, allocation->charged);
    if (allocation->kind == ALLOCATION_MANAGED)
        account->managed -= allocation->charged;
    if (allocation->pool)
        pool_take_back(allocation->pool, allocation->bytes);
    free(allocation);
}

static void drop_user(struct allocation *allocation)
{
    if (--allocation->users == 0)
        discard(allocation);
}

void allocation_end(struct allocation *allocation)
{
    struct allocation *physical = allocation->physical;

    discard(allocation); /* a mapping's backing refers to that of its physical memory */
    if (physical)
        drop_user(physical);
}

/*
 * The driver frees some memory without a call that the gate sees, as when a graph has a node that
 * frees it. If the table has no room for a record, the memory stays charged.
 */
void allocation_record(struct allocation *allocation)
{
    struct allocation *stale;

    while (allocation->kind < ALLOCATION_PHYSICAL &&
           (stale = allocation_overlapping(allocation->key, allocation->bytes)))
        allocation_end(stale);
    allocation_insert(allocation);
}

/* Allocating */

static uint64_t footprint(enum allocation_kind kind, uint64_t bytes)
{
    bytes = MIN(bytes, ABSURD_BYTES);
    if (kind == ALLOCATION_PHYSICAL)
        return bytes;
    return round_up(bytes, bytes > PAGE_BYTES / 2 ? PAGE_BYTES : ALIGNMENT);
}

/* A call with no device, or no place for its result, is left for the driver to refuse. */
static bool before_allocating(struct memory_call *call)
{
    uint64_t bytes = footprint(call->kind, call->bytes);

    if (!call->out || !memory_call_find_account(call))
        return true;
    if (call->device == CURRENT_DEVICE)
        implicit_note_context(call);
    call->allocation = allocation_new(call, call->kind);
    if (!call->allocation) {
        call->hooked->result = vendor_out_of_memory(call->vendor);
        return false;
    }
    if (!memory_call_charge(call, bytes)) {
        free(call->allocation);
        return false;
    }
    call->allocation->charged = bytes;
    return true;
}

/* Only the driver knows the pitch, so the padding is charged afterwards. */
static void charge_padding(struct memory_call *call)
{
    struct allocation *allocation = call->allocation;
    uint64_t bytes = size_product(*call->pitch, call->rows);
    uint64_t more = MAX(footprint(call->kind, bytes), allocation->charged) - allocation->charged;
    bool fits;

    allocation->bytes = bytes;
    memory_lock();
    fits = account_charge(call->account, more);
    memory_unlock();
    if (fits) {
        allocation->charged += more;
        return;
    }
    call->vendor->free(memory_call_made(call));
    memory_lock();
    account_refund(call->account, allocation->charged);
    memory_unlock();
    memory_call_refuse(call, allocation->charged + more);
    allocation->charged = 0;
}

static void after_allocating(struct memory_call *call)
{
    struct allocation *allocation = call->allocation;

    if (!allocation)
        return;
    if (memory_call_succeeded(call) && call->pitch)
        charge_padding(call);
    if (memory_call_succeeded(call) && call->kind != ALLOCATION_PHYSICAL)
        call->vendor->current_context(&allocation->context);
    memory_lock();
    if (call->kind == ALLOCATION_MANAGED)
        call->account->managed += allocation->charged;
    if (memory_call_succeeded(call) && memory_call_made(call)) {
        allocation->key = memory_call_made(call);
        allocation->handles = allocation->users = 1;
        allocation_record(allocation);
    } else {
        allocation_end(allocation);
    }
    memory_unlock();
}

const struct memory_steps memory_allocate = { before_allocating, after_allocating };

/*
 * Freeing
 *
 * A record leaves the table before the driver frees the memory, because another thread may get the
 * same address or handle at once. The refund comes afterwards. Memory that has no record, such as
 * an import, is the driver's business alone.
 */

static bool before_freeing(struct memory_call *call)
{
    struct allocation *allocation;

    memory_lock();
    allocation = call->kind == ALLOCATION_LINEAR ? allocation_overlapping(call->object, 1)
                                                 : allocation_of_handle(call->kind, call->object);
    if (allocation && allocation->key == call->object && allocation->handles) {
        memory_call_use_account(call, allocation->account);
        call->allocation = allocation;
        if (--allocation->handles == 0)
            allocation_remove(allocation);
    }
    memory_unlock();
    return true;
}

static void add_handle(struct allocation *allocation)
{
    if (allocation->handles++ == 0)
        allocation_insert(allocation);
}

static void after_freeing(struct memory_call *call)
{
    if (!call->allocation)
        return;
    memory_lock();
    if (memory_call_succeeded(call))
        drop_user(call->allocation);
    else
        add_handle(call->allocation);
    memory_unlock();
}

const struct memory_steps memory_free = { before_freeing, after_freeing };

/* Mappings. Physical memory lives until its last handle and its last mapping have gone. */

static void after_mapping(struct memory_call *call)
{
    struct allocation *physical, *mapping;

    memory_lock();
    physical = allocation_of_handle(ALLOCATION_PHYSICAL, call->object);
    if (physical && memory_call_succeeded(call)) {
        memory_call_use_account(call, physical->account);
        physical->users++;
        mapping = allocation_new(call, ALLOCATION_MAPPING);
        if (mapping) {
            mapping->key = call->address;
            mapping->physical = physical;
            allocation_record(mapping);
        }
    }
    memory_unlock();
}

const struct memory_steps memory_map = { .after = after_mapping };

static bool before_unmapping(struct memory_call *call)
{
    struct allocation *mapping;

    list_init(&call->removed);
    memory_lock();
    while ((mapping = allocation_overlapping(call->address, call->bytes))) {
        memory_call_use_account(call, mapping->account);
        allocation_remove(mapping);
        list_append(&call->removed, &mapping->in_account);
    }
    memory_unlock();
    return true;
}

static void after_unmapping(struct memory_call *call)
{
    struct allocation *mapping;

    memory_lock();
    while ((mapping = list_pop(&call->removed, struct allocation, in_account))) {
        if (memory_call_succeeded(call))
            allocation_end(mapping);
        else
            allocation_insert(mapping);
    }
    memory_unlock();
}

const struct memory_steps memory_unmap = { before_unmapping, after_unmapping };

static void after_retaining(struct memory_call *call)
{
    const struct allocation *mapping;

    memory_lock();
    mapping = allocation_overlapping(call->address, 1);
    if (memory_call_succeeded(call) && mapping && mapping->physical) {
        if (mapping->physical->handles == 0)
            mapping->physical->key = memory_call_made(call);
        mapping->physical->users++;
        add_handle(mapping->physical);
    }
    memory_unlock();
}

const struct memory_steps memory_retain = { .after = after_retaining };

/* The sizes of arrays */

unsigned array_format_bytes(unsigned format)
{
    static const unsigned char sizes[] = {
        [0x02] = 2, [0x09] = 2, [0x10] = 2, /* 16-bit unsigned, signed and floating */
        [0x03] = 4, [0x0a] = 4, [0x20] = 4, /* 32-bit */
    };

    return format < ARRAY_SIZE(sizes) && sizes[format] ? sizes[format] : 1;
}

uint64_t array_bytes(size_t width, size_t height, size_t depth, size_t texel_bytes, unsigned levels,
                     unsigned flags)
{
    const bool depth_shrinks = !(flags & (ARRAY_LAYERED | ARRAY_CUBEMAP));
    uint64_t bytes = 0;

    if (flags & (ARRAY_SPARSE | ARRAY_DEFERRED_MAPPING))
        return 0; /* the program maps physical memory to such an array */
    for (unsigned level = 0; level < CLAMP(levels, 1, 32); level++) {
        uint64_t area = size_product(MAX(width >> level, 1), MAX(height >> level, 1));
        uint64_t texels = size_product(area, MAX(depth_shrinks ? depth >> level : depth, 1));

        bytes += MIN(size_product(texels, texel_bytes), ABSURD_BYTES);
    }
    return bytes;
}
