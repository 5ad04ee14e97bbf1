/*
 * A program for the CUDA driver's double. It prints the CPU time of one call, in microseconds.
 *
 *     gated-calls allocate COUNT THREADS   allocates COUNT buffers of 4 KiB, and then frees them
 *     gated-calls launch LEASES            launches kernels while that many leases are open
 */
#include <errno.h>
#include <gpuarb.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "base/util.h"
#include "tests/gate/double.h"

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device);
CUresult cuCtxSetCurrent(CUcontext context);
CUresult cuStreamCreateWithPriority(CUstream *stream, unsigned flags, int priority);
CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t bytes);
CUresult cuMemFree_v2(CUdeviceptr address);
CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void **parameters, void **extra);

enum {
    THREADS_MAX = 64,
    GRANTED_MAX = 64, /* the daemon grants no more of one queue's leases at once */
    LAUNCHES = 20000,
};

static CUcontext context;

static void check(bool succeeded, const char *what)
{
    if (succeeded)
        return;
    fprintf(stderr, "gated-calls: cannot %s\n", what);
    exit(EXIT_FAILURE);
}

static double cpu_us(void)
{
    struct timespec used;

    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    return (double)used.tv_sec * 1e6 + (double)used.tv_nsec / 1e3;
}

static void *allocate_and_free(void *count_pointer)
{
    size_t count = *(const size_t *)count_pointer;
    CUdeviceptr *buffers = calloc(count, sizeof(*buffers));

    check(buffers && cuCtxSetCurrent(context) == CUDA_SUCCESS, "start a thread");
    for (size_t i = 0; i < count; i++)
        check(cuMemAlloc_v2(&buffers[i], 4096) == CUDA_SUCCESS, "allocate");
    for (size_t i = 0; i < count; i++)
        check(cuMemFree_v2(buffers[i]) == CUDA_SUCCESS, "free");
    free(buffers);
    return NULL;
}

static double time_allocations(size_t count, size_t thread_count)
{
    pthread_t threads[THREADS_MAX];
    size_t each = count / thread_count;
    double start_us = cpu_us();

    for (size_t i = 0; i < thread_count; i++)
        check(pthread_create(&threads[i], NULL, allocate_and_free, &each) == 0, "start a thread");
    for (size_t i = 0; i < thread_count; i++)
        pthread_join(threads[i], NULL);
    return (cpu_us() - start_us) / (double)(each * thread_count);
}

/* Each lease names a stream of its own. The leases beyond those that are granted keep waiting. */
static void open_leases(size_t count, CUstream granted[GRANTED_MAX])
{
    const struct gpuarb_contract contract = GPUARB_INIT(
        gpuarb_contract, .name = "leases", .flags = GPUARB_LEASED | GPUARB_OUT_OF_ORDER);
    gpuarb_client *client;
    gpuarb_queue queue;

    check(gpuarb_connect(NULL, &client) == 0 &&
              gpuarb_queue_open(client, &contract, &queue, NULL) == 0,
          "open a queue");
    for (size_t i = 0; i < count; i++) {
        struct gpuarb_lease_options options =
            GPUARB_INIT(gpuarb_lease_options, .flags = GPUARB_KEEP_WAITING, .runtime = GPUARB_CUDA);
        bool waits = i >= GRANTED_MAX;
        CUstream stream;
        gpuarb_job job;

        check(cuStreamCreateWithPriority(&stream, 0, 0) == CUDA_SUCCESS, "create a stream");
        options.stream = stream;
        if (!waits)
            granted[i] = stream;
        check(gpuarb_lease_begin(client, queue, &options, waits ? 0 : GPUARB_FOREVER, &job) ==
                  (waits ? -EINPROGRESS : 0),
              "begin a lease");
    }
}

static double time_launches(size_t lease_count)
{
    CUstream streams[GRANTED_MAX];
    double start_us;

    open_leases(lease_count, streams);
    start_us = cpu_us();
    for (size_t i = 0; i < LAUNCHES; i++)
        check(cuLaunchKernel((CUfunction)1, 1, 1, 1, 1, 1, 1, 0,
                             streams[i % MIN(lease_count, GRANTED_MAX)], NULL,
                             NULL) == CUDA_SUCCESS,
              "launch");
    return (cpu_us() - start_us) / LAUNCHES;
}

int main(int argc, char **argv)
{
    size_t count = argc > 2 ? strtoul(argv[2], NULL, 10) : 0;
    size_t threads = argc > 3 ? strtoul(argv[3], NULL, 10) : 1;

    if (threads < 1 || threads > MIN(count, THREADS_MAX)) {
        fputs("usage: gated-calls allocate COUNT THREADS | launch LEASES\n", stderr);
        return 2;
    }
    check(cuDevicePrimaryCtxRetain(&context, 0) == CUDA_SUCCESS &&
              cuCtxSetCurrent(context) == CUDA_SUCCESS,
          "make a context");
    printf("%f\n", strcmp(argv[1], "launch") == 0 ? time_launches(count)
                                                  : time_allocations(count, threads));
    return EXIT_SUCCESS;
}
