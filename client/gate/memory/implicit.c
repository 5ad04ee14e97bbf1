#include "client/gate/memory/implicit.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/hip_abi.h"
#include "client/gate/gate.h"
#include "client/gate/memory/ledgers.h"
#include "client/gate/memory/meter.h"
#include "client/gate/memory/pools.h"

/* A reading takes about as long as several allocations, so these bound how often one is made. */
#define FRESH_FOR_NS (100 * MSEC)
#define REFRESH_EVERY_NS SEC

/* Measuring */

static void set_implicit(struct memory_account *account, uint64_t bytes)
{
    if (bytes > account->implicit)
        account_overdraw(account, bytes - account->implicit);
    else
        account_refund(account, account->implicit - bytes);
    account->implicit = bytes;
}

/* The part of the driver's figure that the gate can explain. */
static uint64_t counted_bytes(const struct memory_account *account)
{
    return account->bytes - account->implicit - account->managed - account->swapped;
}

/*
 * Call with the lock, which this drops for a while. own_calls is 1 if the caller is within a call
 * on the account. The reading is discarded if another call may have been changing the figure,
 * or if a pool has shrunk or memory has been swapped meanwhile.
 */
static void read_meter(struct memory_account *account, unsigned own_calls)
{
    uint64_t changes = account->changes, key = account->meter.key, measured;
    uint64_t counted = counted_bytes(account);
    bool valid;

    if (!key || account->calls > own_calls)
        return;
    account->meter.read_ns = clock_now();
    memory_unlock();
    valid = meter_read(account, key, &measured);
    memory_lock();
    if (!valid || account->changes != changes || counted_bytes(account) != counted)
        return;
    set_implicit(account, measured - MIN(counted, measured));
}

/* Call with the lock, which this drops for a while. Only one thread at a time may load NVML. */
static void seek_meter(struct memory_account *account)
{
    static bool seeking;
    uint64_t key;

    if (account->meter.sought || !account->contexts || seeking)
        return;
    account->meter.sought = seeking = true;
    memory_unlock();
    key = meter_find_self(account);
    memory_lock();
    account->meter.key = key;
    seeking = false;
}

static void measure(struct memory_account *account)
{
    if (!account_is_limited(account))
        return;
    seek_meter(account);
    pools_settle(account);
    read_meter(account, 1);
}

void implicit_measure(struct memory_call *call)
{
    memory_lock();
    measure(call->account);
    memory_unlock();
}

void implicit_refresh(struct memory_call *call)
{
    struct memory_account *account = call->account;

    memory_lock();
    if (!account->meter.sought ||
        (account->meter.key && clock_now() - account->meter.read_ns > FRESH_FOR_NS))
        measure(account);
    memory_unlock();
}

void implicit_refresh_all(void)
{
    bool closed;

    gate_lock();
    closed = gate.closed;
    gate_unlock();
    memory_lock();
    list_for_each (account, &memory_accounts, struct memory_account, link)
        if (account_is_limited(account) && !closed &&
            clock_now() - account->meter.read_ns > REFRESH_EVERY_NS)
            read_meter(account, 0);
    memory_unlock();
}

/*
 * Measures after a call that may have taken memory. Returns how much the call took if that has
 * passed a limit, and otherwise 0. call->bytes is the account's implicit memory before the call.
 */
static uint64_t measure_excess(struct memory_call *call)
{
    struct memory_account *account = call->account;
    uint64_t growth;

    memory_lock();
    measure(account);
    growth = account->implicit - MIN(call->bytes, account->implicit);
    if (growth && !account_is_overdrawn(account))
        growth = 0;
    memory_unlock();
    return growth;
}

static bool before_implicit(struct memory_call *call)
{
    if (!memory_call_find_account(call))
        return true;
    implicit_refresh(call);
    memory_lock();
    call->bytes = call->account->implicit;
    memory_unlock();
    return true;
}

/* Contexts */

/*
 * The context must be current. It cannot have more than the part of the GPU's used memory that the
 * ledgers do not account for.
 */
static void count_context(struct memory_account *account)
{
    const struct memory_vendor *vendor = account->vendor;
    size_t free_bytes = 0, total = 0;
    uint64_t estimate, unexplained, explained;
    int sms = 0;

    account->contexts++;
    if (!account->first_context)
        vendor->current_context(&account->first_context);
    if (vendor->is_cuda)
        vendor->attribute(&sms, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, account->device);
    estimate = vendor->is_cuda ? (uint64_t)sms * CUDA_CONTEXT_BYTES_PER_SM : HIP_CONTEXT_BYTES;
    vendor->get_info(&free_bytes, &total);
    ledgers_reap();
    explained = ledgers_sum_gpu(account);
    unexplained = total - MIN(free_bytes + explained, total);
    set_implicit(account, account->implicit + MIN(estimate, unexplained));
}

void implicit_note_context(struct memory_call *call)
{
    memory_lock();
    if (call->account->contexts == 0) {
        call->account->has_primary_context = true;
        count_context(call->account);
    }
    if (!call->account->meter.sought) /* the limit may be newer than the context */
        measure(call->account);
    memory_unlock();
}

/* Refunds a context that the driver has destroyed, and all that was allocated in it. */
static void forget_context(struct memory_account *account, const void *context)
{
    memory_lock();
    if (account->first_context == context || account->contexts == 1)
        account->first_context = NULL;
    list_for_each_safe (allocation, &account->allocations, struct allocation, in_account)
        if (allocation->context == context &&
            (allocation->kind == ALLOCATION_LINEAR || allocation->kind == ALLOCATION_MANAGED ||
             allocation->kind == ALLOCATION_ARRAY))
            allocation_end(allocation);
    if (account->contexts) {
        set_implicit(account, account->implicit - account->implicit / account->contexts);
        account->contexts--;
    }
    account->meter.read_ns = 0;
    memory_unlock();
}

static void *context_made(const struct memory_call *call)
{
    return (void *)(uintptr_t)memory_call_made(call);
}

/* A new context is current. */
static void after_creating_context(struct memory_call *call)
{
    uint64_t excess;

    if (!call->account || !memory_call_succeeded(call))
        return;
    memory_lock();
    count_context(call->account);
    memory_unlock();
    excess = measure_excess(call);
    if (excess) {
        call->vendor->destroy_context(context_made(call));
        forget_context(call->account, context_made(call));
        memory_call_refuse(call, excess);
    }
}

const struct memory_steps context_create = { before_implicit, after_creating_context };

static bool before_destroying_context(struct memory_call *call)
{
    call->device =
        call->object ? vendor_device_of(call->vendor, (void *)(uintptr_t)call->object) : -1;
    if (call->device >= 0)
        memory_call_find_account(call);
    return true;
}

static void after_destroying_context(struct memory_call *call)
{
    if (call->account && memory_call_succeeded(call))
        forget_context(call->account, (void *)(uintptr_t)call->object);
}

const struct memory_steps context_destroy = { before_destroying_context, after_destroying_context };

static void forget_primary(struct memory_account *account)
{
    void *context;
    bool counted;

    memory_lock();
    context = account->primary_context;
    counted = account->has_primary_context;
    account->has_primary_context = false;
    memory_unlock();
    if (counted)
        forget_context(account, context);
}

static void after_retaining_primary(struct memory_call *call)
{
    struct memory_account *account = call->account;
    uint64_t excess;
    bool is_new = false;

    if (!account || !memory_call_succeeded(call))
        return;
    memory_lock();
    account->primary_context = context_made(call);
    if (!account->has_primary_context) {
        struct context_use use = vendor_use_context(call->vendor, context_made(call));

        account->has_primary_context = is_new = use.is_current;
        if (is_new)
            count_context(account);
        vendor_leave_context(use);
    }
    memory_unlock();
    excess = is_new ? measure_excess(call) : 0;
    if (excess) {
        call->vendor->release_primary(account->device);
        forget_primary(account);
        memory_call_refuse(call, excess);
    }
}

const struct memory_steps primary_retain = { before_implicit, after_retaining_primary };

static bool find_account(struct memory_call *call)
{
    memory_call_find_account(call);
    return true;
}

static void after_releasing_primary(struct memory_call *call)
{
    unsigned flags;
    int active = true;

    if (!call->account || !memory_call_succeeded(call))
        return;
    call->vendor->primary_state(call->account->device, &flags, &active);
    if (!active)
        forget_primary(call->account);
}

const struct memory_steps primary_release = { find_account, after_releasing_primary };

static void after_resetting_primary(struct memory_call *call)
{
    if (call->account && memory_call_succeeded(call))
        forget_primary(call->account);
}

const struct memory_steps primary_reset = { find_account, after_resetting_primary };

/* Modules, and the context's limits on stacks and heaps */

static bool before_in_context(struct memory_call *call)
{
    call->device = CURRENT_DEVICE;
    if (!memory_call_find_account(call))
        return true;
    implicit_note_context(call);
    return before_implicit(call);
}

static void after_loading(struct memory_call *call)
{
    uint64_t excess = call->account && memory_call_succeeded(call) ? measure_excess(call) : 0;

    if (!excess)
        return;
    call->vendor->unload_module((void *)(uintptr_t)memory_call_made(call));
    implicit_measure(call);
    memory_call_refuse(call, excess);
}

const struct memory_steps module_load = { before_in_context, after_loading };

static bool before_setting_limit(struct memory_call *call)
{
    call->vendor->get_limit(&call->old_value, (unsigned)call->object);
    return before_in_context(call);
}

static void after_setting_limit(struct memory_call *call)
{
    uint64_t excess = call->account && memory_call_succeeded(call) ? measure_excess(call) : 0;

    if (!excess)
        return;
    call->vendor->set_limit((unsigned)call->object, call->old_value);
    implicit_measure(call);
    memory_call_refuse(call, excess);
}

const struct memory_steps limit_set = { before_setting_limit, after_setting_limit };
