/*
 * Who has the daemon's GPUs open, by the drivers' own account, and which of them gpuarbd manages.
 * It is gpuarbctl that asks the drivers, so the daemon loads none and a user learns nothing that
 * the driver would not tell them.
 */
#pragma once

#include <stdbool.h>

#include "base/reason.h"
#include "proto/gpuarb.pb-c.h"

#define MEMORY_UNKNOWN UINT64_MAX

enum process_role {
    ROLE_WORKER,
    ROLE_CLIENT, /* it has a queue that runs in its own context */
    ROLE_MPS_SERVER,
    ROLE_UNMANAGED,
    ROLE_UNKNOWN, /* its pid may be of another namespace than the daemon's */
    ROLE_OTHERS,  /* all that the asker does not oversee, as one entry with no pid */
};

extern const char *const process_role_names[];

struct gpu_process {
    uint32_t device;
    uint32_t pid;
    uint64_t memory_bytes;
    enum process_role role;
    const char *tenant; /* in the status; NULL unless it is a worker or a client */
    char name[64];      /* empty where unknown */
};

/* Starts zeroed. */
struct gpu_processes {
    struct gpu_process *list; /* by device, then pid */
    size_t count;
    struct reason error; /* why some may be missing; otherwise empty */
};

/* Where to look, and as whom. */
struct process_source {
    const char *proc;
    const char *kfd_topology;
    uint32_t uid;
};

struct process_source gpu_processes_source(void);

/* Fails only for want of memory. Free the list whatever comes back. */
int gpu_processes_list(struct gpu_processes *processes, const Gpuarb__Status *status,
                       const struct process_source *source, struct reason *why);
void gpu_processes_free(struct gpu_processes *processes);

/* A queue's device memory: its buffers, or else its whole process's. May be MEMORY_UNKNOWN. */
uint64_t memory_of_queue(const Gpuarb__QueueStatus *queue, const struct gpu_processes *processes);

/* What its workers' pools hold on the device, and its clients that have their own contexts. */
uint64_t memory_of_tenant(const char *tenant, uint32_t device, const Gpuarb__Status *status,
                          const struct gpu_processes *processes);
