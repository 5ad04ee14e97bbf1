#include "client/gate/swap/eviction.h"

#include <string.h>

#include "base/clock.h"
#include "base/units.h"
#include "client/gate/memory/room.h"
#include "client/gate/swap/barrier.h"
#include "client/gate/swap/move.h"
#include "client/gate/swap/unmovable.h"

/* A wait longer than this is not just a swap or a turn, and the user should hear of it. */
#define REPORT_WAIT_AFTER_NS (60 * SEC)

/* One thread brings the memory back, and the others wait here. */
static pthread_mutex_t return_lock = PTHREAD_MUTEX_INITIALIZER;

static int check_movable(const struct swap_gpu *gpu, struct reason *why)
{
    const char *obstacle = unmovable_obstacle(gpu);

    return obstacle ? fail(why, -EBUSY, "%s", obstacle) : 0;
}

/* The second check is for what the program did while it drained. */
int eviction_run(struct swap_gpu *gpu, uint64_t bytes, uint64_t host_limit, int64_t until,
                 struct reason *why)
{
    int r;

    unmovable_check_imports();
    unmovable_check_devices();
    swap_lock_contexts();
    memory_lock();
    r = check_movable(gpu, why);
    if (r == 0)
        r = move_plan(gpu, bytes, host_limit, why);
    memory_unlock();
    if (r == 0)
        r = barrier_close(until, why);
    if (r == 0) {
        r = check_movable(gpu, why);
        if (r == 0)
            r = move_out(gpu, bytes, host_limit, why);
        memory_unlock();
    }
    swap_unlock_contexts();
    return r;
}

static CUresult take_room(struct swap_gpu *gpu)
{
    CUresult result;

    swap_lock_contexts();
    memory_lock();
    result = move_in(gpu);
    memory_unlock();
    swap_unlock_contexts();
    return result;
}

/*
 * With no daemon to choose between them, programs that each held a part of the GPU would wait for
 * each other for ever. So a program that does not fit moves out all that it has host buffers for.
 */
static void give_up_room(struct swap_gpu *gpu)
{
    struct reason unused;

    swap_lock_contexts();
    memory_lock();
    if (!unmovable_obstacle(gpu))
        move_out(gpu, gpu->host_bytes - gpu->swapped_bytes, 0, &unused);
    memory_unlock();
    swap_unlock_contexts();
}

/*
 * Whether the context has had a fatal error. The memory can then never return, and the program's
 * calls must reach the driver so that they report that error.
 */
static bool has_failed(struct swap_gpu *gpu, CUresult result)
{
    if (result == CUDA_SUCCESS || result == CUDA_ERROR_OUT_OF_MEMORY)
        return false;
    swap_lock_contexts();
    memory_lock();
    result = swap_await_context(gpu->account);
    memory_unlock();
    swap_unlock_contexts();
    return result != CUDA_SUCCESS;
}

static bool bring_back(struct swap_gpu *gpu)
{
    struct memory_account *account = gpu->account;
    int64_t report_ns = clock_now() + REPORT_WAIT_AFTER_NS;
    CUresult result = CUDA_SUCCESS;

    while (!room_begin(account))
        room_pause(ROOM_MUST_WAIT);
    while (gpu->swapped_bytes && !has_failed(gpu, result)) {
        uint64_t short_bytes = room_shortfall(account, gpu->swapped_bytes);
        enum room_answer answer =
            room_ask(account, MAX(short_bytes, result == CUDA_ERROR_OUT_OF_MEMORY), true);
        bool alone = answer == ROOM_HAS_NO_DAEMON;

        result = CUDA_SUCCESS;
        if (answer == ROOM_IS_FREE || answer == ROOM_IS_COMING || (alone && !short_bytes))
            result = take_room(gpu);
        if (!gpu->swapped_bytes)
            break;
        if (alone)
            give_up_room(gpu);
        if (answer == ROOM_IS_COMING && result == CUDA_ERROR_OUT_OF_MEMORY)
            result = CUDA_SUCCESS; /* the rest has yet to be freed */
        if (clock_now() > report_ns) {
            gate_log("waiting for %s of free memory on %s", format_bytes(gpu->swapped_bytes).text,
                     account->uuid);
            report_ns = NEVER;
        }
        room_pause(answer);
    }
    room_end(account);
    return !gpu->swapped_bytes;
}

/* All processes take their GPUs in the same order, so that none holds one and waits for another. */
static struct swap_gpu *next_swapped(void)
{
    struct swap_gpu *first = NULL;

    list_for_each (gpu, &swap_gpus, struct swap_gpu, link)
        if (gpu->swapped_bytes && !gpu->cannot_return &&
            (!first || strcmp(gpu->account->uuid, first->account->uuid) < 0))
            first = gpu;
    return first;
}

/* A GPU whose context has failed is passed over, since the program can still use the others. */
void eviction_undo(void)
{
    pthread_mutex_lock(&return_lock);
    memory_lock();
    list_for_each (gpu, &swap_gpus, struct swap_gpu, link)
        gpu->cannot_return = false;
    for (struct swap_gpu *gpu; (gpu = next_swapped()); memory_lock()) {
        memory_unlock();
        gpu->cannot_return = !bring_back(gpu);
    }
    barrier_open();
    memory_unlock();
    pthread_mutex_unlock(&return_lock);
}

void eviction_reset_in_child(void)
{
    return_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}
