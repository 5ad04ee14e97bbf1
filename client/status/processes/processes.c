#include "client/status/processes/processes.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/attribute.h"
#include "base/namespace.h"
#include "client/status/processes/drivers.h"

#define KFD_TOPOLOGY "/sys/devices/virtual/kfd/kfd/topology/nodes"
#define MPS_SERVER "nvidia-cuda-mps" /* its name, cut to the 15 bytes of /proc/PID/comm */

const char *const process_role_names[] = {
    [ROLE_WORKER] = "worker",       [ROLE_CLIENT] = "client",   [ROLE_MPS_SERVER] = "mps-server",
    [ROLE_UNMANAGED] = "unmanaged", [ROLE_UNKNOWN] = "unknown", [ROLE_OTHERS] = "others",
};

struct process_source gpu_processes_source(void)
{
    const char *topology = secure_getenv("GPUARB_KFD_TOPOLOGY");

    return (struct process_source){ "/proc", topology ? topology : KFD_TOPOLOGY, geteuid() };
}

static bool has_own_context(const Gpuarb__QueueStatus *queue)
{
    return queue->asked->runner != GPUARB__RUNNER__RUNNER_WORKER;
}

static struct gpu_process *find(const struct gpu_processes *processes, uint32_t device,
                                uint32_t pid)
{
    for (size_t i = 0; pid && i < processes->count; i++)
        if (processes->list[i].device == device && processes->list[i].pid == pid)
            return &processes->list[i];
    return NULL;
}

/* How many processes gpuarbd says that it manages, and how many of them the drivers list. */
struct pid_matches {
    size_t managed, found;
};

static void mark_managed(struct gpu_process *process, enum process_role role, const char *tenant,
                         const char *name, struct pid_matches *matches)
{
    matches->managed++;
    if (!process)
        return;
    matches->found++;
    process->role = role;
    process->tenant = tenant;
    snprintf(process->name, sizeof(process->name), "%s", name);
}

static struct pid_matches mark_all_managed(struct gpu_processes *processes,
                                           const Gpuarb__Status *status)
{
    struct pid_matches matches = { 0 };

    for (size_t i = 0; i < status->n_workers; i++) {
        const Gpuarb__WorkerStatus *worker = status->workers[i];

        if (worker->pid)
            mark_managed(find(processes, worker->device, worker->pid), ROLE_WORKER, worker->tenant,
                         "gpuarbd", &matches);
    }
    for (size_t i = 0; i < status->n_queues; i++) {
        const Gpuarb__QueueStatus *queue = status->queues[i];

        if (has_own_context(queue))
            mark_managed(find(processes, queue->granted->device, queue->pid), ROLE_CLIENT,
                         queue->tenant, queue->client, &matches);
    }
    return matches;
}

/* Reads the process's name from /proc. Returns whether the process has the caller's uid. */
static bool read_name_and_owner(struct gpu_process *process, const struct process_source *source)
{
    char text[1024];
    const char *uid;

    attribute_read(process->name, sizeof(process->name), "%s/%u/comm", source->proc, process->pid);
    process->name[strcspn(process->name, "\n")] = '\0';
    attribute_read(text, sizeof(text), "%s/%u/status", source->proc, process->pid);
    uid = attribute_find(text, "Uid:");
    return uid && strtoul(uid, NULL, 10) == source->uid;
}

/*
 * In a container, a driver reports either the host's pids or the container's, depending on its
 * version. If the driver lists a process that gpuarbd manages, its pids must be those of the
 * daemon's namespace. /proc is consulted only if the pids are those of our own namespace.
 */
static void assign_roles(struct gpu_processes *processes, const Gpuarb__Status *status,
                         const struct process_source *source)
{
    struct pid_matches matches = mark_all_managed(processes, status);
    uint64_t ours = pid_namespace(source->proc);
    bool on_host = ours == HOST_PID_NAMESPACE, with_daemon = ours == status->pid_namespace;
    bool daemons_pids = matches.found || (on_host && with_daemon);
    bool our_pids = matches.found ? with_daemon : on_host;

    for (size_t i = 0; i < processes->count; i++) {
        struct gpu_process *process = &processes->list[i];
        bool own;

        if (process->tenant)
            continue;
        own = our_pids && read_name_and_owner(process, source);
        if (!own && !status->sees_all)
            *process = (struct gpu_process){ process->device, .role = ROLE_OTHERS,
                                             .memory_bytes = process->memory_bytes };
        else if (strcmp(process->name, MPS_SERVER) == 0)
            process->role = ROLE_MPS_SERVER;
        else
            process->role = daemons_pids || !matches.managed ? ROLE_UNMANAGED : ROLE_UNKNOWN;
    }
}

/* Subtracting 1 makes pid 0 wrap around, so that the ROLE_OTHERS entries sort last. */
static int by_device_and_pid(const void *a, const void *b)
{
    const struct gpu_process *first = a, *second = b;
    uint64_t x = (uint64_t)first->device << 32 | (first->pid - 1);
    uint64_t y = (uint64_t)second->device << 32 | (second->pid - 1);

    return COMPARE(x, y);
}

static uint64_t add_memory(uint64_t a, uint64_t b)
{
    return a == MEMORY_UNKNOWN || b == MEMORY_UNKNOWN ? MIN(a, b) : a + b;
}

static void sort_and_merge_others(struct gpu_processes *processes)
{
    struct gpu_process *list = processes->list;
    size_t kept = 0;

    qsort(list, processes->count, sizeof(*list), by_device_and_pid);
    for (size_t i = 0; i < processes->count; i++) {
        if (kept && by_device_and_pid(&list[kept - 1], &list[i]) == 0)
            list[kept - 1].memory_bytes =
                add_memory(list[kept - 1].memory_bytes, list[i].memory_bytes);
        else
            list[kept++] = list[i];
    }
    processes->count = kept;
}

int gpu_processes_list(struct gpu_processes *processes, const Gpuarb__Status *status,
                       const struct process_source *source, struct reason *why)
{
    for (size_t i = 0; i < status->n_devices; i++) {
        const Gpuarb__Device *device = status->devices[i];
        int r = 0;

        if (strcmp(device->backend, "cuda") == 0)
            r = gpu_processes_add_nvidia(processes, device, &processes->error);
        else if (strcmp(device->backend, "hip") == 0)
            r = gpu_processes_add_kfd(processes, device, source->kfd_topology, &processes->error);
        if (r == -ENOMEM)
            return fail_no_memory(why);
    }
    if (processes->count) {
        assign_roles(processes, status, source);
        sort_and_merge_others(processes);
    }
    return 0;
}

void gpu_processes_free(struct gpu_processes *processes)
{
    free(processes->list);
    *processes = (struct gpu_processes){ 0 };
}

uint64_t memory_of_queue(const Gpuarb__QueueStatus *queue, const struct gpu_processes *processes)
{
    const struct gpu_process *process;

    if (!has_own_context(queue))
        return queue->memory_bytes;
    process = find(processes, queue->granted->device, queue->pid);
    return process ? process->memory_bytes : MEMORY_UNKNOWN;
}

uint64_t memory_of_tenant(const char *tenant, uint32_t device, const Gpuarb__Status *status,
                          const struct gpu_processes *processes)
{
    uint64_t bytes = 0;

    for (size_t i = 0; i < status->n_workers; i++)
        if (status->workers[i]->device == device && strcmp(status->workers[i]->tenant, tenant) == 0)
            bytes += status->workers[i]->reserved_bytes;
    for (const struct gpu_process *process = processes->list;
         process && process < processes->list + processes->count; process++)
        if (process->role == ROLE_CLIENT && process->device == device &&
            strcmp(process->tenant, tenant) == 0)
            bytes = add_memory(bytes, process->memory_bytes);
    return bytes;
}
