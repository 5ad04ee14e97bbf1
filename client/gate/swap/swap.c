#include "client/gate/swap/swap.h"

#include <stdlib.h>
#include <unistd.h>

#include "client/gate/gate.h"
#include "client/gate/swap/barrier.h"
#include "client/gate/swap/eviction.h"
#include "client/gate/swap/orders.h"
#include "client/gate/swap/unmovable.h"

struct list swap_gpus = { &swap_gpus, &swap_gpus };
static pthread_mutex_t context_lock = PTHREAD_MUTEX_INITIALIZER;

void swap_lock_contexts(void)
{
    pthread_mutex_lock(&context_lock);
}

void swap_unlock_contexts(void)
{
    pthread_mutex_unlock(&context_lock);
}

CUresult swap_await_context(const struct memory_account *account)
{
    void *context = account->first_context;
    struct context_use use;
    CUresult result;

    if (!context)
        return CUDA_SUCCESS;
    memory_unlock();
    use = vendor_use_context(account->vendor, context);
    result = account->vendor->synchronize_context();
    vendor_leave_context(use);
    memory_lock();
    return result;
}

static bool has_attribute(const struct memory_account *account, unsigned attribute)
{
    int value = 0;

    account->vendor->attribute(&value, attribute, account->device);
    return value;
}

static struct swap_gpu *add_gpu(struct memory_account *account)
{
    struct swap_gpu *gpu = calloc(1, sizeof(*gpu));

    if (!gpu)
        return NULL;
    gpu->account = account;
    gpu->linear = (struct cuda_allocation){
        .type = CU_MEM_ALLOCATION_TYPE_PINNED,
        .location = { CU_MEM_LOCATION_TYPE_DEVICE, account->device },
    };
    gpu->linear.flags[CUDA_ALLOCATION_FLAG_RDMA] =
        has_attribute(account, CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED);
    if (account->vendor->granularity(&gpu->granule, &gpu->linear, 0) != CUDA_SUCCESS)
        unmovable_note("its GPU or driver has no virtual memory management");
    list_init(&gpu->chunks);
    list_append(&swap_gpus, &gpu->link);
    return gpu;
}

/* Lets a move finish before the driver's own exit handler runs, and starts no other. */
static void stop_at_exit(void)
{
    if (gate_entered || gate.pid != getpid())
        return;
    unmovable_note("it is exiting");
    memory_lock();
    memory_unlock();
}

struct swap_gpu *swap_gpu_of(struct memory_account *account)
{
    struct swap_gpu *gpu = NULL;
    bool is_new;

    if (!account || !gate_settings()->swappable)
        return NULL;
    memory_lock();
    list_for_each (known, &swap_gpus, struct swap_gpu, link)
        if (known->account == account)
            gpu = known;
    is_new = !gpu;
    if (is_new)
        gpu = add_gpu(account);
    memory_unlock();
    if (gpu && is_new) {
        orders_start(gpu);
        atexit(stop_at_exit);
    }
    return unmovable_reason() ? NULL : gpu;
}

/* A forked child has none of its parent's GPU memory or threads. */
static void reset_in_child(void)
{
    /* Keeps the old state reachable, for leak checkers. */
    static struct list abandoned __attribute__((used, unused));

    abandoned = swap_gpus;
    list_init(&swap_gpus);
    context_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    barrier_reset_in_child();
    eviction_reset_in_child();
}

__attribute__((constructor)) static void start_if_swappable(void)
{
    static const struct call_guard guard = {
        .await = barrier_await,
        .enter = barrier_enter,
        .leave = barrier_leave,
        .note_caller = unmovable_note_caller,
        .wrap_unknown = unmovable_wrap_unknown,
    };

    if (!gate_settings()->swappable)
        return;
    pthread_atfork(NULL, NULL, reset_in_child);
    cuda_library.guard = &guard;
}
