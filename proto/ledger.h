/*
 * A ledger is shared memory in which processes add up their GPU memory. A process has one slot for
 * each GPU, and holds a record lock on that slot, so the slot of a dead process counts for nothing.
 * Nobody ever waits for a lock, and so a stopped process delays nobody.
 *
 * gpuarbd gives each tenant a ledger, and writes the limits into its slots. The processes keep
 * using the ledger if the daemon goes away. A program that runs through an upgrade shares its
 * ledgers with newer programs, so the layout never changes.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/reason.h"

#define NO_MEMORY_LIMIT ((uint64_t)INT64_MAX)

/* The kinds of group that can share a limit. A process is in at most one group of each kind. */
enum limit_scope {
    SCOPE_RUN,
    SCOPE_TENANT,
    SCOPE_CLASS,
    SCOPE_COUNT,
};

enum {
    LEDGER_SLOTS = 1023,
    LEDGER_SCOPES_MAX = 6,
};

struct ledger_slot {
    _Atomic uint64_t gpu;     /* ledger_key() of the GPU's UUID; 0 in a free slot */
    _Atomic uint64_t bytes;   /* what the process holds, including what is swapped out */
    _Atomic uint64_t claim;   /* what the process is about to hold, if the limits allow */
    _Atomic uint64_t swapped; /* the part of `bytes` that is in the host's memory */
    struct {
        _Atomic uint64_t group; /* the same in all slots that share this limit; 0 for none */
        _Atomic uint64_t bytes;
    } limits[LEDGER_SCOPES_MAX];
};

struct ledger_page {
    _Atomic uint64_t slots_used; /* no later slot has ever been taken */
    _Atomic uint64_t hosted;     /* what the tenant's workers hold; the daemon writes it */
    uint64_t unused[14];
    struct ledger_slot slots[LEDGER_SLOTS];
};

/* One process's view of a ledger. Closing any descriptor of the file frees the process's slots. */
struct ledger {
    int fd;
    struct ledger_page *page; /* NULL while the ledger is closed */
    bool is_own[LEDGER_SLOTS];
};

struct ledger_sum {
    uint64_t bytes, claims;
};

/* Returns the key, never 0, that stands for a GPU or a group in a ledger. */
uint64_t ledger_key(uint64_t seed, const char *name);

/* A process that is in no run, but has a limit, is alone in its group of SCOPE_RUN. */
static inline uint64_t ledger_key_of_process(uint64_t pid)
{
    return ledger_key(pid, "process");
}

/* Maps a file that has the size of a ledger_page. The ledger owns fd, even after a failure. */
int ledger_open(struct ledger *ledger, int fd, struct reason *why);
void ledger_close(struct ledger *ledger);

/* Returns an empty slot that is this process's until it closes the ledger, or NULL if none is. */
struct ledger_slot *ledger_take_slot(struct ledger *ledger, uint64_t gpu);
void ledger_give_up_slot(struct ledger *ledger, struct ledger_slot *slot);

/* Empties the slots of dead processes. This makes a system call for each slot that is in use. */
void ledger_reap(const struct ledger *ledger);

/* Does the same for only the slots that ledger_sum() would add up. */
void ledger_reap_members(const struct ledger *ledger, enum limit_scope scope, uint64_t group,
                         uint64_t gpu);

/* Returns the first slot in use that belongs to the group, or NULL. */
const struct ledger_slot *ledger_find_member(const struct ledger *ledger, enum limit_scope scope,
                                             uint64_t group);

/*
 * Adds up the slots of a group on one GPU. 0 stands for any group, or any GPU.
 *
 * To take memory, a process sets its claim, and then calls this. Of two processes that do so at
 * once, at least one sees the other's claim, so both cannot take the last bytes under a limit.
 */
struct ledger_sum ledger_sum(const struct ledger *ledger, enum limit_scope scope, uint64_t group,
                             uint64_t gpu);

/* A tenant's limit is for all GPUs together. Every other limit applies on each GPU. */
static inline uint64_t gpu_in_scope(enum limit_scope scope, uint64_t gpu)
{
    return scope == SCOPE_TENANT ? 0 : gpu;
}
