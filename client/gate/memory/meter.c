#include "client/gate/memory/meter.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/attribute.h"
#include "base/clock.h"
#include "base/hash.h"
#include "base/nvml.h"

#define KFD_PROCESSES "/sys/class/kfd/kfd/proc"
#define PROBE_UNIT (2 * MIB)

enum {
    PROBE_UNITS_MAX = 8,
    PROBES_MAX = 8,
    PROBES_TO_AGREE = 3,
    USERS_MAX = 512,
};

struct users {
    size_t count;
    struct {
        uint64_t key, bytes;
    } list[USERS_MAX];
};

static bool bytes_of(const struct users *users, uint64_t key, uint64_t *bytes)
{
    for (size_t i = 0; i < users->count; i++) {
        if (users->list[i].key == key) {
            *bytes = users->list[i].bytes;
            return true;
        }
    }
    *bytes = 0;
    return false;
}

static void add_user(struct users *users, uint64_t key, uint64_t bytes)
{
    uint64_t known;

    if (users->count == USERS_MAX || bytes_of(users, key, &known))
        return;
    users->list[users->count].key = key;
    users->list[users->count++].bytes = bytes;
}

/* A sandbox that makes every driver call itself, as gVisor does, is listed whole as process 1. */
static int add_nvml_user(void *users, const struct nvml_process *process, struct reason *why)
{
    (void)why;
    if (process->used_bytes != UINT64_MAX && (process->pid != 1 || getpid() == 1))
        add_user(users, process->pid, process->used_bytes);
    return 0;
}

/* KFD has a file PID/vram_GPU for each process and GPU. The hash of its path is the key. */
static bool list_kfd_users(struct users *users)
{
    glob_t files;

    if (glob(KFD_PROCESSES "/*/vram_*", GLOB_NOSORT, NULL, &files) != 0)
        return false;
    for (size_t i = 0; i < files.gl_pathc; i++) {
        char text[32];
        uint64_t bytes =
            (uint64_t)strtod(attribute_read(text, sizeof(text), "%s", files.gl_pathv[i]), NULL);

        if (bytes)
            add_user(users, ledger_key(0, files.gl_pathv[i]), bytes);
    }
    globfree(&files);
    return true;
}

static bool list_users(const struct memory_account *account, struct users *users)
{
    struct reason unused;

    users->count = 0;
    if (!account->vendor->is_cuda)
        return list_kfd_users(users);
    return nvml_list_processes(account->uuid, add_nvml_user, users, &unused) == 0;
}

bool meter_read(const struct memory_account *account, uint64_t key, uint64_t *bytes)
{
    struct users *users = malloc(sizeof(*users));
    bool found = users && list_users(account, users) && bytes_of(users, key, bytes);

    free(users);
    return found;
}

/* On CUDA this needs no context, and waits for no kernel. On HIP the device must be current. */
static bool list_with_more(const struct memory_account *account, uint64_t bytes,
                           struct users *users)
{
    const struct memory_vendor *vendor = account->vendor;
    const struct cuda_allocation where = { ALLOCATION_TYPE_PINNED,
                                           .location = { LOCATION_TYPE_DEVICE, account->device } };
    uint64_t made;
    bool listed;

    if (vendor->is_cuda ? vendor->create(&made, bytes, &where, 0) : vendor->allocate(&made, bytes))
        return false;
    listed = list_users(account, users);
    (vendor->is_cuda ? vendor->release : vendor->free)(made);
    return listed;
}

/* Returns the only process whose figure has grown by exactly that much, or else 0. */
static uint64_t find_grown(const struct users *before, const struct users *after, uint64_t bytes)
{
    uint64_t found = 0, earlier;

    for (size_t i = 0; i < after->count; i++) {
        bytes_of(before, after->list[i].key, &earlier);
        if (after->list[i].bytes != earlier + bytes)
            continue;
        if (found)
            return 0;
        found = after->list[i].key;
    }
    return found;
}

uint64_t meter_find_self(const struct memory_account *account)
{
    struct users *lists = malloc(2 * sizeof(*lists));
    uint64_t random = (uint64_t)clock_now(), candidate = 0;
    unsigned mode = vendor_relax_capture(account->vendor), agreed = 0;

    for (unsigned probe = 0; lists && probe < PROBES_MAX && agreed < PROBES_TO_AGREE; probe++) {
        uint64_t bytes = (1 + random_below(&random, PROBE_UNITS_MAX)) * PROBE_UNIT, grown;

        if (!list_users(account, &lists[0]) || !list_with_more(account, bytes, &lists[1]))
            break;
        grown = find_grown(&lists[0], &lists[1], bytes);
        if (grown) {
            agreed = grown == candidate ? agreed + 1 : 1;
            candidate = grown;
        }
    }
    vendor_restore_capture(account->vendor, mode);
    free(lists);
    return agreed == PROBES_TO_AGREE ? candidate : 0;
}
