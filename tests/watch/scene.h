/*
 * A machine that is not there: a daemon's status, the double of NVML, and a folder for /proc and
 * for KFD's files. It starts with one NVIDIA GPU, and one tenant that has a worker with the queue
 * "hosted" and a client under the gate with the queue "gated".
 */
#pragma once

#include "client/ctl/snapshot.h"
#include "tests/watch/nvml.h"

enum {
    WORKER_PID = 100,
    CLIENT_PID = 200,
    OWN_UID = 1000,
};

struct scene {
    Gpuarb__Status status;
    Gpuarb__Device device;
    Gpuarb__WorkerStatus worker;
    Gpuarb__TenantStatus tenant;
    Gpuarb__Totals tenant_totals;
    struct scene_queue {
        Gpuarb__QueueStatus status;
        Gpuarb__Contract asked;
        Gpuarb__Granted granted;
        Gpuarb__Totals totals;
    } hosted, gated;
    Gpuarb__GateStatus gate;

    struct nvml_double *nvml;
    struct snapshot snapshot;
};

extern struct scene scene;

int scene_setup(void **state);
int scene_teardown(void **state);
#define SCENE_TEST(name) cmocka_unit_test_setup_teardown(name, scene_setup, scene_teardown)

/* Writes a file under "proc/" or "kfd/", and the folders above it. */
PRINTF_LIKE(2, 3) void scene_file(const char *text, const char *path_format, ...);
void scene_process(uint32_t pid, uint32_t uid, const char *name);
void scene_pid_namespace(uint64_t inode);
void scene_nvml_lists(int which, uint32_t pid, uint64_t bytes);

/* Lists the processes, into scene.snapshot. */
const struct gpu_processes *scene_look(void);
