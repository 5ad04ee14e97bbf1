/*
 * The GPU memory of gated programs. The programs do their own accounting in their tenant's ledger,
 * so that the limits hold while the daemon is away. The daemon writes the limits into the ledger,
 * and reads the figures when it needs them. It cannot verify those figures.
 */
#pragma once

#include "daemon/state/device.h"
#include "daemon/state/run.h"

/* One process on one device. */
struct gated_memory {
    struct list in_tenant;
    uint64_t id;
    struct tenant *tenant;
    struct tenant_run *run; /* or NULL; the owner holds references to this and to the tenant */
    struct device *device;
    const void *owner;             /* the connection that reported the slot */
    const char *name, *class_name; /* the owner's */
    int64_t own_limit; /* from the environment of a process that is in no run; 0: none */
    pid_t pid;         /* 0 if the daemon cannot see the process */
    bool swappable;    /* the process runs with --swappable */
    struct ledger_slot *slot;
};

static inline const char *gated_memory_name(const struct gated_memory *memory)
{
    return memory->run ? memory->run->name : memory->name;
}

/* What the process has on the device now. */
uint64_t gated_memory_resident(const struct gated_memory *memory);

/* Creates the tenant's ledger unless it exists. */
int gated_memory_open_ledger(struct tenant *tenant, struct reason *why);

/* Adds a copy of the record to its tenant, and writes the limits into its slot. */
int gated_memory_add(const struct gated_memory *record, struct reason *why);
void gated_memory_forget(struct tenant *tenant, const void *owner);

/* Returns the record of the tenant's process on that device, or NULL. */
struct gated_memory *gated_memory_find(const struct tenant *tenant, const struct device *device,
                                       pid_t pid);

/* Call this when a limit of the tenant, or of one of its runs or classes, may have changed. */
void gated_memory_write_limits(const struct tenant *tenant);

/* What the tenant's gated programs hold or are claiming, on all devices. */
uint64_t gated_memory_total(const struct tenant *tenant);

/*
 * Whether a group in the tenant's open ledger, or the whole tenant, is within a limit. Looking for
 * dead processes takes a system call for each slot, so these do that only before they say no.
 */
bool gated_memory_group_fits(const struct tenant *tenant, enum limit_scope scope, uint64_t group,
                             uint64_t gpu, uint64_t limit);
bool gated_memory_total_fits(const struct tenant *tenant, uint64_t limit);

/* The ledger's key for the tenant's processes in that class. */
uint64_t gated_memory_group_of_class(const struct tenant *tenant, const char *class_name);

/* The smallest limit that binds the process, and how much more all its limits allow. */
struct gated_room {
    uint64_t limit, left; /* NO_MEMORY_LIMIT if there is no limit */
};

struct gated_room gated_memory_room(const struct gated_memory *memory);
