/*
 * The gate counts a program's GPU memory, and refuses what would pass a limit.
 * docs/reference/memory.md says what users see.
 *
 *     memory_call.h   what happens around each hooked call; the rows are in *_memory_hooks.h
 *     allocate.c      calls that allocate or free one object, including the virtual memory API
 *     allocation.c    the table of live allocations
 *     pools.c         stream-ordered pools and graph memory
 *     implicit.c      contexts, modules and whatever else the driver allocates by itself
 *     meter.c         the driver's own figure for this process
 *     sizes.c         calls that say how large the GPU is
 *     account.c       what the process holds on one GPU, and charging that to the limits
 *     ledgers.c       the ledgers that the process shares with others, and the daemon's part
 *     vendor.c        the driver's functions that all of these call
 *
 * One lock guards all of this state. It comes after the dynamic loader's lock and before the
 * driver's locks. It is never held together with gate.lock, or across the program's own call.
 */
#pragma once

#include "base/list.h"
#include "client/gate/memory/vendor.h"
#include "proto/ledger.h"

enum ledger_role {
    LEDGER_USER,     /* a file that all of this user's processes find without the daemon */
    LEDGER_TENANT,   /* from the daemon */
    LEDGER_PREVIOUS, /* from the daemon before its restart; some processes may still have no other
                      */
    LEDGER_ROLES,
};

struct memory_limit {
    uint64_t group, bytes;
};

/* What this process holds on one GPU. An account is never freed. */
struct memory_account {
    struct list link;
    char uuid[UUID_BYTES];
    uint64_t gpu;                       /* the GPU's key in a ledger */
    const struct memory_vendor *vendor; /* NULL while only NVML has been asked about the GPU */
    int device;                         /* the vendor's ordinal */

    /* `bytes` includes the other three. The driver's figure leaves out the last two. */
    uint64_t bytes, implicit, managed, swapped;
    struct memory_limit limits[SCOPE_COUNT];
    struct ledger_slot *slots[LEDGER_ROLES];
    uint64_t limit_reported; /* the limit that the last refusal's message named */

    struct list allocations, pools;
    unsigned contexts;
    bool has_primary_context;
    void *primary_context; /* NULL on HIP */
    void *first_context;   /* on CUDA, the context in which the gate moves memory; or NULL */
    struct room_channel *room;

    /* The driver's figure can be compared with `bytes` only while no call is changing either. */
    unsigned calls;
    uint64_t changes;
    struct {
        bool sought;
        uint64_t key; /* this process in the driver's list; 0 if it is not known */
        int64_t read_ns;
    } meter;
};

extern struct list memory_accounts;

void memory_lock(void);
void memory_unlock(void);

/*
 * Call these without the lock. They open the account at first use, which waits for the daemon. They
 * return NULL for a device that does not exist, and when out of memory.
 */
struct memory_account *account_of_device(const struct memory_vendor *vendor, int device);
struct memory_account *account_of_uuid(const char *uuid);

/* Call everything below with the lock. */

bool account_is_limited(struct memory_account *account);

/* Whether the account's groups hold more than a limit allows. */
bool account_is_overdrawn(struct memory_account *account);

/* Checks every limit and charges the bytes, in one step. Returns false if they do not fit. */
bool account_charge(struct memory_account *account, uint64_t bytes);

/* Charges what the process already has, even past a limit. */
void account_overdraw(struct memory_account *account, uint64_t bytes);
void account_refund(struct memory_account *account, uint64_t bytes);

/* Swapped-out bytes stay charged, so that they can always come back. */
void account_set_swapped(struct memory_account *account, uint64_t bytes);

/* The smallest limit, and how much more all the limits allow. Either may be NO_MEMORY_LIMIT. */
struct memory_room {
    uint64_t limit, left;
};

struct memory_room account_room(struct memory_account *account);

/* Tells the user which limit has refused the bytes, unless the last message named that limit. */
void account_report_refusal(struct memory_account *account, uint64_t bytes);
