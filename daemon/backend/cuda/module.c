/* Loads modules, and does at once all that the driver would put off until a first launch. */
#include <stdlib.h>
#include <string.h>

#include "daemon/backend/cuda/image.h"
#include "daemon/backend/cuda/internal.h"
#include "daemon/kernels/embed.h"

struct cuda_module {
    struct module base;
    CUmodule handle;
    struct kernel *kernels;
};

int cuda_compile(const void *image, CUmodule *module, struct reason *why)
{
    char log[sizeof(why->text)] = "";
    unsigned options[] = { CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES };
    void *values[] = { log, (void *)(sizeof(log) - 1) };
    int r = cuda_call(why, cuModuleLoadDataEx, module, image, ARRAY_SIZE(options), options, values);

    if (r == 0 || r == -ENOMEM)
        return r;
    for (char *newline = log; (newline = strchr(newline, '\n'));)
        *newline = ' ';
    if (log[0])
        reason_set(why, "the driver's compiler says: %s", log);
    return -ENOEXEC;
}

static int read_parameters(struct kernel *kernel, struct reason *why)
{
    struct parameter *parameters;
    size_t count = 0, offset, size;

    /* The driver has no call that counts parameters, so they are queried until a query fails. */
    while (cuda.cuFuncGetParamInfo(kernel->function, count, &offset, &size) == CUDA_SUCCESS)
        count++;
    if (count == 0)
        return 0;
    kernel->parameters = parameters = calloc(count, sizeof(*parameters));
    if (!parameters)
        return fail_no_memory(why);

    for (size_t i = 0; i < count; i++) {
        int r = cuda_call(why, cuFuncGetParamInfo, kernel->function, i, &offset, &size);

        if (r < 0)
            return r;
        parameters[i] = (struct parameter){ .offset = (uint32_t)offset, .size = (uint32_t)size };
        kernel->argument_bytes = (uint32_t)(offset + size);
    }
    kernel->parameter_count = (uint32_t)count;
    return 0;
}

/* A launch can use more than 48 KiB of shared memory only if the kernel has opted in. */
static int allow_all_shared_memory(const struct kernel *kernel, struct reason *why)
{
    unsigned most =
        cuda_attribute(cuda_device.id, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);

    if (most <= kernel->static_shared_bytes)
        return 0;
    return cuda_call(why, cuFuncSetAttribute, kernel->function,
                     CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                     (int)(most - kernel->static_shared_bytes));
}

static int load_kernel(struct kernel *kernel, CUfunction function, struct reason *why)
{
    int threads, shared;
    int r = cuda_call(why, cuFuncLoad, function);

    if (r == 0)
        r = cuda_call(why, cuFuncGetName, &kernel->name, function);
    if (r == 0)
        r = cuda_call(why, cuFuncGetAttribute, &threads, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK,
                      function);
    if (r == 0)
        r = cuda_call(why, cuFuncGetAttribute, &shared, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES,
                      function);
    if (r < 0)
        return r;
    kernel->function = function;
    kernel->max_threads = (uint32_t)threads;
    kernel->static_shared_bytes = (uint32_t)shared;
    r = allow_all_shared_memory(kernel, why);
    return r < 0 ? r : read_parameters(kernel, why);
}

static int load_kernels(struct cuda_module *module, struct reason *why)
{
    CUfunction *functions;
    unsigned count;
    int r = cuda_call(why, cuModuleGetFunctionCount, &count, module->handle);

    if (r < 0)
        return r;
    if (count == 0)
        return fail(why, -ENOEXEC, "the module has no kernels");
    module->kernels = calloc(count, sizeof(*module->kernels));
    if (!module->kernels)
        return fail_no_memory(why);
    module->base = (struct module){ .kernels = module->kernels, .kernel_count = count };

    functions = (CUfunction *)calloc(count, sizeof(CUfunction));
    if (!functions)
        return fail_no_memory(why);
    r = cuda_call(why, cuModuleEnumerateFunctions, functions, count, module->handle);
    for (unsigned i = 0; r == 0 && i < count; i++)
        r = load_kernel(&module->kernels[i], functions[i], why);
    free((void *)functions);
    return r;
}

int cuda_module_load(const void *image, size_t bytes, struct module **module, struct reason *why)
{
    struct cuda_module *loaded;
    CUmodule handle;
    int r = image ? cuda_image_check(image, bytes, why) : 0;

    if (r < 0)
        return r;
    r = cuda_compile(image ? image : builtin_ptx.data, &handle, why);
    if (r < 0)
        return r;
    loaded = calloc(1, sizeof(*loaded));
    if (!loaded) {
        cuda.cuModuleUnload(handle);
        return fail_no_memory(why);
    }
    loaded->handle = handle;
    r = load_kernels(loaded, why);
    if (r < 0) {
        cuda_module_unload(&loaded->base);
        return r;
    }
    *module = &loaded->base;
    return 0;
}

void cuda_module_unload(struct module *module)
{
    struct cuda_module *loaded = container_of(module, struct cuda_module, base);

    cuda.cuModuleUnload(loaded->handle);
    for (size_t i = 0; i < module->kernel_count; i++)
        free((void *)loaded->kernels[i].parameters);
    free(loaded->kernels);
    free(loaded);
}
