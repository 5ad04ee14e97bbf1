/*
 * A CUDA program that keeps data on the GPU and checks it, and knows nothing of the gate. Each line
 * of its input is a list of commands with sizes in MiB, such as "linear 8; check". The answer is
 * "= RESULT" and some counts. The double crashes the program if it touches memory that is away.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <gpuarb.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "tests/gate/swap_buffers.h"

CUresult cuGetProcAddress(const char *name, void **address, int version, uint64_t flags);

static CUcontext contexts[DOUBLE_GPUS], second_context;
static CUstream captured_stream;
static struct buffer buffers[16], *next_buffer = buffers;
#define LAST (next_buffer - 1)

static CUresult use_gpu(CUdevice device)
{
    if (!contexts[device])
        TRY(cuDevicePrimaryCtxRetain(&contexts[device], device));
    return cuCtxSetCurrent(contexts[device]);
}

static CUresult add_buffer(size_t bytes, bool expandable)
{
    TRY(buffer_create(next_buffer, bytes, expandable));
    next_buffer++;
    return CUDA_SUCCESS;
}

static CUresult visit_buffers(CUresult (*visit)(const struct buffer *buffer))
{
    for (const struct buffer *buffer = buffers; buffer < next_buffer; buffer++)
        TRY(visit(buffer));
    return CUDA_SUCCESS;
}

static CUresult launch(uintptr_t length_us, CUstream stream)
{
    return cuLaunchKernel((CUfunction)length_us, 1, 1, 1, 1, 1, 1, 0, stream, NULL, NULL);
}

static CUresult read_one_word(void)
{
    uint64_t word;

    TRY(cuMemcpyDtoH_v2(&word, LAST->address, sizeof(word)));
    return word == LAST->seed ? CUDA_SUCCESS : WRONG_RESULT;
}

static CUresult check_range(void)
{
    CUdeviceptr start;
    size_t bytes;

    TRY(cuMemGetAddressRange_v2(&start, &bytes, LAST->address + LAST->bytes - 1));
    return start == LAST->address && bytes == LAST->bytes ? CUDA_SUCCESS : WRONG_RESULT;
}

static CUresult check_handle(void)
{
    CUmemGenericAllocationHandle handle;
    struct cuda_allocation properties;

    TRY(cuMemRetainAllocationHandle(&handle, (void *)LAST->address));
    TRY(cuMemGetAllocationPropertiesFromHandle(&properties, handle));
    return handle == LAST->segments[0] ? cuMemRelease(handle) : WRONG_RESULT;
}

static CUresult export_segment(void)
{
    int fd;

    TRY(cuMemExportToShareableHandle(&fd, LAST->segments[0],
                                     CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0));
    return (CUresult)close(fd);
}

static CUresult begin_capture(void)
{
    TRY(cuStreamCreateWithPriority(&captured_stream, 0, 0));
    TRY(cuStreamBeginCapture_v2(captured_stream, 0));
    return launch(10, captured_stream);
}

/* A reset frees the linear buffers, which must be the last. */
static CUresult reset(void)
{
    while (next_buffer > buffers && !LAST->alias)
        next_buffer--;
    return cuDevicePrimaryCtxReset_v2(0);
}

/* The lease stays open until the program exits. */
static CUresult begin_lease(void)
{
    static gpuarb_client *client;
    struct gpuarb_contract contract =
        GPUARB_INIT(gpuarb_contract, .name = "lease", .flags = GPUARB_LEASED);
    gpuarb_queue queue;
    gpuarb_job job;

    if (gpuarb_connect(NULL, &client) < 0 || gpuarb_queue_open(client, &contract, &queue, NULL) < 0)
        return WRONG_RESULT;
    return (CUresult)-gpuarb_lease_begin(client, queue, NULL, GPUARB_FOREVER, &job);
}

/* Libraries and newer entry points */

static void *library;
static __typeof__(&cuLaunchKernel) newer_launch;

static CUresult use_library(void)
{
    return (CUresult)(__extension__(int (*)(void)) dlsym(library, "use_library"))();
}

/* Threads that work until they are told to stop */

static pthread_t threads[8];
static size_t thread_count;
static atomic_bool stopping;
static atomic_long rounds;
static bool threads_allocate;

static CUresult work_once(struct buffer *own, bool expandable)
{
    TRY(launch(200, NULL));
    TRY(buffer_check(own));
    if (!threads_allocate)
        return buffer_write(own);
    TRY(buffer_destroy(own));
    return buffer_create(own, SEGMENT_BYTES, expandable);
}

static void *work(void *own)
{
    CUresult result = use_gpu(0);

    for (; !result && !stopping; sleep_until(clock_now() + MSEC))
        result = work_once(own, rounds++ % 2);
    if (result) {
        fprintf(stderr, "a thread got the result %u\n", result);
        abort();
    }
    return NULL;
}

/* Each buffer gets a thread. */
static CUresult start_threads(bool allocate)
{
    stopping = false;
    threads_allocate = allocate;
    for (; buffers + thread_count < next_buffer; thread_count++)
        TRY((CUresult)pthread_create(&threads[thread_count], NULL, work, &buffers[thread_count]));
    return CUDA_SUCCESS;
}

static CUresult stop_threads(void)
{
    stopping = true;
    while (thread_count)
        pthread_join(threads[--thread_count], NULL);
    return CUDA_SUCCESS;
}

static CUresult await_rounds(long count)
{
    for (const long goal = rounds + count; rounds < goal;)
        sleep_until(clock_now() + MSEC);
    return CUDA_SUCCESS;
}

/* The child keeps the parent's descriptors open until the parent's input ends. */
static CUresult fork_child(bool lingers)
{
    pid_t child = fork();
    int status = 0;

    if (child == 0) {
        close(STDOUT_FILENO);
        close(STDERR_FILENO);
        while (lingers && !poll(&(struct pollfd){ .fd = STDIN_FILENO }, 1, -1))
            continue;
        _exit(0);
    }
    if (!lingers)
        waitpid(child, &status, 0);
    return child < 0 || status ? WRONG_RESULT : CUDA_SUCCESS;
}

/* The child takes over the input, and has none of the parent's buffers. */
static CUresult hand_over_to_child(void)
{
    pid_t child = fork();

    if (child > 0)
        _exit(waitpid(child, NULL, 0) < 0);
    next_buffer = buffers;
    return child < 0 ? WRONG_RESULT : CUDA_SUCCESS;
}

static CUresult run_command(const char *verb, const char *word, long nth)
{
    const size_t number = strtoull(word, NULL, 10);
    CUdeviceptr unseen;
    char ipc_handle[64];

#define ON(name, call)                                                                             \
    if (strcmp(verb, name) == 0)                                                                   \
    return call
    ON("gpu", use_gpu((CUdevice)number));
    ON("linear", add_buffer(number * MIB, false));
    ON("expandable", add_buffer(number * MIB, true));
    ON("unseen", double_allocate_unseen(&unseen, number * MIB));
    ON("free", buffer_destroy(--next_buffer));
    ON("write", buffer_write(LAST));
    ON("check", visit_buffers(buffer_check));
    ON("peek", visit_buffers(buffer_check_in_place));
    ON("word", read_one_word());
    ON("fill", cuMemsetD8_v2(LAST->address, 0, 1)); /* the first byte is 0 already */
    ON("range", check_range());
    ON("handle", check_handle());
    ON("launch", launch(10, NULL));
    ON("graph", cuGraphLaunch((CUgraphExec)10, NULL));
    ON("block", launch(UNTIL_UNBLOCKED, NULL));
    ON("unblock", (double_unblock(), 0));
    ON("sync", cuStreamSynchronize(NULL));
    ON("capture", begin_capture());
    ON("end-capture", cuStreamEndCapture(captured_stream, NULL));
    ON("reset", reset());
    ON("lease", begin_lease());
    ON("context", cuCtxCreate_v2(&second_context, 0, 0));
    ON("end-context", cuCtxDestroy_v2(second_context) | use_gpu(0));
    ON("export", export_segment());
    ON("ipc", cuIpcGetMemHandle((void *)ipc_handle, LAST->address));
    ON("peer", use_gpu(1) | cuCtxEnablePeerAccess(contexts[0], 0) | use_gpu(0));
    ON("load", (library = dlopen(word, RTLD_NOW)) ? CUDA_SUCCESS : WRONG_RESULT);
    ON("open", open(word, O_RDONLY | O_CLOEXEC) >= 0 ? CUDA_SUCCESS : WRONG_RESULT);
    ON("use", use_library());
    ON("look-up", cuGetProcAddress("cuLaunchKernel", (void **)&newer_launch, DOUBLE_FUTURE, 0));
    ON("newer", newer_launch((CUfunction)10, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL));
    ON("threads", start_threads(false));
    ON("churn", start_threads(true));
    ON("rounds", await_rounds((long)number));
    ON("stop", stop_threads());
    ON("fork", fork_child(number));
    ON("child", hand_over_to_child());
    ON("fail", (double_fail(word, nth, CUDA_ERROR_NOT_SUPPORTED), 0));
    ON("fail-gpu", (double_fail_contexts((CUdevice)number), 0));
    ON("stall", (double_fail(word, nth, DOUBLE_STOP), 0));
    ON("slow", (double_fail(word, nth, DOUBLE_SLOW), 0));
    ON("nothing", CUDA_SUCCESS);
    return WRONG_RESULT;
}

int main(void)
{
    const pid_t parent = getpid();
    char line[512];

    setvbuf(stdout, NULL, _IOLBF, 0);
    cuInit(0);
    while (fgets(line, sizeof(line), stdin)) {
        CUresult result = CUDA_SUCCESS;

        for (char *rest = line, *command; !result && (command = strsep(&rest, ";"));) {
            char verb[16] = "", word[256] = "", nth[16] = "1";

            sscanf(command, "%15s %255s %15s", verb, word, nth);
            result = run_command(verb, word, strtol(nth, NULL, 10));
        }
        printf("= %u held %ju other %ju\n", result, double_usage(0).own / MIB,
               double_usage(1).own / MIB);
    }
    if (getpid() != parent)
        _exit(0); /* a leak checker would look for the parent's threads */
    return 0;
}
