#include "tests/watch/fixture.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/namespace.h"
#include "tests/folder.h"
#include "tests/test.h"

struct fixture fixture;
static char folder[32];

/* Loads the double by its path, so that a later dlopen() of NVML's name finds the double. */
static struct nvml_double *load_double(void)
{
    char self[PATH_MAX] = "", path[PATH_MAX + 32];
    void *library;

    assert_true(readlink("/proc/self/exe", self, sizeof(self) - 1) > 0);
    snprintf(path, sizeof(path), "%.*s/doubles/libnvidia-ml.so.1", (int)(strrchr(self, '/') - self),
             self);
    library = dlopen(path, RTLD_NOW);
    if (!library)
        fail_msg("%s", dlerror());
    return dlsym(library, "nvml_double");
}

static void init_queue(struct fixture_queue *queue, uint64_t id, char *name, Gpuarb__Runner runner)
{
    gpuarb__queue_status__init(&queue->status);
    gpuarb__contract__init(&queue->asked);
    gpuarb__granted__init(&queue->granted);
    gpuarb__totals__init(&queue->totals);
    queue->asked.name = name;
    queue->asked.runner = runner;
    queue->granted.queue = id;
    queue->status.asked = &queue->asked;
    queue->status.granted = &queue->granted;
    queue->status.totals = &queue->totals;
    queue->status.tenant = "lab";
    queue->status.client = "python";
    queue->status.pid = CLIENT_PID;
}

static void init_status(Gpuarb__Status *status)
{
    static Gpuarb__Device *devices[] = { &fixture.device };
    static Gpuarb__WorkerStatus *workers[] = { &fixture.worker };
    static Gpuarb__TenantStatus *tenants[] = { &fixture.tenant };
    static Gpuarb__QueueStatus *queues[] = { &fixture.hosted.status, &fixture.gated.status };
    static int64_t bounds[] = { MSEC, SEC };

    gpuarb__status__init(status);
    status->devices = devices;
    status->workers = workers;
    status->tenants = tenants;
    status->n_devices = status->n_workers = status->n_tenants = 1;
    status->queues = queues;
    status->n_queues = ARRAY_SIZE(queues);
    status->wait_bounds_ns = bounds;
    status->n_wait_bounds_ns = ARRAY_SIZE(bounds);
    status->policy = "arbiter";
    status->sees_all = true;
    status->pid_namespace = HOST_PID_NAMESPACE;
}

int fixture_setup(void **state)
{
    static Gpuarb__Totals *totals[] = { &fixture.tenant_totals };

    (void)state;
    fixture = (struct fixture){
        .device = GPUARB__DEVICE__INIT,
        .worker = GPUARB__WORKER_STATUS__INIT,
        .tenant = GPUARB__TENANT_STATUS__INIT,
        .tenant_totals = GPUARB__TOTALS__INIT,
        .gate = GPUARB__GATE_STATUS__INIT,
        .nvml = load_double(),
        .snapshot.status = &fixture.status,
    };
    init_status(&fixture.status);
    fixture.device.backend = "cuda";
    fixture.device.uuid = "GPU-1234";
    *fixture.nvml = (struct nvml_double){ .uuid = fixture.device.uuid };
    fixture.tenant.name = fixture.worker.tenant = "lab";
    fixture.tenant.totals = totals;
    fixture.tenant.n_totals = 1;
    fixture.worker.pid = WORKER_PID;
    init_queue(&fixture.hosted, 1, "hosted", GPUARB__RUNNER__RUNNER_WORKER);
    init_queue(&fixture.gated, 2, "gated", GPUARB__RUNNER__RUNNER_GATE);
    fixture.hosted.status.worker = fixture.worker.id = 7;
    fixture.gated.status.gate = &fixture.gate;

    snprintf(folder, sizeof(folder), "/tmp/gpuarb-test-XXXXXX");
    assert_non_null(mkdtemp(folder));
    fixture_pid_namespace(HOST_PID_NAMESPACE);
    return 0;
}

int fixture_teardown(void **state)
{
    (void)state;
    gpu_processes_free(&fixture.snapshot.processes);
    return remove_tree(folder);
}

void fixture_file(const char *text, const char *path_format, ...)
{
    char path[256];
    int length = snprintf(path, sizeof(path), "%s/", folder);
    va_list args;
    FILE *file;

    va_start(args, path_format);
    vsnprintf(path + length, sizeof(path) - (size_t)length, path_format, args);
    va_end(args);
    for (char *slash = path + length; (slash = strchr(slash, '/')); *slash++ = '/') {
        *slash = '\0';
        mkdir(path, 0700);
    }
    file = fopen(path, "we");
    if (!file)
        fail_msg("cannot write %s", path);
    fputs(text, file);
    assert_int_equal(fclose(file), 0);
}

void fixture_process(uint32_t pid, uint32_t uid, const char *name)
{
    char text[128];

    snprintf(text, sizeof(text), "%s\n", name);
    fixture_file(text, "proc/%u/comm", pid);
    snprintf(text, sizeof(text), "Name:\tx\nPid:\t%u\nUid:\t%u\t%u\t0\t0\n", pid, uid, uid);
    fixture_file(text, "proc/%u/status", pid);
}

void fixture_pid_namespace(uint64_t inode)
{
    char path[64], target[32];

    fixture_file("", "proc/self/ns/time");
    snprintf(path, sizeof(path), "%s/proc/self/ns/pid", folder);
    snprintf(target, sizeof(target), "pid:[%" PRIu64 "]", inode);
    unlink(path);
    assert_int_equal(symlink(target, path), 0);
}

void fixture_nvml_lists(int which, uint32_t pid, uint64_t bytes)
{
    fixture.nvml->lists[which].processes[fixture.nvml->lists[which].count++] =
        (struct nvml_process){ .pid = pid, .used_bytes = bytes };
}

const struct gpu_processes *fixture_list_processes(void)
{
    char proc[64], topology[64];
    const struct process_source source = { proc, topology, OWN_UID };
    struct reason why;

    snprintf(proc, sizeof(proc), "%s/proc", folder);
    snprintf(topology, sizeof(topology), "%s/kfd/topology/nodes", folder);
    gpu_processes_free(&fixture.snapshot.processes);
    assert_int_equal(
        gpu_processes_list(&fixture.snapshot.processes, &fixture.status, &source, &why), 0);
    return &fixture.snapshot.processes;
}
