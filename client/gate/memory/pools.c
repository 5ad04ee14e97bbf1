#include "client/gate/memory/pools.h"

#include <stdlib.h>

#include "base/map.h"
#include "client/gate/gate.h"
#include "client/gate/hook.h"
#include "client/gate/memory/implicit.h"
#include "client/gate/memory/memory_call.h"

struct memory_pool {
    struct list in_account;
    struct memory_account *account;
    void *handle;     /* NULL for the device's graph memory */
    uint64_t charged; /* what the pool has reserved, when last asked */
    uint64_t used;    /* by the allocations that the program has, or is getting */
    bool destroyed;   /* the driver keeps such a pool until its last allocation is freed */
};

static atomic_bool graphs_allocate;
static struct map pools;           /* by handle */
static struct map uploaded_graphs; /* the graphs whose memory has been charged */

void pools_reset_in_child(void)
{
    map_clear(&pools);
    map_clear(&uploaded_graphs);
    graphs_allocate = false;
}

/* Returns NULL when out of memory. */
static struct memory_pool *pool_of(struct memory_account *account, void *handle)
{
    struct memory_pool *made;

    list_for_each (pool, &account->pools, struct memory_pool, in_account)
        if (pool->handle == handle && !pool->destroyed)
            return pool;
    made = malloc(sizeof(*made));
    if (!made || (handle && map_put(&pools, (uintptr_t)handle, made) < 0)) {
        free(made);
        return NULL;
    }
    *made = (struct memory_pool){ .account = account, .handle = handle };
    list_append(&account->pools, &made->in_account);
    gate.after_wait = pools_after_wait;
    return made;
}

/* What pools have reserved */

static uint64_t read_reserved(const struct memory_pool *pool)
{
    const struct memory_vendor *vendor = pool->account->vendor;
    uint64_t reserved = 0;

    if (!pool->handle)
        vendor->graph_attribute(pool->account->device, GRAPH_RESERVED_BYTES, &reserved);
    else if (!pool->destroyed)
        vendor->pool_attribute(pool->handle, POOL_RESERVED_BYTES, &reserved);
    return MAX(reserved, pool->used);
}

static void set_charge(struct memory_pool *pool, uint64_t bytes)
{
    if (bytes > pool->charged)
        account_overdraw(pool->account, bytes - pool->charged);
    else
        account_refund(pool->account, pool->charged - bytes);
    pool->charged = bytes;
}

/* Charges the pool's growth if that fits. Returns 0, or else the growth. */
static uint64_t charge_growth(struct memory_pool *pool)
{
    uint64_t reserved = read_reserved(pool), growth = reserved - MIN(pool->charged, reserved);

    if (!account_charge(pool->account, growth))
        return growth;
    pool->charged += growth;
    set_charge(pool, reserved);
    return 0;
}

static void settle(struct memory_pool *pool)
{
    set_charge(pool, read_reserved(pool));
    if (pool->destroyed && pool->used == 0) {
        list_remove(&pool->in_account);
        free(pool);
    }
}

void pools_settle(struct memory_account *account)
{
    unsigned mode;

    if (list_empty(&account->pools))
        return;
    mode = vendor_relax_capture(account->vendor);
    list_for_each_safe (pool, &account->pools, struct memory_pool, in_account)
        settle(pool);
    vendor_restore_capture(account->vendor, mode);
}

void pools_after_wait(void)
{
    memory_lock();
    list_for_each (account, &memory_accounts, struct memory_account, link)
        pools_settle(account);
    memory_unlock();
}

void pools_release_idle(struct memory_account *account)
{
    const struct memory_vendor *vendor = account->vendor;
    unsigned mode = vendor_relax_capture(vendor);

    memory_lock();
    list_for_each (pool, &account->pools, struct memory_pool, in_account) {
        if (!pool->handle) {
            vendor->trim_graphs(account->device);
            map_clear(&uploaded_graphs);
        } else if (!pool->destroyed) {
            vendor->trim_pool(pool->handle, 0);
        }
    }
    pools_settle(account);
    memory_unlock();
    vendor_restore_capture(vendor, mode);
}

void pool_take_back(struct memory_pool *pool, uint64_t bytes)
{
    pool->used -= bytes;
    if (pool->destroyed)
        settle(pool);
}

/* Allocating from a pool */

static struct gpu_stream stream_of(const struct memory_call *call)
{
    return gpu_stream_of(call->vendor->runtime, call->hooked->stream,
                         call->hooked->hook->per_thread);
}

static void upload(const struct memory_call *call)
{
    call->vendor->upload_graph((void *)(uintptr_t)call->object, stream_of(call).handle);
}

/* Sets call->device to that of the call's stream. Fails as locate() does. */
static int locate_device(struct memory_call *call)
{
    struct gpu_stream stream = stream_of(call);
    int r = call->vendor->runtime->locate(&stream);

    call->device = r == 0 ? vendor_device_of(call->vendor, stream.context) : NO_DEVICE;
    return r;
}

/*
 * Sets the call's account and makes its record. A pool that the gate does not know is in the host's
 * memory, or is imported.
 */
static struct memory_pool *find_pool(struct memory_call *call)
{
    struct memory_pool *pool;
    void *current = NULL;

    if (!call->object && (call->vendor->current_pool(&current, call->device) != 0 ||
                          !memory_call_find_account(call)))
        return NULL;
    memory_lock();
    pool = current ? pool_of(call->account, current) : map_get(&pools, call->object);
    if (pool) {
        memory_call_use_account(call, pool->account);
        call->allocation = allocation_new(call, ALLOCATION_POOLED);
    }
    memory_unlock();
    return call->allocation ? pool : NULL;
}

/* Counts the bytes as used, and charges what the pool lacks of them. Returns whether that fits. */
static bool take_bytes(struct memory_pool *pool, uint64_t bytes, uint64_t *lacking)
{
    memory_lock();
    *lacking = bytes - MIN(bytes, pool->charged - pool->used);
    if (*lacking == 0 || account_charge(pool->account, *lacking)) {
        pool->charged += *lacking;
        pool->used += bytes;
        *lacking = 0;
    }
    memory_unlock();
    return *lacking == 0;
}

/* An allocation in a capture becomes a node of the graph, and takes no memory yet. */
static bool before_pooled(struct memory_call *call)
{
    struct memory_pool *pool;
    uint64_t lacking;
    int r = locate_device(call);

    if (r == -EBUSY)
        graphs_allocate = true;
    pool = r == 0 && call->out ? find_pool(call) : NULL;
    if (!pool)
        return true;
    implicit_note_context(call);
    if (!take_bytes(pool, call->bytes, &lacking)) {
        pools_release_idle(call->account);
        implicit_measure(call);
        if (!take_bytes(pool, call->bytes, &lacking)) {
            free(call->allocation);
            return memory_call_refuse(call, lacking);
        }
    }
    call->allocation->pool = pool;
    return true;
}

/*
 * Charges what the call has made the pool take. If that does not fit, this releases all idle memory
 * and tries again. Returns 0, or else the bytes that still do not fit.
 */
static uint64_t make_room_for_growth(struct memory_call *call, struct memory_pool *pool)
{
    uint64_t growth;

    memory_lock();
    growth = charge_growth(pool);
    memory_unlock();
    if (growth == 0)
        return 0;
    pools_release_idle(call->account);
    if (!pool->handle) /* the graph's own memory was idle too */
        upload(call);
    memory_lock();
    set_charge(pool, read_reserved(pool));
    if (!account_is_overdrawn(call->account))
        growth = 0;
    memory_unlock();
    return growth;
}

/* The driver gives memory back only once the stream has reached the point where it was freed. */
static void give_back(struct memory_call *call)
{
    call->vendor->synchronize(stream_of(call).handle);
    pools_release_idle(call->account);
}

/* A pool grows in large steps, and may grow though it has enough idle memory in smaller pieces. */
static void after_pooled(struct memory_call *call)
{
    struct allocation *allocation = call->allocation;
    uint64_t growth = 0;

    if (!allocation)
        return;
    if (memory_call_succeeded(call)) {
        allocation->key = memory_call_made(call);
        growth = make_room_for_growth(call, allocation->pool);
    }
    if (growth)
        call->vendor->free_async(allocation->key, stream_of(call).handle);
    memory_lock();
    if (allocation->key && !growth) {
        allocation->handles = allocation->users = 1;
        allocation_record(allocation);
    } else {
        allocation->pool->used -= allocation->bytes;
        set_charge(allocation->pool, read_reserved(allocation->pool));
        free(allocation);
    }
    memory_unlock();
    if (growth) {
        give_back(call);
        memory_call_refuse(call, growth);
    }
}

const struct memory_steps pool_allocate = { before_pooled, after_pooled };

/* Making, trimming and destroying pools */

static void after_getting_pool(struct memory_call *call)
{
    if (!memory_call_succeeded(call) || !memory_call_find_account(call))
        return;
    memory_lock();
    pool_of(call->account, (void *)(uintptr_t)memory_call_made(call));
    memory_unlock();
}

const struct memory_steps pool_note = { .after = after_getting_pool };

/* No other thread may ask the driver about the pool while this thread destroys it. */
static bool before_destroying_pool(struct memory_call *call)
{
    struct memory_pool *pool;

    memory_lock();
    pool = map_remove(&pools, call->object);
    if (pool) {
        memory_call_use_account(call, pool->account);
        call->pool = pool;
        call->bytes = pool->charged - pool->used;
        pool->used += call->bytes + 1; /* keeps the pool and its charge until the call ends */
        pool->destroyed = true;
    }
    memory_unlock();
    return true;
}

static void after_destroying_pool(struct memory_call *call)
{
    struct memory_pool *pool = call->pool;

    if (!pool)
        return;
    memory_lock();
    pool->used -= call->bytes + 1;
    pool->destroyed = memory_call_succeeded(call) || map_put(&pools, call->object, pool) < 0;
    settle(pool);
    memory_unlock();
}

const struct memory_steps pool_destroy = { before_destroying_pool, after_destroying_pool };

static void after_trimming(struct memory_call *call)
{
    if (!memory_call_succeeded(call))
        return;
    memory_lock();
    map_clear(&uploaded_graphs);
    memory_unlock();
    pools_after_wait();
}

/* The driver's figure falls during the call, so the gate must not measure it meanwhile. */
static bool before_trimming(struct memory_call *call)
{
    call->device = CURRENT_DEVICE;
    memory_call_find_account(call);
    return true;
}

const struct memory_steps pools_trim = { before_trimming, after_trimming };

/*
 * Graphs
 *
 * A graph's allocation nodes get their memory when the graph is first launched, and a launch cannot
 * be undone. So the gate first uploads the graph, which takes the same memory and runs nothing.
 */

static bool note_allocation_node(struct memory_call *call)
{
    (void)call;
    graphs_allocate = true;
    return true;
}

const struct memory_steps graph_note_allocation = { .before = note_allocation_node };

static bool before_graph(struct memory_call *call)
{
    struct memory_pool *pool;
    uint64_t growth;
    bool checked, is_limited;

    if (!graphs_allocate)
        return true;
    memory_lock();
    checked = map_get(&uploaded_graphs, call->object);
    memory_unlock();
    if (checked || locate_device(call) < 0 || !memory_call_find_account(call))
        return true;
    memory_lock();
    pool = pool_of(call->account, NULL);
    is_limited = account_is_limited(call->account);
    memory_unlock();
    if (!pool)
        return true;
    if (is_limited)
        upload(call);
    growth = make_room_for_growth(call, pool);
    if (growth) {
        give_back(call);
        return memory_call_refuse(call, growth);
    }
    memory_lock();
    map_put(&uploaded_graphs, call->object, pool);
    memory_unlock();
    return true;
}

const struct memory_steps graph_launch = { .before = before_graph };

static bool forget_graph(struct memory_call *call)
{
    memory_lock();
    map_remove(&uploaded_graphs, call->object);
    memory_unlock();
    return true;
}

const struct memory_steps graph_destroy = { .before = forget_graph };
