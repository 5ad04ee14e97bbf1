/*
 * random_program SEED LEDGER: an ordinary CUDA program that keeps the GPU as busy as it can. The
 * seed chooses its processes, threads and GPUs, and two ways in which it launches. The second way
 * is rare, because the holds that it earns would hide an escape by the first.
 */
#include "tests/gate/random_program.h"

#include <fcntl.h>
#include <gpuarb.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "client/common/gpu_runtime.h"
#include "client/gate/call.h"
#include "client/gate/cuda_hooks.h"
#include "tests/gate/double.h"

#define DECLARE_HOOKED(symbol, name, since, per_thread, parameters, ...) CUresult symbol parameters;
#define DECLARE(name, suffix, parameters) CUresult name##suffix parameters;
CUDA_HOOKS(DECLARE_HOOKED)
CUDA_STREAM_FUNCTIONS(DECLARE)
CUresult cuCtxCreate_v2(CUcontext *context, unsigned flags, CUdevice device);
CUresult cuCtxSetCurrent(CUcontext context);
CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device);
CUresult cuStreamCreateWithPriority(CUstream *stream, unsigned flags, int priority);

enum {
    THREADS_MAX = 3,
    SECOND_WAY_ODDS = 32,
    LONGEST_KERNEL_US = 6000,
    FIRST_UNKNOWN_DESCRIPTOR = 100, /* the program's own and the driver's are all lower */
};

#define MUST(call)                                                                                 \
    do {                                                                                           \
        if ((call) != 0) {                                                                         \
            printf("%s has failed\n", #call);                                                      \
            abort();                                                                               \
        }                                                                                          \
    } while (0)

struct launcher {
    pthread_t thread;
    unsigned seed;
    int gpu;
    int64_t busy_until_ns;
};

typedef void way_to_launch(struct launcher *launcher);

static struct launch_ledger *ledger;
static CUcontext contexts[DOUBLE_GPUS];
static way_to_launch *ways[2];

static unsigned pick(unsigned *seed, size_t count)
{
    return (unsigned)(rand_r(seed) >> 8) % count;
}

static void launch(struct launcher *launcher, CUstream stream)
{
    void *kernel = (void *)(uintptr_t)(LONGEST_KERNEL_US >> pick(&launcher->seed, 3));
    int64_t asked_ns = clock_now();
    struct double_launch made;
    unsigned index;

    if (pick(&launcher->seed, 2))
        MUST(cuGraphLaunch(kernel, stream));
    else
        MUST(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, NULL, NULL));
    made = double_last_launch();
    launcher->busy_until_ns = made.end_ns;
    index = ledger->count++;
    MUST(index >= LEDGER_LAUNCHES);
    ledger->launches[index] =
        (struct ledger_launch){ launcher->gpu, asked_ns, made.made_ns, made.start_ns, made.end_ns };
}

static CUstream new_stream(void)
{
    CUstream stream;

    MUST(cuStreamCreateWithPriority(&stream, 0, 0));
    return stream;
}

static void launch_and_wait(struct launcher *launcher)
{
    for (unsigned left = 1 + pick(&launcher->seed, 4); left; left--)
        launch(launcher, NULL);
    MUST(cuStreamSynchronize(NULL));
}

static void destroy_busy_stream(struct launcher *launcher)
{
    CUstream stream = new_stream();

    launch(launcher, stream);
    MUST(cuStreamDestroy_v2(stream));
}

static void *launch_and_exit(void *data)
{
    struct launcher *launcher = data;

    cuCtxSetCurrent(contexts[launcher->gpu]);
    launch(launcher, PER_THREAD_STREAM);
    return NULL;
}

static void launch_in_brief_thread(struct launcher *launcher)
{
    pthread_t thread;

    MUST(pthread_create(&thread, NULL, launch_and_exit, launcher));
    pthread_join(thread, NULL);
}

static void launch_beside_capture(struct launcher *launcher)
{
    CUstream captured = new_stream(), other = new_stream();

    MUST(cuStreamBeginCapture_v2(captured, CAPTURE_MODE_RELAXED));
    MUST(cuGraphLaunch((void *)1, captured));
    launch(launcher, other);
    MUST(cuStreamSynchronize(other));
    MUST(cuStreamEndCapture(captured, NULL));
    MUST(cuStreamDestroy_v2(other));
    MUST(cuStreamDestroy_v2(captured));
}

static void release_a_context(struct launcher *launcher)
{
    CUdevice device = (CUdevice)pick(&launcher->seed, DOUBLE_GPUS);
    CUcontext context;

    launch(launcher, NULL);
    MUST(cuDevicePrimaryCtxRetain(&context, device));
    MUST(cuDevicePrimaryCtxRelease_v2(device));
}

/* The double has one further context on each GPU, so threads take turns. */
static void destroy_a_context(struct launcher *launcher)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    CUcontext context;

    pthread_mutex_lock(&lock);
    MUST(cuCtxCreate_v2(&context, 0, launcher->gpu));
    launch_and_wait(launcher);
    MUST(cuCtxPopCurrent_v2(&context));
    launch(launcher, NULL);
    MUST(cuCtxDestroy_v2(context));
    pthread_mutex_unlock(&lock);
}

static void close_descriptors(struct launcher *launcher)
{
    launch(launcher, NULL);
    closefrom(FIRST_UNKNOWN_DESCRIPTOR);
}

/* The work goes ahead even if there is no lease, as it may while the daemon restarts. */
static void launch_in_lease(struct launcher *launcher, uint32_t runtime, int64_t timeout_ns)
{
    struct gpuarb_contract contract =
        GPUARB_INIT(gpuarb_contract, .name = "lease", .flags = GPUARB_LEASED,
                    .device = launcher->gpu ? "1" : "0", .timeout_ns = timeout_ns);
    struct gpuarb_lease_options options = GPUARB_INIT(gpuarb_lease_options, .runtime = runtime);
    gpuarb_client *client;
    gpuarb_queue queue;
    gpuarb_job job;
    bool leased = gpuarb_connect(NULL, &client) == 0 &&
                  gpuarb_queue_open(client, &contract, &queue, NULL) == 0 &&
                  gpuarb_lease_begin(client, queue, &options, GPUARB_FOREVER, &job) == 0;

    if (timeout_ns)
        launch_and_wait(launcher);
    launch(launcher, NULL);
    if (leased && gpuarb_lease_end(client, job) == 0 && pick(&launcher->seed, 2))
        gpuarb_wait(client, job, GPUARB_FOREVER, NULL);
    gpuarb_disconnect(client);
}

static void end_lease_early(struct launcher *launcher)
{
    launch_in_lease(launcher, GPUARB_NO_STREAM, 0);
}

static void outlast_lease(struct launcher *launcher)
{
    launch_in_lease(launcher, GPUARB_NO_STREAM, MSEC);
}

/* Such a lease records events, which the double forbids while any stream is capturing. */
static void lease_a_stream(struct launcher *launcher)
{
    bool captures = ways[0] == launch_beside_capture || ways[1] == launch_beside_capture;

    launch_in_lease(launcher, captures ? GPUARB_NO_STREAM : GPUARB_CUDA, 0);
}

static way_to_launch *const all_ways[] = {
    launch_and_wait,   destroy_busy_stream, launch_in_brief_thread, launch_beside_capture,
    release_a_context, destroy_a_context,   close_descriptors,      end_lease_early,
    outlast_lease,     lease_a_stream,
};

/* It waits for its work by the clock, which tells the gate nothing. */
static void *keep_launching(void *data)
{
    struct launcher *launcher = data;

    cuThreadExchangeStreamCaptureMode(&(unsigned){ CAPTURE_MODE_RELAXED });
    do {
        launcher->gpu = ledger->uses_two_gpus ? (int)pick(&launcher->seed, DOUBLE_GPUS) : 0;
        cuCtxSetCurrent(contexts[launcher->gpu]);
        ways[pick(&launcher->seed, SECOND_WAY_ODDS) == 0](launcher);
        sleep_until(launcher->busy_until_ns);
    } while (!ledger->finish);
    return NULL;
}

static void run_threads(unsigned seed)
{
    struct launcher launchers[THREADS_MAX];
    unsigned count = 1 + pick(&seed, THREADS_MAX);

    for (unsigned i = 0; i < count; i++) {
        launchers[i] = (struct launcher){ .seed = (unsigned)rand_r(&seed) };
        MUST(pthread_create(&launchers[i].thread, NULL, keep_launching, &launchers[i]));
    }
    for (unsigned i = 0; i < count; i++)
        pthread_join(launchers[i].thread, NULL);
}

int main(int argc, char **argv)
{
    unsigned number = argc == 3 ? (unsigned)strtoul(argv[1], NULL, 10) : 0;
    unsigned seed = (unsigned)hash_mix(number, 1);
    int status = 0;
    pid_t child;

    MUST(argc != 3 || setpgid(0, 0));
    ledger = mmap(NULL, sizeof(*ledger), PROT_READ | PROT_WRITE, MAP_SHARED,
                  open(argv[2], O_RDWR | O_CLOEXEC), 0);
    MUST(ledger == MAP_FAILED);
    ways[0] = all_ways[number % ARRAY_SIZE(all_ways)]; /* consecutive seeds cover every way */
    ways[1] = all_ways[pick(&seed, ARRAY_SIZE(all_ways))];
    ledger->uses_two_gpus = pick(&seed, 3) == 0;
    for (CUdevice device = 0; device < DOUBLE_GPUS; device++)
        MUST(cuDevicePrimaryCtxRetain(&contexts[device], device));
    cuCtxSetCurrent(contexts[0]);
    launch_and_wait(&(struct launcher){ .seed = seed });

    child = pick(&seed, 3) == 0 ? fork() : -1;
    if (child)
        ledger->child = child;
    run_threads(seed + (child == 0));
    if (child == 0)
        _exit(0); /* a leak checker would look for the parent's threads */
    if (child > 0)
        waitpid(child, &status, 0);
    return status != 0;
}
