/* A module is a shared object in the format of <gpuarb_kernel.h>, loaded into the worker. */
#include <dlfcn.h>
#include <elf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define GPUARB_KERNEL_LOADER
#include <gpuarb_kernel.h>

#include "base/elf.h"
#include "base/memfd.h"
#include "daemon/backend/cpu/cpu.h"
#include "daemon/kernels/embed.h"
#include "proto/limits.h"

#if defined(__x86_64__)
#define HOST_MACHINE EM_X86_64
#elif defined(__aarch64__)
#define HOST_MACHINE EM_AARCH64
#elif defined(__powerpc64__)
#define HOST_MACHINE EM_PPC64
#elif defined(__riscv)
#define HOST_MACHINE EM_RISCV
#else
#error "name this architecture's ELF machine"
#endif

enum {
    MAX_THREADS = 1024,
    PATH_BYTES = 192,
};

struct cpu_module {
    struct module module;
    void *library; /* NULL for the built-in kernels */
    struct kernel *kernels;
    struct parameter *parameters; /* of all the kernels, end to end */
};

/*
 * If dlopen() has seen a path before, it returns the object that it loaded then, and some objects
 * outlive dlclose(). So each load spells the path differently, by encoding a serial number as a
 * series of "./" and "//".
 */
static void spell_path(char path[PATH_BYTES], int fd)
{
    static uint64_t loads;
    char *end = stpcpy(path, "/proc/self/fd/");

    for (uint64_t bits = ++loads; bits; bits >>= 1)
        end = stpcpy(end, bits & 1 ? "./" : "//");
    snprintf(end, (size_t)(path + PATH_BYTES - end), "%d", fd);
}

/* dlerror() starts with the path, which means nothing to the client. */
static const char *loader_error(const char *path)
{
    const char *text = dlerror();
    size_t length = strlen(path);

    if (!text)
        return "no reason given";
    return strncmp(text, path, length) == 0 ? text + length + strspn(text + length, ": ") : text;
}

static int open_library(const void *image, size_t bytes, void **library, struct reason *why)
{
    char path[PATH_BYTES];
    int r = elf_check(image, bytes, HOST_MACHINE, why), fd;

    if (r < 0)
        return fail_in(why, r, "not a shared object for this CPU");
    fd = memfd_of_bytes("gpuarb-module", image, bytes, why);
    if (fd < 0)
        return fd;
    spell_path(path, fd);
    *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    close(fd);
    if (!*library)
        return fail(why, -ENOEXEC, "cannot load the shared object: %s", loader_error(path));
    return 0;
}

static int check_kernel(const struct gpuarb_cpu_kernel *kernel, struct reason *why)
{
    if (!kernel || !kernel->name || !kernel->run_block ||
        (kernel->parameter_count && !kernel->parameters))
        return fail(why, -ENOEXEC, "the module's table has an incomplete kernel");
    if (kernel->argument_bytes > ARGUMENT_BYTES_MAX)
        return fail(why, -ENOEXEC, "kernel %s takes %u bytes of arguments; the limit is %d",
                    kernel->name, kernel->argument_bytes, ARGUMENT_BYTES_MAX);
    for (uint32_t i = 0; i < kernel->parameter_count; i++)
        if (!range_fits(kernel->parameters[i].offset, kernel->parameters[i].size,
                        kernel->argument_bytes))
            return fail(why, -ENOEXEC, "parameter %u of kernel %s lies outside its arguments", i,
                        kernel->name);
    return 0;
}

static int check_table(const struct gpuarb_cpu_module *table, struct reason *why)
{
    if (!table)
        return fail(why, -ENOEXEC, "the shared object exports no %s; see <gpuarb_kernel.h>",
                    GPUARB_CPU_MODULE_SYMBOL);
    if (table->version != GPUARB_CPU_MODULE_VERSION)
        return fail(why, -ENOEXEC, "the module has format version %u; this gpuarbd loads %d",
                    table->version, GPUARB_CPU_MODULE_VERSION);
    if (!table->kernels || table->kernels >= table->kernels_end)
        return fail(why, -ENOEXEC, "the module has no kernels");
    for (size_t i = 0; table->kernels + i < table->kernels_end; i++) {
        int r = check_kernel(table->kernels[i], why);

        if (r < 0)
            return r;
    }
    return 0;
}

static struct kernel describe_kernel(const struct gpuarb_cpu_kernel *kernel,
                                     struct parameter *parameters)
{
    for (uint32_t i = 0; i < kernel->parameter_count; i++)
        parameters[i] = (struct parameter){
            .offset = kernel->parameters[i].offset,
            .size = kernel->parameters[i].size,
            .kind = kernel->parameters[i].is_pointer ? PARAMETER_POINTER : PARAMETER_VALUE,
        };
    return (struct kernel){
        .name = kernel->name,
        .parameters = parameters,
        .parameter_count = kernel->parameter_count,
        .argument_bytes = kernel->argument_bytes,
        .max_threads = MAX_THREADS,
        .function = (void *)kernel,
    };
}

static int describe(struct cpu_module *module, const struct gpuarb_cpu_module *table,
                    struct reason *why)
{
    size_t count, parameter_count = 0;
    int r = check_table(table, why);

    if (r < 0)
        return r;
    count = (size_t)(table->kernels_end - table->kernels);
    for (size_t i = 0; i < count; i++)
        parameter_count += table->kernels[i]->parameter_count;
    module->kernels = calloc(MAX(count, 1), sizeof(*module->kernels));
    module->parameters = calloc(MAX(parameter_count, 1), sizeof(*module->parameters));
    if (!module->kernels || !module->parameters)
        return fail_no_memory(why);
    for (size_t i = 0, at = 0; i < count; at += table->kernels[i++]->parameter_count)
        module->kernels[i] = describe_kernel(table->kernels[i], &module->parameters[at]);
    module->module = (struct module){ .kernels = module->kernels, .kernel_count = count };
    return 0;
}

static int load(struct cpu_module *module, const void *image, size_t bytes, struct reason *why)
{
    int r;

    if (!image)
        return describe(module, builtin_cpu_module(), why);
    r = open_library(image, bytes, &module->library, why);
    return r < 0 ? r : describe(module, dlsym(module->library, GPUARB_CPU_MODULE_SYMBOL), why);
}

int cpu_module_load(const void *image, size_t bytes, struct module **module, struct reason *why)
{
    struct cpu_module *loaded = calloc(1, sizeof(*loaded));
    int r;

    if (!loaded)
        return fail_no_memory(why);
    r = load(loaded, image, bytes, why);
    if (r < 0) {
        cpu_module_unload(&loaded->module);
        return r;
    }
    *module = &loaded->module;
    return 0;
}

void cpu_module_unload(struct module *module)
{
    struct cpu_module *loaded = container_of(module, struct cpu_module, module);

    if (loaded->library)
        dlclose(loaded->library);
    free(loaded->kernels);
    free(loaded->parameters);
    free(loaded);
}
