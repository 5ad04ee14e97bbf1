#include "daemon/backend/hip/host_memory.h"

#include <string.h>

#include "base/embed.h"
#include "daemon/backend/hip/hip.h"

enum {
    THREADS = 256,
    BYTES_PER_BLOCK = 64 << 10,
    BLOCKS_MAX = 256,
};

EMBED_MODULE(host_memory_hipfb, "host_memory.hipfb");

static struct module *module;
static const struct kernel *copy, *fill;

void hip_host_memory_open(void)
{
    struct reason for_another_device;

    hip_module_load(host_memory_hipfb.data, host_memory_hipfb.bytes, &module, &for_another_device);
    for (size_t i = 0; module && i < module->kernel_count; i++) {
        if (strcmp(module->kernels[i].name, "copy_bytes") == 0)
            copy = &module->kernels[i];
        else
            fill = &module->kernels[i];
    }
}

static const struct operation *launch(const struct kernel *kernel, struct location to,
                                      uint64_t source, uint64_t bytes, struct host_launch *storage)
{
    *storage = (struct host_launch){
        .operation.kind = OPERATION_LAUNCH,
        .operation.launch.kernel = kernel,
        .operation.launch.grid = { (uint32_t)MIN(bytes / BYTES_PER_BLOCK + 1, BLOCKS_MAX), 1, 1 },
        .operation.launch.block = { THREADS, 1, 1 },
        .operation.launch.arguments = storage->arguments,
        .arguments = { to.address, source, bytes },
    };
    return &storage->operation;
}

const struct operation *hip_host_memory_replace(const struct operation *operation,
                                                struct host_launch *storage)
{
    if (copy && operation->kind == OPERATION_COPY && operation->copy.to.host &&
        operation->copy.from.host)
        return launch(copy, operation->copy.to, operation->copy.from.address, operation->copy.bytes,
                      storage);
    if (fill && operation->kind == OPERATION_FILL && operation->fill.to.host)
        return launch(fill, operation->fill.to,
                      operation->fill.value * UINT64_C(0x0101010101010101), operation->fill.bytes,
                      storage);
    return operation;
}
