/* Calls that say how large the GPU is. Under a limit, the GPU seems as large as the limit. */
#include "base/nvml_abi.h"
#include "client/gate/hook.h"
#include "client/gate/memory/implicit.h"
#include "client/gate/memory/pools.h"

static struct memory_room room_of(struct memory_account *account)
{
    struct memory_room room;

    memory_lock();
    room = account_room(account);
    memory_unlock();
    return room;
}

static void after_size_query(struct memory_call *call)
{
    struct memory_room room;

    if (!memory_call_succeeded(call) || !memory_call_find_account(call))
        return;
    if (call->free) {
        implicit_note_context(call);
        pools_after_wait();
        implicit_refresh(call);
    }
    room = room_of(call->account);
    if (call->free)
        *call->free = MIN(*call->free, room.left);
    if (call->total)
        *call->total = MIN(*call->total, room.limit);
}

const struct memory_steps size_query = { .after = after_size_query };

/* NVML */

/* CUDA gives a MIG instance's UUID the prefix "GPU", where NVML gives it "MIG". */
static struct memory_account *account_of_nvml_device(struct nvml_device *device)
{
    void *get_uuid = library_next_symbol(&nvml_library, "nvmlDeviceGetUUID");
    char uuid[NVML_UUID_BYTES];

    if (!get_uuid || AS_FUNCTION(nvml_uuid_reader *, get_uuid)(device, uuid, sizeof(uuid)) != 0)
        return NULL;
    memcpy(uuid, "GPU", strlen("GPU"));
    uuid[UUID_BYTES - 1] = '\0';
    return account_of_uuid(uuid);
}

/* Returns whether a limit has changed the answer. The parts still add up to the total. */
static bool limit_nvml_answer(const struct memory_call *call, uint64_t *total, uint64_t *free_bytes,
                              uint64_t *used)
{
    struct memory_account *account = account_of_nvml_device((void *)(uintptr_t)call->object);
    struct memory_room room;

    if (!account)
        return false;
    room = room_of(account);
    if (room.limit == NO_MEMORY_LIMIT)
        return false;
    *total = MIN(*total, room.limit);
    *free_bytes = MIN(*free_bytes, room.left);
    *used = *total - *free_bytes;
    return true;
}

static void after_nvml_query(struct memory_call *call)
{
    struct nvml_memory *memory = call->out;

    if (memory_call_succeeded(call))
        limit_nvml_answer(call, &memory->total, &memory->free, &memory->used);
}

static void after_nvml_query_v2(struct memory_call *call)
{
    struct nvml_memory_v2 *memory = call->out;

    if (memory_call_succeeded(call) &&
        limit_nvml_answer(call, &memory->total, &memory->free, &memory->used))
        memory->reserved = 0;
}

static const struct memory_steps nvml_query = { .after = after_nvml_query };
static const struct memory_steps nvml_query_v2 = { .after = after_nvml_query_v2 };

#define DEFINE_NVML_HOOK(symbol, Memory, steps)                                                    \
    DEFINE_HOOK(nvml_library, symbol, symbol, 0, false,                                            \
                (struct nvml_device * device, struct Memory * memory), (device, memory),           \
                MEMORY_CALL(steps, .object = (uintptr_t)device, .out = memory))

DEFINE_NVML_HOOK(nvmlDeviceGetMemoryInfo, nvml_memory, nvml_query)
DEFINE_NVML_HOOK(nvmlDeviceGetMemoryInfo_v2, nvml_memory_v2, nvml_query_v2)

static struct hook *const hooks[] = { &nvmlDeviceGetMemoryInfo_hook,
                                      &nvmlDeviceGetMemoryInfo_v2_hook, NULL };

struct hooked_library nvml_library = { .file_prefix = NVML_FILE_PREFIX, .hooks = hooks };
