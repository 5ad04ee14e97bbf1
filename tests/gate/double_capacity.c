/*
 * How much of each GPU's memory is in use. Processes share a file with a slot for each. A process
 * holds a record lock on its slot, so its memory returns when it dies, as with the real driver.
 */
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/gate/double_internal.h"

enum {
    SLOTS = 64,
    TABLE_LOCK = SLOTS, /* the byte whose record lock guards all slots */
};

struct slot {
    pid_t pid;
    uint64_t used[DOUBLE_GPUS];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int file, cancel_state;
static struct slot *slots, *own;
static pid_t owner; /* a forked child needs a slot of its own */

static struct flock byte_lock(short type, off_t byte)
{
    return (struct flock){ .l_type = type, .l_start = byte, .l_len = 1 };
}

static bool set_lock(int command, short type, off_t byte)
{
    struct flock range = byte_lock(type, byte);

    return fcntl(file, command, &range) == 0;
}

static bool is_alive(const struct slot *slot)
{
    struct flock range = byte_lock(F_WRLCK, slot - slots);

    return slot == own ||
           (slot->pid && fcntl(file, F_GETLK, &range) == 0 && range.l_type != F_UNLCK);
}

static void open_table(void)
{
    const char *path = getenv("DOUBLE_MEMORY");

    file = path ? open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666) : memfd_create("gpu", MFD_CLOEXEC);
    double_require(file >= 0 && ftruncate(file, SLOTS * sizeof(*slots)) == 0,
                   "DOUBLE_MEMORY cannot be opened");
    slots = mmap(NULL, SLOTS * sizeof(*slots), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    double_require(slots != MAP_FAILED, "DOUBLE_MEMORY cannot be mapped");
}

static void lock_table(void)
{
    pthread_mutex_lock(&lock);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    if (!slots)
        open_table();
    while (!set_lock(F_SETLKW, F_WRLCK, TABLE_LOCK))
        continue;
    if (owner == getpid())
        return;
    owner = getpid();
    for (own = slots; !set_lock(F_SETLK, F_WRLCK, own - slots);)
        double_require(++own < slots + SLOTS, "too many processes share the GPU");
    *own = (struct slot){ .pid = owner };
}

static void unlock_table(void)
{
    set_lock(F_SETLK, F_UNLCK, TABLE_LOCK);
    pthread_setcancelstate(cancel_state, NULL);
    pthread_mutex_unlock(&lock);
}

static uint64_t used_by_all(unsigned gpu)
{
    uint64_t used = 0;

    for (const struct slot *slot = slots; slot < slots + SLOTS; slot++)
        if (is_alive(slot))
            used += slot->used[gpu];
    return used;
}

uint64_t double_gpu_bytes(void)
{
    return (uint64_t)double_setting("DOUBLE_GPU_MIB", 1024) * MIB;
}

bool double_take_memory(CUdevice device, uint64_t bytes)
{
    unsigned gpu = double_gpu_of(device);
    bool fits;

    lock_table();
    fits = range_fits(used_by_all(gpu), bytes, double_gpu_bytes());
    if (fits)
        own->used[gpu] += bytes;
    unlock_table();
    return fits;
}

void double_return_memory(CUdevice device, uint64_t bytes)
{
    uint64_t *used;

    lock_table();
    used = &own->used[double_gpu_of(device)];
    *used -= MIN(*used, bytes); /* a forked child does not have its parent's memory */
    unlock_table();
}

struct double_usage double_usage(CUdevice device)
{
    unsigned gpu = double_gpu_of(device);
    struct double_usage usage;

    lock_table();
    usage = (struct double_usage){ .own = own->used[gpu], .all = used_by_all(gpu) };
    unlock_table();
    return usage;
}

unsigned double_list_users(unsigned gpu, struct double_user *users, unsigned capacity)
{
    unsigned count = 0;

    lock_table();
    for (const struct slot *slot = slots; slot < slots + SLOTS && count < capacity; slot++)
        if (slot->used[gpu] && is_alive(slot))
            users[count++] = (struct double_user){ slot->pid, slot->used[gpu] };
    unlock_table();
    return count;
}

CUresult cuMemGetInfo_v2(size_t *free_bytes, size_t *total)
{
    CUdevice device;

    MAY_FAIL();
    if (cuCtxGetDevice(&device) != CUDA_SUCCESS)
        return DOUBLE_INVALID_CONTEXT;
    if (free_bytes)
        *free_bytes = double_gpu_bytes() - double_usage(device).all;
    if (total)
        *total = double_gpu_bytes();
    return CUDA_SUCCESS;
}
