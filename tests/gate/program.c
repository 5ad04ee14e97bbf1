/*
 * A CUDA program that knows nothing of the gate. Each line of its input is a list of commands, such
 * as "via dlsym; plain 100 x5; sync", and is answered by "= RESULT" and the double's counts.
 */
#include <dlfcn.h>
#include <gpuarb.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "client/gate/call.h"
#include "client/gate/cancellation.h"
#include "client/gate/cuda_hooks.h"
#include "tests/gate/double.h"

#define DECLARE_HOOKED(symbol, name, since, per_thread, parameters, ...) CUresult symbol parameters;
CUDA_HOOKS(DECLARE_HOOKED)
CUresult cuGetProcAddress(const char *name, void **address, int version, uint64_t flags);
CUresult cuGetProcAddress_v2(const char *name, void **address, int version, uint64_t flags,
                             unsigned *status);
CUresult cuInit(unsigned flags);
CUresult cuCtxCreate_v2(CUcontext *context, unsigned flags, CUdevice device);
CUresult cuCtxPopCurrent_v2(CUcontext *context);
CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device);
CUresult cuCtxSetCurrent(CUcontext context);
CUresult cuCtxGetCurrent(CUcontext *context);
CUresult cuStreamCreateWithPriority(CUstream *stream, unsigned flags, int priority);

enum {
    THREADS = 4,
    WRONG_RESULT = 9999,
};

static _Thread_local struct thread_settings {
    char route[64];
    int version;
    bool per_thread;
    CUstream stream;
    CUcontext context;
} my = { .route = "link", .version = CUDA_NEWEST_KNOWN };

static void *look_up(const char *name, const char *symbol, void (*linked)(void))
{
    uint64_t flags = my.per_thread ? CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM : 0;
    void *library = dlopen("libcuda.so.1", RTLD_NOW), *address = NULL, *finder;

    if (strcmp(my.route, "link") == 0)
        return __extension__(void *) linked;
    if (my.route[0] == '/')
        return dlsym(dlopen(my.route, RTLD_NOW), symbol);
    if (strcmp(my.route, "dlsym") == 0)
        return dlsym(library, symbol);

    /* As the runtime API does, it first asks cuGetProcAddress for itself. */
    if (strcmp(my.route, "proc") == 0) {
        cuGetProcAddress("cuGetProcAddress", &finder, 11030, 0);
        (__extension__(__typeof__(&cuGetProcAddress)) finder)(name, &address, my.version, flags);
    } else {
        finder = dlsym(library, "cuGetProcAddress_v2");
        (__extension__(__typeof__(&cuGetProcAddress_v2)) finder)("cuGetProcAddress", &finder,
                                                                 my.version, 0, NULL);
        (__extension__(__typeof__(&cuGetProcAddress_v2)) finder)(name, &address, my.version, flags,
                                                                 NULL);
    }
    return address;
}

#define FIND(name, suffix)                                                                         \
    (__extension__(__typeof__(&name##suffix))(                                                     \
        my.per_thread ? look_up(#name, #name #suffix "_ptsz", (void (*)(void))name##suffix##_ptsz) \
                      : look_up(#name, #name #suffix, (void (*)(void))name##suffix)))

static CUresult copy(size_t bytes)
{
    unsigned char *from = malloc(bytes), *to = calloc(1, bytes);
    CUresult result;

    for (size_t i = 0; i < bytes; i += 251)
        memset(from + i, (int)(i % 255) + 1, MIN(251, bytes - i));
    if (my.version >= 13020)
        result = FIND(cuMemcpyWithAttributesAsync, )((CUdeviceptr)to, (CUdeviceptr)from, bytes,
                                                     NULL, my.stream);
    else
        result = FIND(cuMemcpyHtoDAsync, _v2)((CUdeviceptr)to, from, bytes, my.stream);
    if (memcmp(from, to, bytes) != 0)
        result = WRONG_RESULT;
    free(from);
    free(to);
    return result;
}

static CUresult lease(const char *priority)
{
    static gpuarb_client *client;
    static gpuarb_queue queue;
    static gpuarb_job job;
    struct gpuarb_contract contract =
        GPUARB_INIT(gpuarb_contract, .name = "lease", .flags = GPUARB_LEASED,
                    .priority = (int32_t)strtol(priority, NULL, 10));
    struct gpuarb_receipt receipt = { .size = sizeof(receipt) };
    int r = 0;

    if (strcmp(priority, "end") == 0) {
        r = gpuarb_lease_end(client, job);
        return (CUresult)(r < 0 ? -r : -gpuarb_wait(client, job, GPUARB_FOREVER, &receipt));
    }
    if (!client) {
        r = gpuarb_connect(NULL, &client);
        r = r < 0 ? r : gpuarb_queue_open(client, &contract, &queue, NULL);
    }
    return (CUresult)(r < 0 ? -r : -gpuarb_lease_begin(client, queue, NULL, GPUARB_FOREVER, &job));
}

static CUresult use_gpu(const char *ordinal)
{
    my.context = NULL;
    if (strcmp(ordinal, "none") != 0)
        cuDevicePrimaryCtxRetain(&my.context, (int)strtol(ordinal, NULL, 10));
    return cuCtxSetCurrent(my.context);
}

/* Makes a second context on GPU 0, which it does not use, or with "end" destroys it. */
static CUresult second_context(const char *word)
{
    static CUcontext context;

    if (strcmp(word, "end") == 0)
        return cuCtxDestroy_v2(context);
    cuCtxCreate_v2(&context, 0, 0);
    return cuCtxPopCurrent_v2(&context);
}

static CUresult poll_stream(void)
{
    CUresult result;

    while ((result = FIND(cuStreamQuery, )(my.stream)) == CUDA_ERROR_NOT_READY)
        sleep_until(clock_now() + 20 * USEC);
    return result;
}

static CUresult work(const char *verb, uintptr_t amount)
{
    struct cuda_launch_config config = { { 1, 1, 1 }, { 1, 1, 1 }, .stream = my.stream };
    void *kernel = (void *)amount;

    if (strcmp(verb, "plain") == 0)
        return FIND(cuLaunchKernel, )(kernel, 1, 1, 1, 1, 1, 1, 0, my.stream, NULL, NULL);
    if (strcmp(verb, "extended") == 0)
        return FIND(cuLaunchKernelEx, )(amount ? &config : NULL, kernel, NULL, NULL);
    if (strcmp(verb, "cooperative") == 0)
        return FIND(cuLaunchCooperativeKernel, )(kernel, 1, 1, 1, 1, 1, 1, 0, my.stream, NULL);
    if (strcmp(verb, "graph") == 0)
        return FIND(cuGraphLaunch, )(kernel, my.stream);
    if (strcmp(verb, "copy") == 0)
        return copy(amount * KIB);
    if (strcmp(verb, "ancient") == 0)
        return cuLaunchGrid(kernel, 1, 1);
    if (strcmp(verb, "multi-device") == 0)
        return cuLaunchCooperativeKernelMultiDevice(kernel, 1, 0);
    if (strcmp(verb, "release") == 0)
        return cuDevicePrimaryCtxRelease_v2((int)amount);
    if (strcmp(verb, "sync") == 0)
        return FIND(cuStreamSynchronize, )(my.stream);
    if (strcmp(verb, "poll") == 0)
        return poll_stream();
    if (strcmp(verb, "capture") == 0)
        return FIND(cuStreamBeginCapture, _v2)(my.stream, 0);
    if (strcmp(verb, "captured") == 0)
        return FIND(cuStreamEndCapture, )(my.stream, NULL);
    if (strcmp(verb, "stream") == 0)
        return cuStreamCreateWithPriority(&my.stream, 0, 0);
    if (strcmp(verb, "destroy") == 0)
        return cuStreamDestroy_v2(my.stream);
    if (strcmp(verb, "reset") == 0)
        return cuDevicePrimaryCtxReset_v2((int)amount);
    return WRONG_RESULT;
}

/* A number, or "block", or both as in "block+500". */
static uintptr_t amount_of(const char *word)
{
    bool blocks = strncmp(word, "block", strlen("block")) == 0;

    return (blocks ? UNTIL_UNBLOCKED : 0) +
           strtoul(word + (blocks ? strlen("block") : 0), NULL, 10);
}

static CUresult run_command(const char *verb, const char *word)
{
    uintptr_t amount = amount_of(word);

    if (strcmp(verb, "eager") == 0) { /* sleeps for that long, then makes a short launch */
        sleep_until(clock_now() + (int64_t)amount * USEC);
        return work("plain", 1);
    }
    if (strcmp(verb, "gpu") == 0)
        return use_gpu(word);
    if (strcmp(verb, "lease") == 0)
        return lease(word);
    if (strcmp(verb, "context") == 0)
        return second_context(word);
    if (strcmp(verb, "via") == 0)
        snprintf(my.route, sizeof(my.route), "%s", word);
    else if (strcmp(verb, "version") == 0)
        my.version = (int)amount;
    else if (strcmp(verb, "per-thread") == 0)
        my.per_thread = amount;
    else if (strcmp(verb, "default") == 0)
        my.stream = NULL;
    else if (strcmp(verb, "sleep") == 0)
        sleep_until(clock_now() + (int64_t)amount * USEC);
    else if (strcmp(verb, "unblock") == 0)
        double_unblock();
    else if (strcmp(verb, "delay-queries") == 0)
        double_delay_queries((int64_t)amount * USEC);
    else if (strcmp(verb, "forget") == 0)
        double_forget_extremes();
    else
        return work(verb, amount);
    return CUDA_SUCCESS;
}

static CUresult run_line(const char *line);

struct thread_task {
    pthread_t thread;
    struct thread_settings settings;
    const char *line;
    CUresult result;
};

static void *run_task(void *data)
{
    struct thread_task *task = data;

    my = task->settings;
    cuCtxSetCurrent(my.context);
    task->result = run_line(task->line);
    return NULL;
}

static CUresult in_threads(const char *line)
{
    struct thread_task tasks[THREADS];
    CUresult result = CUDA_SUCCESS;

    for (size_t i = 0; i < THREADS; i++) {
        tasks[i] = (struct thread_task){ .settings = my, .line = line };
        pthread_create(&tasks[i].thread, NULL, run_task, &tasks[i]);
    }
    for (size_t i = 0; i < THREADS; i++) {
        pthread_join(tasks[i].thread, NULL);
        result |= tasks[i].result;
    }
    return result;
}

static void launch_while_unwinding(void *unused)
{
    (void)unused;
    work("graph", 1);
}

/* Not instrumented, because AddressSanitizer does not see a cancellation unwind the stack. */
__attribute__((no_sanitize("address"))) static void *run_cancelled_task(void *task)
{
    struct _pthread_cleanup_buffer cleanup;

    _pthread_cleanup_push(&cleanup, launch_while_unwinding, NULL);
    pthread_cancel(pthread_self());
    run_task(task);
    pthread_testcancel();
    _pthread_cleanup_pop(&cleanup, false);
    return NULL;
}

static CUresult in_cancelled_thread(const char *line)
{
    struct thread_task task = { .settings = my, .line = line };
    void *returned;

    pthread_create(&task.thread, NULL, run_cancelled_task, &task);
    pthread_join(task.thread, &returned);
    return returned == PTHREAD_CANCELED ? task.result : WRONG_RESULT;
}

/*
 * The rest of the line after "threads;" runs in several threads at once. After "cancelled;" it runs
 * in a thread with a cancellation pending, whose cleanup handler launches a graph.
 */
static CUresult run_line(const char *line)
{
    CUresult result = CUDA_SUCCESS;
    CUcontext current;

    for (const char *next; result == CUDA_SUCCESS && *line; line = next + (*next == ';')) {
        char command[128], verb[16] = "", word[64] = "", times[16] = "1";

        next = strchrnul(line, ';');
        snprintf(command, sizeof(command), "%.*s", (int)(next - line), line);
        sscanf(command, "%15s %63s x%15s", verb, word, times);
        if (strcmp(verb, "threads") == 0)
            return in_threads(next + 1);
        if (strcmp(verb, "cancelled") == 0)
            return in_cancelled_thread(next + 1);
        for (long left = strtol(times, NULL, 10); left > 0 && result == CUDA_SUCCESS; left--)
            result = run_command(verb, word);
    }
    cuCtxGetCurrent(&current);
    return current == my.context ? result : WRONG_RESULT;
}

static int serve_input(void);

static void say_goodbye(void)
{
    puts("the exit handler ran");
}

static void *take_over_input(void *unused)
{
    atexit(say_goodbye);
    serve_input();
    return unused;
}

/*
 * After "fork" the child takes over the input, and the parent waits to be killed. After "retire" a
 * new thread takes over the input, and the main thread calls pthread_exit().
 */
static int serve_input(void)
{
    const pid_t parent = getpid();
    char line[512];

    use_gpu("0");
    while (fgets(line, sizeof(line), stdin)) {
        bool forks = strcmp(line, "fork\n") == 0, retires = strcmp(line, "retire\n") == 0;
        CUresult result = forks || retires ? CUDA_SUCCESS : run_line(line);
        pthread_t successor;
        struct double_counts counts = double_counts();

        if (forks && fork() > 0)
            return wait(NULL) < 0;
        printf("= %u pid %d launches %ld captured %ld copies %ld events %ld live_events %ld "
               "per_thread %ld most_ahead_us %ld largest_copy %ld last_launch_us %ld\n",
               result, getpid(), counts.launches, counts.captured, counts.copies, counts.events,
               counts.live_events, counts.per_thread, counts.most_ahead_us, counts.largest_copy,
               counts.last_launch_us);
        if (retires && pthread_create(&successor, NULL, take_over_input, NULL) == 0)
            pthread_exit(NULL);
    }
    if (getpid() != parent)
        _exit(0); /* a leak checker would look for the parent's threads */
    return 0;
}

int main(void)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    cuInit(0);
    return getenv("PROGRAM_ONLY_LOADS") ? 0 : serve_input();
}
