#include "client/gate/swap/move.h"

#include "base/attribute.h"
#include "base/cgroup.h"
#include "base/clock.h"
#include "base/thread.h"
#include "base/units.h"
#include "client/gate/gate.h"
#include "client/gate/swap/chunk.h"
#include "client/gate/swap/orders.h"
#include "client/gate/swap/unmovable.h"

/* Host memory that swapping leaves alone, so that the kernel does not kill the program next. */
#define HOST_MARGIN_BYTES (256 * MIB)

#define POLL_NS (200 * USEC)
#define HEARTBEAT_NS (100 * MSEC)

enum {
    /* While one thread's copy has the bus, the others map memory or fault in host pages. */
    MOVE_THREADS = 6,
};

struct move {
    struct swap_gpu *gpu;
    void *context;
    CUresult (*step)(struct chunk *chunk);
    _Atomic(struct list *) next;
    atomic_uint failure, finished_threads;
};

static struct chunk *take_chosen(struct move *move)
{
    struct list *link = move->next;

    while (link != &move->gpu->chunks && !move->failure) {
        if (!atomic_compare_exchange_weak(&move->next, &link, link->next))
            continue;
        if (container_of(link, struct chunk, link)->chosen)
            return container_of(link, struct chunk, link);
        link = move->next;
    }
    return NULL;
}

static void take_part(struct move *move)
{
    struct context_use use = vendor_use_context(move->gpu->account->vendor, move->context);

    for (struct chunk *chunk; (chunk = take_chosen(move));) {
        CUresult result = move->step(chunk);

        if (result != CUDA_SUCCESS)
            move->failure = result;
    }
    vendor_leave_context(use);
    move->finished_threads++;
}

static void *run_thread(void *move)
{
    gate_enter_thread("gpuarb-move");
    take_part(move);
    return NULL;
}

/*
 * One of the program's own handles can take seconds to move, so the calling thread only sends
 * heartbeats. It does the work itself if no other thread can be started.
 */
static CUresult move_chosen(struct swap_gpu *gpu, void *context, CUresult (*step)(struct chunk *))
{
    struct move move = { gpu, context, step, .next = gpu->chunks.next };
    pthread_t threads[MOVE_THREADS];
    size_t chosen = 0, started = 0;

    list_for_each (chunk, &gpu->chunks, struct chunk, link)
        chosen += chunk->chosen;
    while (started < MIN(chosen, MOVE_THREADS) &&
           background_thread_start(&threads[started], run_thread, &move) == 0)
        started++;
    if (!started)
        take_part(&move);
    for (; move.finished_threads < started; sleep_until(clock_now() + POLL_NS)) {
        gpu->heartbeat = (uint64_t)(clock_now() / HEARTBEAT_NS);
        orders_report(gpu);
    }
    while (started)
        pthread_join(threads[--started], NULL);
    account_set_swapped(gpu->account, gpu->swapped_bytes);
    orders_report(gpu);
    return move.failure;
}

static uint64_t host_headroom(void)
{
    char text[512];
    uint64_t available =
        attribute_number(attribute_read(text, sizeof(text), "/proc/meminfo"), "MemAvailable:") *
        KIB;
    uint64_t in_cgroup = cgroup_memory_headroom(OWN_CGROUPS), least = MIN(available, in_cgroup);

    return least - MIN(least, HOST_MARGIN_BYTES);
}

static int check_host_memory(const struct swap_gpu *gpu, uint64_t more, uint64_t host_limit,
                             struct reason *why)
{
    if (more && gpu->host_bytes + more > host_limit)
        return fail(why, -EDQUOT, "its tenant's pinned_memory has no room for %s more",
                    format_bytes(more).text);
    if (more && more > host_headroom())
        return fail(why, -ENOMEM, "the host, or its cgroup, has no room for %s more",
                    format_bytes(more).text);
    return 0;
}

/* Chooses resident chunks that have, or lack, a host buffer. Returns how many bytes they have. */
static uint64_t choose(struct swap_gpu *gpu, bool with_host, uint64_t bytes)
{
    uint64_t chosen = 0;

    list_for_each (chunk, &gpu->chunks, struct chunk, link) {
        if (!chunk->host == with_host)
            continue;
        chunk->chosen = !chunk->swapped && chosen < bytes;
        chosen += chunk->chosen ? chunk->bytes : 0;
    }
    return chosen;
}

int move_plan(struct swap_gpu *gpu, uint64_t bytes, uint64_t host_limit, struct reason *why)
{
    uint64_t ready = choose(gpu, true, bytes);

    return check_host_memory(gpu, choose(gpu, false, bytes - MIN(bytes, ready)), host_limit, why);
}

int move_out(struct swap_gpu *gpu, uint64_t bytes, uint64_t host_limit, struct reason *why)
{
    int r = move_plan(gpu, bytes, host_limit, why);
    CUresult result;

    if (r < 0 || bytes == 0)
        return r;
    result = move_chosen(gpu, gpu->account->first_context, chunk_move_out);
    if (result != CUDA_SUCCESS)
        return fail(why, -EIO, "moving its memory to the host failed (CUDA error %u)", result);
    return 0;
}

/* Memory from cuMemCreate() outlives its contexts, so the program may have none left to copy in. */
CUresult move_in(struct swap_gpu *gpu)
{
    const struct memory_account *account = gpu->account;
    void *context = account->first_context;
    CUresult result =
        context ? CUDA_SUCCESS : account->vendor->retain_primary(&context, account->device);

    if (result != CUDA_SUCCESS)
        return result;
    list_for_each (chunk, &gpu->chunks, struct chunk, link)
        chunk->chosen = chunk->swapped;
    result = move_chosen(gpu, context, chunk_move_in);
    if (!account->first_context)
        account->vendor->release_primary(account->device);
    return result;
}

static uint64_t spare_bytes(const struct swap_gpu *gpu)
{
    return gpu->host_bytes - gpu->swapped_bytes;
}

/* Finds a chunk of that size, or with 0 of any size. */
static struct chunk *find_without_host(struct swap_gpu *gpu, size_t bytes)
{
    list_for_each (chunk, &gpu->chunks, struct chunk, link)
        if (!chunk->host && (!bytes || chunk->bytes == bytes))
            return chunk;
    return NULL;
}

bool move_add_spare(struct swap_gpu *gpu, uint64_t bytes, uint64_t host_limit)
{
    struct chunk *chunk = spare_bytes(gpu) < bytes ? find_without_host(gpu, 0) : NULL;
    size_t size = chunk ? chunk->bytes : 0;
    struct context_use use;
    struct reason unused;
    void *buffer;

    if (!chunk || check_host_memory(gpu, size, host_limit, &unused) < 0)
        return false;
    memory_unlock();
    buffer = host_buffer_new(size);
    memory_lock();
    if (!buffer)
        return false;
    chunk = unmovable_reason() ? NULL : find_without_host(gpu, size);
    if (!chunk) {
        host_buffer_free(buffer, size);
        return true;
    }
    use = vendor_use_context(gpu->account->vendor, gpu->account->first_context);
    chunk_adopt_host(chunk, buffer);
    vendor_leave_context(use);
    return true;
}

bool move_drop_spare(struct swap_gpu *gpu)
{
    list_for_each (chunk, &gpu->chunks, struct chunk, link) {
        if (chunk->host && !chunk->swapped) {
            struct context_use use =
                vendor_use_context(gpu->account->vendor, gpu->account->first_context);

            chunk_drop_host(chunk);
            vendor_leave_context(use);
            return true;
        }
    }
    return false;
}
