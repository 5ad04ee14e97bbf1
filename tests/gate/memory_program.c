/*
 * A CUDA program that allocates memory, and knows nothing of the gate. Each line of its input is a
 * list of commands with sizes in MiB, such as "linear 40; free". The answer is "= RESULT" and some
 * sizes. Like the CUDA runtime, the program finds functions with cuGetProcAddress().
 */
#include <dlfcn.h>
#include <gpuarb.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/nvml_abi.h"
#include "client/gate/call.h"
#include "client/gate/cuda_hooks.h"
#include "tests/gate/double_internal.h"

#define DECLARE_HOOKED(symbol, name, since, per_thread, parameters, ...) CUresult symbol parameters;
#define DECLARE(name, suffix, parameters) CUresult name##suffix parameters;
CUDA_HOOKS(DECLARE_HOOKED)
CUDA_REQUIRED_FUNCTIONS(DECLARE)
CUresult cuGetProcAddress(const char *name, void **address, int version, uint64_t flags);
CUresult cuMemPoolSetAttribute(CUmemoryPool pool, unsigned attribute, void *value);

enum {
    THREADS = 4,
    WRONG_RESULT = 9999,
};

static uint64_t search_flags;

static void *look_up(const char *name)
{
    void *address = NULL;

    cuGetProcAddress(name, &address, CUDA_NEWEST_KNOWN, search_flags);
    double_require(address, name);
    return address;
}

#define FIND(name, suffix) (__extension__(__typeof__(&name##suffix)) look_up(#name))

/* What the last command made. */
static CUdeviceptr address;
static size_t mapped_bytes;
static CUmemGenericAllocationHandle handle;
static CUarray array;
static CUmipmappedArray mipmap;
static CUmodule module;
static CUmemoryPool pool;
static CUcontext context, second_context;
static CUgraphExec graph;
static atomic_size_t filled;
static struct nvml_memory_v2 seen;

static struct cuda_allocation on_device(int device)
{
    return (struct cuda_allocation){ CU_MEM_ALLOCATION_TYPE_PINNED,
                                     CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
                                     .location = { CU_MEM_LOCATION_TYPE_DEVICE, device } };
}

static CUresult create(size_t bytes, int device, bool on_host)
{
    struct cuda_allocation properties = on_device(device);

    properties.location.type += on_host;
    mapped_bytes = bytes;
    return FIND(cuMemCreate, )(&handle, bytes, &properties, 0);
}

static CUresult map(void)
{
    cuMemAddressReserve(&address, mapped_bytes, 0, 0, 0);
    return FIND(cuMemMap, )(address, mapped_bytes, 0, handle, 0);
}

/* Replaces the handle with an import of the same memory. The first handle stays. */
static CUresult import(void)
{
    int fd = -1;

    cuMemExportToShareableHandle(&fd, handle, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0);
    return cuMemImportFromShareableHandle(&handle, (void *)(intptr_t)fd, 0);
}

static CUresult from_new_pool(size_t bytes, bool on_host)
{
    struct cuda_pool_properties properties = { .location.type =
                                                   CU_MEM_LOCATION_TYPE_DEVICE + on_host };

    FIND(cuMemPoolCreate, )(&pool, &properties);
    return FIND(cuMemAllocFromPoolAsync, )(&address, bytes, pool, NULL);
}

static CUresult keep_in_pool(void)
{
    FIND(cuDeviceGetDefaultMemPool, )(&pool, 0);
    return cuMemPoolSetAttribute(pool, 4, &(uint64_t){ UINT64_MAX });
}

static CUresult launch_new_graph(CUresult node_added)
{
    graph = (CUgraphExec)((uintptr_t)graph + 1);
    double_instantiate(graph);
    return node_added ? node_added : FIND(cuGraphLaunch, )(graph, NULL);
}

static CUresult capture_allocation(size_t bytes)
{
    CUstream stream;
    CUresult result;

    cuStreamCreateWithPriority(&stream, 0, 0);
    cuStreamBeginCapture_v2(stream, 0);
    result = FIND(cuMemAllocAsync, )(&address, bytes, stream);
    return result | cuStreamEndCapture(stream, NULL);
}

static void *fill_up(void *bytes)
{
    cuCtxSetCurrent(context);
    for (CUdeviceptr unused; cuMemAlloc_v2(&unused, (size_t)bytes) == CUDA_SUCCESS;)
        filled += (size_t)bytes;
    return NULL;
}

/* Several threads allocate pieces of that size until they are refused. */
static CUresult race(size_t bytes)
{
    pthread_t threads[THREADS];

    for (size_t i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, fill_up, (void *)bytes);
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    return CUDA_SUCCESS;
}

/* Asks as NVML's Python binding does. */
static CUresult ask_nvml(bool second_version)
{
    void *library = dlopen("libnvidia-ml.so.1", RTLD_NOW);
    int (*get)(uintptr_t device, void *memory) = __extension__(__typeof__(get))
        dlsym(library, second_version ? "nvmlDeviceGetMemoryInfo_v2" : "nvmlDeviceGetMemoryInfo");
    struct nvml_memory plain = { 0 };
    int result = get(1, second_version ? (void *)&seen : &plain);

    if (!second_version)
        seen =
            (struct nvml_memory_v2){ .total = plain.total, .free = plain.free, .used = plain.used };
    return seen.total == seen.reserved + seen.free + seen.used ? (CUresult)result : WRONG_RESULT;
}

static CUresult use_gpu(int device)
{
    CUresult result = FIND(cuDevicePrimaryCtxRetain, )(&context, device);

    return result ? result : cuCtxSetCurrent(context);
}

/* Allocates a buffer in a worker, or with no size frees the buffer. Returns an errno value. */
static CUresult use_hosted_buffer(size_t bytes)
{
    static gpuarb_client *client;
    static gpuarb_queue queue;
    static gpuarb_buffer buffer;
    gpuarb_buffer made;
    int r;

    if (!client && gpuarb_connect(NULL, &client) == 0)
        gpuarb_queue_open(client, NULL, &queue, NULL);
    if (!bytes)
        return (CUresult)-gpuarb_buffer_free(client, buffer);
    r = gpuarb_device_alloc(client, queue, bytes, &made);
    if (r == 0)
        buffer = made;
    return (CUresult)-r;
}

/* The child takes over the input, and the parent keeps its memory. */
static CUresult fork_child(void)
{
    if (fork() > 0)
        _exit(wait(NULL) < 0);
    return CUDA_SUCCESS;
}

static CUresult run_command(const char *verb, size_t number)
{
    const size_t bytes = number == SIZE_MAX ? number : number * MIB;
    const struct cuda_array_2d flat = { 1024, bytes / 4096, .format = 0x20, .channels = 1 };
    const struct cuda_array_3d deep = { 512, 512, number, .format = 0x01, .channels = 4 };
    struct double_node node = { 10, bytes };
    size_t pitch;

#define ON(word, call)                                                                             \
    if (strcmp(verb, word) == 0)                                                                   \
    return call
    ON("gpu", use_gpu((int)number));
    ON("per-thread", (search_flags = CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM, 0));
    ON("linear", FIND(cuMemAlloc, _v2)(&address, bytes));
    ON("linked", cuMemAlloc_v2(&address, bytes));
    ON("managed", FIND(cuMemAllocManaged, )(&address, bytes, 1));
    ON("pitched", FIND(cuMemAllocPitch, _v2)(&address, &pitch, 8, bytes / 512, 4));
    ON("free", FIND(cuMemFree, _v2)(address));
    ON("free-inside", FIND(cuMemFree, _v2)(address + 512));
    ON("unseen", double_allocate_unseen(&address, bytes));
    ON("async", FIND(cuMemAllocAsync, )(&address, bytes, NULL));
    ON("pool", from_new_pool(bytes, false));
    ON("host-pool", from_new_pool(bytes, true));
    ON("free-async", FIND(cuMemFreeAsync, )(address, NULL));
    ON("keep", keep_in_pool());
    ON("trim", FIND(cuMemPoolTrimTo, )(pool, 0));
    ON("destroy-pool", FIND(cuMemPoolDestroy, )(pool));
    ON("sync", cuStreamSynchronize(NULL));
    ON("create", create(bytes, 0, false));
    ON("create-on-1", create(bytes, 1, false));
    ON("create-on-host", create(bytes, 0, true));
    ON("map", map());
    ON("unmap", FIND(cuMemUnmap, )(address, mapped_bytes));
    ON("release", FIND(cuMemRelease, )(handle));
    ON("retain", FIND(cuMemRetainAllocationHandle, )(&handle, (void *)(address + MIB)));
    ON("import", import());
    ON("array", FIND(cuArrayCreate, _v2)(&array, &flat));
    ON("array-3d", FIND(cuArray3DCreate, _v2)(&array, &deep));
    ON("free-array", FIND(cuArrayDestroy, )(array));
    ON("mipmap", FIND(cuMipmappedArrayCreate, )(&mipmap, &deep, 1));
    ON("free-mipmap", FIND(cuMipmappedArrayDestroy, )(mipmap));
    ON("node",
       launch_new_graph(FIND(cuGraphAddMemAllocNode, )(NULL, NULL, NULL, 0, (void *)&node)));
    ON("any-node",
       launch_new_graph(FIND(cuGraphAddNode, _v2)(NULL, NULL, NULL, NULL, 0, (void *)&node)));
    ON("captured", launch_new_graph(capture_allocation(bytes)));
    ON("relaunch", FIND(cuGraphLaunch, )(graph, NULL));
    ON("trim-graphs", FIND(cuDeviceGraphMemTrim, )(0));
    ON("module", FIND(cuModuleLoadData, )(&module, &bytes));
    ON("stacks", FIND(cuCtxSetLimit, )(0, bytes / 1024));
    ON("context", cuCtxCreate_v2(&second_context, 0, 0));
    ON("end-context", cuCtxDestroy_v2(second_context) | cuCtxSetCurrent(context));
    ON("reset", FIND(cuDevicePrimaryCtxReset, _v2)(0));
    ON("end-primary", FIND(cuDevicePrimaryCtxRelease, _v2)(0));
    ON("info", FIND(cuMemGetInfo, _v2)(&seen.free, &seen.total));
    ON("info-null", FIND(cuMemGetInfo, _v2)(NULL, NULL));
    ON("total", FIND(cuDeviceTotalMem, _v2)(&seen.total, (int)number));
    ON("nvml", ask_nvml(number == 2));
    ON("hosted", use_hosted_buffer(bytes));
    ON("free-hosted", use_hosted_buffer(0));
    ON("race", race(bytes));
    ON("fork", fork_child());
    ON("fail-free", (double_fail("cuMemFree", 1, CUDA_ERROR_INVALID_VALUE), 0));
    ON("fail-alloc", (double_fail("cuMemAlloc", 1, CUDA_ERROR_NOT_SUPPORTED), 0));
    ON("close-files", (CUresult)close_range(900, ~0U, 0));
    return WRONG_RESULT;
}

int main(void)
{
    const pid_t parent = getpid();
    char line[256];

    setvbuf(stdout, NULL, _IOLBF, 0);
    cuInit(0);
    while (fgets(line, sizeof(line), stdin)) {
        CUresult result = CUDA_SUCCESS;

        for (char *rest = line, *command; !result && (command = strsep(&rest, ";"));) {
            char verb[16] = "", number[24] = "";

            sscanf(command, "%15s %23s", verb, number);
            result = run_command(verb, strtoull(number, NULL, 10));
        }
        printf("= %u held %ju total %ju free %ju filled %ju launches %ld\n", result,
               double_usage(0).own / MIB, seen.total / MIB, seen.free / MIB, filled / MIB,
               double_counts().launches);
    }
    if (getpid() != parent)
        _exit(0); /* a leak checker would look for the parent's threads */
    return 0;
}
