/*
 * A scenario plugin with a CUDA context of its own, as a user's would have. Its additional_info is
 * the path of the tests' module.
 */
#include <cjson/cJSON.h>
#include <gpuarb_plugin.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/cuda_abi.h"

enum {
    IMAGE_BYTES_MAX = 1 << 20,
    TAG = 7,
};

struct instance {
    CUstream stream;
    CUfunction append;
    CUdeviceptr log;
    uint32_t *log_on_host; /* a count, and then a tag for each block */
    uint32_t blocks;
    struct reason why;
};

static size_t log_bytes(const struct instance *self)
{
    return (1 + (size_t)self->blocks) * sizeof(uint32_t);
}

static int succeeded(const struct instance *self, int r)
{
    if (r < 0)
        fprintf(stderr, "cuda-plugin: %s\n", self->why.text);
    return r == 0;
}

static int load_kernel(struct instance *self, const char *path)
{
    FILE *file = path ? fopen(path, "re") : NULL;
    char *image = calloc(1, IMAGE_BYTES_MAX + 1);
    CUmodule module;
    int r = file && image && fread(image, 1, IMAGE_BYTES_MAX, file)
                ? cuda_call(&self->why, cuModuleLoadDataEx, &module, image, 0, NULL, NULL)
                : fail(&self->why, -EIO, "additional_info names no module");

    if (file)
        fclose(file);
    free(image);
    return r < 0 ? r : cuda_call(&self->why, cuModuleGetFunction, &self->append, module, "append");
}

static int open_stream(struct instance *self, int ordinal)
{
    CUdevice device;
    CUcontext context;
    int r = cuda_load(&self->why);

    if (r == 0)
        r = cuda_call(&self->why, cuDeviceGet, &device, ordinal);
    if (r == 0)
        r = cuda_call(&self->why, cuDevicePrimaryCtxRetain, &context, device);
    if (r == 0)
        r = cuda_call(&self->why, cuCtxSetCurrent, context);
    return r < 0 ? r : cuda_call(&self->why, cuStreamCreateWithPriority, &self->stream, 0, 0);
}

static void *initialize(InitializationParameters *parameters)
{
    struct instance *self = calloc(1, sizeof(*self));
    cJSON *path;
    int r;

    if (!self)
        return NULL;
    self->blocks = (uint32_t)parameters->grid_dim[0];
    path = cJSON_Parse(parameters->additional_info);
    r = open_stream(self, parameters->device_id);
    if (r == 0)
        r = load_kernel(self, cJSON_GetStringValue(path));
    if (r == 0)
        r = cuda_call(&self->why, cuMemAlloc, &self->log, log_bytes(self));
    if (r == 0)
        r = cuda_call(&self->why, cuMemHostAlloc, (void **)&self->log_on_host, log_bytes(self), 0);
    cJSON_Delete(path);
    if (succeeded(self, r))
        return self;
    free(self);
    return NULL;
}

static int copy_in(void *instance)
{
    struct instance *self = instance;

    memset(self->log_on_host, 0, log_bytes(self));
    return succeeded(self, cuda_call(&self->why, cuMemcpyAsync, self->log,
                                     (uintptr_t)self->log_on_host, log_bytes(self), self->stream));
}

static int execute(void *instance)
{
    struct instance *self = instance;
    void *arguments[] = { &self->log, &(uint32_t){ TAG } };
    int r = cuda_call(&self->why, cuLaunchKernel, self->append, self->blocks, 1, 1, 1, 1, 1, 0,
                      self->stream, arguments, NULL);

    return succeeded(self, r < 0 ? r : cuda_call(&self->why, cuStreamSynchronize, self->stream));
}

static int copy_out(void *instance, TimingInformation *times)
{
    struct instance *self = instance;
    int r = cuda_call(&self->why, cuMemcpyAsync, (uintptr_t)self->log_on_host, self->log,
                      log_bytes(self), self->stream);

    (void)times;
    if (r == 0)
        r = cuda_call(&self->why, cuStreamSynchronize, self->stream);
    for (uint32_t i = 0; r == 0 && i <= self->blocks; i++)
        if (self->log_on_host[i] != (i ? TAG : self->blocks))
            r = fail(&self->why, -EIO, "word %u of the log is %u", i, self->log_on_host[i]);
    return succeeded(self, r);
}

static const char *get_name(void)
{
    return "CUDA append";
}

/* Cleanup is just free(), since the CUDA context and its resources end with the process. */
int RegisterPlugin(PluginFunctions *functions)
{
    *functions = (PluginFunctions){ initialize, copy_in, execute, copy_out, free, get_name };
    return 1;
}
