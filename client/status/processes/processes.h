/*
 * Lists the processes that have the daemon's GPUs open, according to the drivers, and finds out
 * which of them gpuarbd manages. gpuarbctl asks the drivers itself, so the daemon loads no driver,
 * and a user learns nothing that the driver would not tell them.
 */
#pragma once

#include <stdbool.h>

#include "base/reason.h"
#include "proto/gpuarb.pb-c.h"

#define MEMORY_UNKNOWN UINT64_MAX

enum process_role {
    ROLE_WORKER,
    ROLE_CLIENT, /* has a queue that runs in the process's own context */
    ROLE_MPS_SERVER,
    ROLE_UNMANAGED,
    ROLE_UNKNOWN, /* may be managed, under a pid of another namespace */
    ROLE_OTHERS,  /* the sum of the processes that the caller may not see; pid 0 */
};

extern const char *const process_role_names[];

struct gpu_process {
    uint32_t device;
    uint32_t pid;
    uint64_t memory_bytes;
    enum process_role role;
    const char *tenant; /* points into the status; NULL except for a worker or a client */
    char name[64];      /* empty if unknown */
};

/* A zeroed struct is an empty list. */
struct gpu_processes {
    struct gpu_process *list; /* sorted by device, then by pid */
    size_t count;
    struct reason error; /* why the list may be incomplete; otherwise empty */
};

/* The paths of /proc and of KFD's topology, and the caller's uid. Tests supply their own. */
struct process_source {
    const char *proc;
    const char *kfd_topology;
    uint32_t uid;
};

struct process_source gpu_processes_source(void);

/* Fails only if memory runs out. Free the list even after a failure. */
int gpu_processes_list(struct gpu_processes *processes, const Gpuarb__Status *status,
                       const struct process_source *source, struct reason *why);
void gpu_processes_free(struct gpu_processes *processes);

/*
 * Returns the device memory of a hosted queue's buffers. For any other queue, returns the memory of
 * its whole process, or MEMORY_UNKNOWN.
 */
uint64_t memory_of_queue(const Gpuarb__QueueStatus *queue, const struct gpu_processes *processes);

/* Returns the memory on the device of the tenant's workers' pools and own-context clients. */
uint64_t memory_of_tenant(const char *tenant, uint32_t device, const Gpuarb__Status *status,
                          const struct gpu_processes *processes);
