/*
 * A HIP program that knows nothing of the gate: `program BUNDLE`. Each line of its input names a
 * way to fill a buffer, as tests/gate/program.c has commands, and the answer says whether that
 * worked.
 */
#define __HIP_PLATFORM_AMD__ /* NOLINT(bugprone-reserved-identifier): AMD's name */
#include <dlfcn.h>
#include <fcntl.h>
#include <hip/hip_runtime_api.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* NOLINTBEGIN(bugprone-reserved-identifier): what hipcc's output calls. */
void **__hipRegisterFatBinary(const void *wrapper);
void __hipRegisterFunction(void **modules, const void *stub, char *device_function,
                           const char *name, unsigned thread_limit, void *tid, void *bid,
                           void *block, void *grid, int *size);
/* NOLINTEND(bugprone-reserved-identifier) */

hipError_t ext_module_launch(hipFunction_t function, uint32_t threads_x, uint32_t threads_y,
                             uint32_t threads_z, uint32_t block_x, uint32_t block_y,
                             uint32_t block_z, size_t shared_bytes, hipStream_t stream,
                             void **parameters, void **extra, hipEvent_t start, hipEvent_t stop,
                             uint32_t flags) __asm__("_Z24hipExtModuleLaunchKernelP18ihipModule"
                                                     "Symbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihip"
                                                     "Event_tS6_j");

enum {
    WORDS = 64,
    COPY_BYTES = 5 << 20,
    WRONG_RESULT = 9999,
};

static const char stub; /* stands for the kernel's host function */
static const dim3 grid = { 1, 1, 1 }, block = { WORDS, 1, 1 };
static hipFunction_t function;
static hipStream_t stream;
static uint32_t *buffer, first, words = WORDS;
static void *parameters[] = { (void *)&buffer, &first, &words };

static hipError_t set_up(const char *path)
{
    static struct {
        uint32_t magic, version;
        const void *bundle, *unused;
    } wrapper = { .magic = 0x48495046, .version = 1 };
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    hipModule_t module;

    if (fd < 0)
        return hipErrorFileNotFound;
    wrapper.bundle = mmap(NULL, (size_t)lseek(fd, 0, SEEK_END), PROT_READ, MAP_PRIVATE, fd, 0);
    __hipRegisterFunction(__hipRegisterFatBinary(&wrapper), &stub, "iota", "iota", ~0U, NULL, NULL,
                          NULL, NULL, NULL);
    return hipModuleLoadData(&module, wrapper.bundle) ||
           hipModuleGetFunction(&function, module, "iota") ||
           hipMalloc((void **)&buffer, COPY_BYTES) || hipStreamCreate(&stream);
}

static hipError_t launch_by(void *address)
{
    return (__extension__(__typeof__(&hipModuleLaunchKernel))
                address)(function, 1, 1, 1, WORDS, 1, 1, 0, stream, parameters, NULL);
}

/* Looks a function up with hipGetProcAddress(), or with dlsym() before HIP 6.2, which lacks it. */
static void *proc_address(void *library, const char *name)
{
    hipError_t (*get)(const char *, void **, int, uint64_t, void *) =
        __extension__(__typeof__(get)) dlsym(library, "hipGetProcAddress");
    void *address = NULL;

    if (!get)
        return dlsym(library, name);
    get(name, &address, 600, 0, NULL);
    return address;
}

/* The same with hipGetDriverEntryPoint(), which HIP 7 added. */
static void *entry_point(void *library, const char *name)
{
    hipError_t (*get)(const char *, void **, unsigned long long, void *) =
        __extension__(__typeof__(get)) dlsym(library, "hipGetDriverEntryPoint");
    void *address = NULL;

    if (!get)
        return proc_address(library, name);
    get(name, &address, 0, NULL);
    return address;
}

/* Only the first of these fills is large enough for the gate to pace. */
static hipError_t fill_words(void)
{
    return hipMemsetD32(buffer, (int)first, COPY_BYTES / sizeof(*buffer)) ||
           hipMemsetD32Async(buffer + WORDS - 1, (int)first + WORDS - 1, 1, NULL);
}

static hipError_t replay_graph(void)
{
    hipGraphExec_t executable;
    hipGraph_t graph;

    return hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal) ||
           hipLaunchKernel(&stub, grid, block, parameters, 0, stream) ||
           hipStreamEndCapture(stream, &graph) ||
           hipGraphInstantiate(&executable, graph, NULL, NULL, 0) ||
           hipGraphLaunch(executable, stream);
}

static hipError_t upload(void)
{
    static uint32_t source[COPY_BYTES / sizeof(uint32_t)];
    const size_t last = COPY_BYTES / sizeof(uint32_t) - 1;
    uint32_t end = 0;

    for (uint32_t i = 0; i <= last; i++)
        source[i] = first + i;
    return hipMemcpy(buffer, source, COPY_BYTES, hipMemcpyHostToDevice) ||
           hipMemcpy(&end, buffer + last, sizeof(end), hipMemcpyDeviceToHost) ||
           end != source[last];
}

static hipError_t fill(const char *way)
{
    void *library = dlopen(getenv("GPUARB_HIP_LIBRARY"), RTLD_NOW);

    if (strcmp(way, "module") == 0)
        return launch_by(__extension__(void *) hipModuleLaunchKernel);
    if (strcmp(way, "dlsym") == 0)
        return launch_by(dlsym(library, "hipModuleLaunchKernel"));
    if (strcmp(way, "proc") == 0)
        return launch_by(proc_address(library, "hipModuleLaunchKernel"));
    if (strcmp(way, "entry") == 0)
        return launch_by(entry_point(library, "hipModuleLaunchKernel"));
    if (strcmp(way, "words") == 0)
        return fill_words();
    if (strcmp(way, "null") == 0)
        return hipLaunchKernel(&stub, grid, block, parameters, 0, NULL);
    if (strcmp(way, "per-thread") == 0)
        return hipLaunchKernel_spt(&stub, grid, block, parameters, 0, NULL);
    if (strcmp(way, "extended") == 0)
        return hipExtLaunchKernel(&stub, grid, block, parameters, 0, stream, NULL, NULL, 0);
    if (strcmp(way, "mangled") == 0)
        return ext_module_launch(function, WORDS, 1, 1, WORDS, 1, 1, 0, stream, parameters, NULL,
                                 NULL, NULL, 0);
    return strcmp(way, "graph") == 0 ? replay_graph() : upload();
}

static unsigned run_command(const char *way)
{
    uint32_t results[WORDS];
    hipError_t error;

    first += 1000;
    error = fill(way);
    if (!error)
        error = hipGetLastError();
    if (error)
        return error;
    if (hipDeviceSynchronize() ||
        hipMemcpy(results, buffer, sizeof(results), hipMemcpyDeviceToHost))
        return WRONG_RESULT;
    return results[0] == first && results[WORDS - 1] == first + WORDS - 1 ? 0 : WRONG_RESULT;
}

int main(int argc, char **argv)
{
    char way[32];

    if (argc != 2 || set_up(argv[1]) != hipSuccess)
        return EXIT_FAILURE;
    setvbuf(stdout, NULL, _IOLBF, 0);
    while (scanf("%31s", way) == 1)
        printf("= %u\n", run_command(way));
    return EXIT_SUCCESS;
}
