/* The calls that libcuda 580 makes to the control device, as far as they bear on time slices. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/gate/double_internal.h"

static struct {
    int fd;
    struct nvidiactl *mapped; /* NULL without a control device */
    uint32_t client, last_handle;
    uint32_t devices[DOUBLE_GPUS];
} control;

static void call(unsigned long request, void *argument)
{
    double_require(ioctl(control.fd, request, argument) == 0, "the control device does not answer");
}

/* As with the real driver, every process numbers its objects alike. */
static uint32_t allocate(uint32_t parent, uint32_t class, const uint32_t *parameter)
{
    struct rm_long_alloc request = {
        .names = { control.client, parent,
                   class == RM_CLASS_CLIENT ? control.client : ++control.last_handle, class },
        .parameters = (uintptr_t)parameter,
        .parameter_bytes = parameter ? sizeof(*parameter) : 0,
    };

    call(RM_IOCTL_ALLOC, &request);
    return request.names.object;
}

static void command(uint32_t object, uint32_t number, void *parameters, uint32_t bytes)
{
    call(RM_IOCTL_CONTROL, &(struct rm_control){ control.client, object, number, RM_FROM_LIBCUDA,
                                                 (uintptr_t)parameters, bytes, .status = 0 });
}

void channels_open_device(void)
{
    const char *path = getenv(NVIDIACTL_VARIABLE);

    if (!path || control.mapped)
        return;
    control.fd = open(path, O_RDWR | O_CLOEXEC);
    double_require(control.fd >= 0, "the control device cannot be opened");
    control.mapped =
        mmap(NULL, sizeof(*control.mapped), PROT_READ | PROT_WRITE, MAP_SHARED, control.fd, 0);
    double_require(control.mapped != MAP_FAILED, "the control device cannot be mapped");
    control.client = UINT32_C(0xc1000000) + (uint32_t)getpid();
    allocate(0, RM_CLASS_CLIENT, NULL);

    for (CUdevice device = 0; device < DOUBLE_GPUS; device++) {
        struct rm_gid gid = { .flags = RM_GID_BINARY };
        uint32_t gpu = double_gpu_of(device);

        control.devices[device] = allocate(control.client, RM_CLASS_DEVICE, &gpu);
        command(allocate(control.devices[device], RM_CLASS_SUBDEVICE, NULL), RM_GET_GID, &gid,
                sizeof(gid));
    }
}

void channels_create(struct channels *channels, CUdevice device)
{
    uint64_t slice_us = COMPUTE_SLICE_US;
    uint8_t enable = true;

    if (!control.mapped)
        return;
    channels->device = device;
    for (size_t i = 0; i < GROUPS_PER_CONTEXT; i++) {
        channels->groups[i] = allocate(control.devices[device], RM_CLASS_CHANNEL_GROUP, NULL);
        command(channels->groups[i], RM_SCHEDULE, &enable, sizeof(enable));
    }
    command(channels->groups[0], RM_SET_TIMESLICE, &slice_us, sizeof(slice_us));
    channels->compute = nvidiactl_find(control.mapped, control.client, channels->groups[0]);
}

void channels_destroy(struct channels *channels)
{
    for (size_t i = 0; channels->compute && i < GROUPS_PER_CONTEXT; i++)
        call(RM_IOCTL_FREE, &(struct rm_free){ control.client, control.devices[channels->device],
                                               .object = channels->groups[i] });
    channels->compute = NULL;
}

void channels_note_work(const struct channels *channels, int64_t until_ns)
{
    if (!channels->compute)
        return;
    if (until_ns > channels->compute->busy_until_ns)
        channels->compute->busy_until_ns = until_ns;
    nvidiactl_count_clashes(control.mapped, channels->compute);
}

void channels_note_timed_event(const struct channels *channels)
{
    if (channels->compute)
        channels->compute->timed_event_ns = clock_now();
}
