/*
 * A mock machine: a daemon's status, the test double of NVML, and a folder that stands in for /proc
 * and KFD's files. The fixture starts with one NVIDIA GPU and one tenant. The tenant has a worker
 * with the queue "hosted", and a client under the gate with the queue "gated".
 */
#pragma once

#include "client/status/snapshot.h"
#include "tests/watch/nvml.h"

enum {
    WORKER_PID = 100,
    CLIENT_PID = 200,
    OWN_UID = 1000,
};

struct fixture {
    Gpuarb__Status status;
    Gpuarb__Device device;
    Gpuarb__WorkerStatus worker;
    Gpuarb__TenantStatus tenant;
    Gpuarb__Totals tenant_totals;
    struct fixture_queue {
        Gpuarb__QueueStatus status;
        Gpuarb__Contract asked;
        Gpuarb__Granted granted;
        Gpuarb__Totals totals;
    } hosted, gated;
    Gpuarb__GateStatus gate;

    struct nvml_double *nvml;
    struct snapshot snapshot;
};

extern struct fixture fixture;

int fixture_setup(void **state);
int fixture_teardown(void **state);
#define FIXTURE_TEST(name) cmocka_unit_test_setup_teardown(name, fixture_setup, fixture_teardown)

/* Writes a file under "proc/" or "kfd/", and creates the folders above it. */
PRINTF_LIKE(2, 3) void fixture_file(const char *text, const char *path_format, ...);
void fixture_process(uint32_t pid, uint32_t uid, const char *name);
void fixture_pid_namespace(uint64_t inode);
void fixture_nvml_lists(int which, uint32_t pid, uint64_t bytes);

/* Lists the GPU's processes, and stores the list in fixture.snapshot. */
const struct gpu_processes *fixture_list_processes(void);
