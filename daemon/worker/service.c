#include "daemon/worker/service.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/map.h"
#include "base/memfd.h"
#include "daemon/worker/mailbox.h"
#include "daemon/worker/quiesce.h"
#include "daemon/worker/worker.h"
#include "proto/limits.h"

/* A driver call waits at most this long, so that higher work that never pauses cannot starve it. */
#define QUIESCE_TIMEOUT_NS (1 * SEC)

struct attachment {
    enum resource_kind kind;
    struct region region;
    struct module *module;
};

static pthread_mutex_t attachments_lock = PTHREAD_MUTEX_INITIALIZER;
static struct map attachments;

static const struct attachment *find_attachment(uint64_t id)
{
    const struct attachment *attachment;

    pthread_mutex_lock(&attachments_lock);
    attachment = map_get(&attachments, id);
    pthread_mutex_unlock(&attachments_lock);
    return attachment;
}

int service_find_location(struct packed_place place, struct location *location, struct reason *why)
{
    const struct attachment *memory = find_attachment(place.resource);

    if (!memory)
        return fail(why, -ESTALE, "the worker does not have the buffer");
    location->address = memory->region.address + place.offset;
    location->host = memory->region.host ? (char *)memory->region.host + place.offset : NULL;
    return 0;
}

int service_find_kernel(uint64_t module, uint32_t index, const struct kernel **kernel,
                        struct reason *why)
{
    const struct attachment *code = find_attachment(module);

    if (!code || index >= code->module->kernel_count)
        return fail(why, -ESTALE, "the worker does not have the kernel");
    *kernel = &code->module->kernels[index];
    return 0;
}

static void begin_stall(enum quiesce_kind kind, int32_t priority)
{
    if (device.info.calls_stall)
        quiesce_begin(kind, priority, clock_now() + QUIESCE_TIMEOUT_NS);
}

static void end_stall(void)
{
    if (device.info.calls_stall)
        quiesce_end();
}

static void unpin_host_memory(struct region *region, int32_t priority)
{
    begin_stall(QUIESCE_DRAIN, priority);
    device.backend->host_unpin(region);
    end_stall();
    munmap(region->host, region->bytes);
}

static int pin_host_memory(struct region *region, int fd, int32_t priority, struct reason *why)
{
    int r = memfd_map(fd, region->bytes, &region->host, why);

    if (r < 0)
        return r;
    begin_stall(QUIESCE_LAUNCHES, priority);
    r = device.backend->host_pin(region, why);
    end_stall();
    if (r < 0)
        munmap(region->host, region->bytes);
    return r;
}

static void report_kernel(const struct kernel *kernel)
{
    static char packet[PACKET_MAX];
    size_t parameter_bytes = kernel->parameter_count * sizeof(*kernel->parameters);
    size_t name_bytes = strlen(kernel->name);
    struct report report = { .kind = REPORT_KERNEL, .kernel = *kernel };

    memcpy(packet, &report, sizeof(report));
    if (parameter_bytes)
        memcpy(packet + sizeof(report), kernel->parameters, parameter_bytes);
    memcpy(packet + sizeof(report) + parameter_bytes, kernel->name, name_bytes);
    worker_send_report(packet, sizeof(report) + parameter_bytes + name_bytes, -1);
}

static int report_kernels(const struct module *module, struct reason *why)
{
    for (size_t i = 0; i < module->kernel_count; i++) {
        const struct kernel *kernel = &module->kernels[i];

        if (strlen(kernel->name) > KERNEL_NAME_MAX ||
            kernel->parameter_count > KERNEL_PARAMETERS_MAX)
            return fail(why, -ENOEXEC, "kernel %.64s has over %d parameters, or bytes in its name",
                        kernel->name, KERNEL_NAME_MAX);
        report_kernel(kernel);
    }
    return 0;
}

static void unload_module(struct module *module, int32_t priority)
{
    begin_stall(QUIESCE_DRAIN, priority);
    device.backend->module_unload(module);
    end_stall();
}

static int load_module(struct module **module, int fd, size_t bytes, int32_t priority,
                       struct reason *why)
{
    void *image = NULL;
    int r = fd < 0 ? 0 : memfd_read(fd, bytes, &image, why);

    if (r < 0)
        return r;
    begin_stall(QUIESCE_DRAIN, priority);
    r = device.backend->module_load(image, bytes, module, why);
    end_stall();
    free(image);
    if (r < 0)
        return r;
    r = report_kernels(*module, why);
    if (r < 0)
        unload_module(*module, priority);
    return r;
}

static int acquire(struct attachment *attachment, int fd, int32_t priority, int *new_fd,
                   struct reason *why)
{
    if (attachment->kind == RESOURCE_MODULE)
        return load_module(&attachment->module, fd, attachment->region.bytes, priority, why);
    if (attachment->kind == RESOURCE_HOST)
        return pin_host_memory(&attachment->region, fd, priority, why);
    if (fd >= 0)
        return device.backend->memory_import(&attachment->region, fd, why);
    return device.backend->memory_create(&attachment->region, new_fd, why);
}

static void release(struct attachment *attachment, int32_t priority)
{
    if (attachment->kind == RESOURCE_MODULE)
        unload_module(attachment->module, priority);
    else if (attachment->kind == RESOURCE_HOST)
        unpin_host_memory(&attachment->region, priority);
    else
        device.backend->memory_release(&attachment->region);
}

static int remember(uint64_t id, const struct attachment *attachment, struct reason *why)
{
    struct attachment *kept = malloc(sizeof(*kept));
    int r;

    if (!kept)
        return fail_no_memory(why);
    *kept = *attachment;
    pthread_mutex_lock(&attachments_lock);
    r = map_put(&attachments, id, kept);
    pthread_mutex_unlock(&attachments_lock);
    if (r < 0) {
        free(kept);
        return fail_no_memory(why);
    }
    return 0;
}

static void attach(const struct order *order, int fd)
{
    struct attachment attachment = {
        .kind = order->resource.kind,
        .region = { .bytes = order->resource.bytes, .address = order->resource.address },
    };
    struct reason why;
    int new_fd = -1, r = acquire(&attachment, fd, order->resource.priority, &new_fd, &why);

    if (r == 0) {
        r = remember(order->resource.id, &attachment, &why);
        if (r < 0)
            release(&attachment, order->resource.priority);
    }
    worker_send_done(r, attachment.region.address, r < 0 ? -1 : new_fd, &why);
    if (new_fd >= 0)
        close(new_fd);
}

static void detach(uint64_t id, int32_t priority)
{
    struct attachment *attachment;

    /* The end of the resource's last job reached this thread only by way of the daemon. */
    mailbox_acquire();
    pthread_mutex_lock(&attachments_lock);
    attachment = map_remove(&attachments, id);
    pthread_mutex_unlock(&attachments_lock);
    if (attachment)
        release(attachment, priority);
    free(attachment);
    worker_send_done(0, 0, -1, NULL);
}

static void set_time_slice(int64_t slice_ns)
{
    struct report report = { .kind = REPORT_SLICE };

    report.done.result = device.backend->set_time_slice(slice_ns, &report.done.why);
    worker_send_report(&report, sizeof(report), -1);
}

static void *serve(void *unused)
{
    struct reason why;

    if (device.backend->enter_thread && device.backend->enter_thread(&why) < 0)
        worker_fault(&why);
    for (;;) {
        struct order order;
        int fd;

        worker_receive_order(&order, &fd);
        if (order.kind == ORDER_ATTACH)
            attach(&order, fd);
        else if (order.kind == ORDER_SLICE)
            set_time_slice(order.slice_ns);
        else
            detach(order.resource.id, order.resource.priority);
        if (fd >= 0)
            close(fd);
    }
    return unused;
}

int service_start(struct reason *why)
{
    pthread_t thread;

    errno = pthread_create(&thread, NULL, serve, NULL);
    if (errno)
        return fail_errno(why, "cannot start a thread");
    pthread_detach(thread);
    return 0;
}
