#include "client/kubernetes/allocation.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/kfd_topology.h"
#include "client/common/container_mounts.h"
#include "client/common/gate_environment.h"

int allocation_check_gate(const struct allocation_settings *settings, struct reason *why)
{
    static const char *const files[] = { GATE_FILE, GATE_MAIN_FILE, PRELOAD_LIST_FILE };
    char path[PATH_MAX];

    for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
        snprintf(path, sizeof(path), "%s/%s", settings->gate_folder, files[i]);
        if (access(path, R_OK) < 0)
            return fail_errno(why, "cannot find the gate: %s", path);
    }
    return 0;
}

static void add_mount(Kubelet__Allocation *allocation, const char *host_path,
                      const char *container_path, struct arena *arena)
{
    Kubelet__Mount *mount = ADD_MESSAGE(arena, allocation, mounts, kubelet__mount);

    mount->host_path = (char *)host_path;
    mount->container_path = (char *)container_path;
    mount->read_only = true;
}

void allocation_add_gate(Kubelet__Allocation *allocation,
                         const struct allocation_settings *settings, const char *socket_folder,
                         struct arena *arena)
{
    add_mount(allocation, settings->gate_folder, CONTAINER_GATE_FOLDER, arena);
    add_mount(allocation, message_text(arena, "%s/" PRELOAD_LIST_FILE, settings->gate_folder),
              CONTAINER_PRELOAD_LIST, arena);
    add_mount(allocation, socket_folder, CONTAINER_SOCKET_FOLDER, arena);
}

/* NVIDIA's container toolkit adds the device files and the driver's libraries. */
static void add_nvidia_gpu(Kubelet__Allocation *allocation, bool by_cdi, char *uuid,
                           struct arena *arena)
{
    if (by_cdi) {
        Kubelet__CdiDevice *cdi = ADD_MESSAGE(arena, allocation, cdi_devices, kubelet__cdi_device);

        cdi->name = message_text(arena, "nvidia.com/gpu=%s", uuid);
    } else {
        Kubelet__Variable *variable = ADD_MESSAGE(arena, allocation, variables, kubelet__variable);

        variable->name = "NVIDIA_VISIBLE_DEVICES";
        variable->value = uuid;
    }
}

static void add_device_file(Kubelet__Allocation *allocation, char *path, struct arena *arena)
{
    Kubelet__DeviceFile *file = ADD_MESSAGE(arena, allocation, device_files, kubelet__device_file);

    file->host_path = file->container_path = path;
    file->permissions = "rw";
}

static int add_amd_gpu(Kubelet__Allocation *allocation, const char *uuid, struct arena *arena,
                       struct reason *why)
{
    struct kfd_gpu gpus[KFD_GPUS_MAX];
    const size_t count = kfd_list_gpus(gpus);

    for (size_t i = 0; i < count; i++) {
        if (strcmp(gpus[i].uuid, uuid) == 0) {
            add_device_file(allocation, "/dev/kfd", arena);
            add_device_file(allocation,
                            message_text(arena, "/dev/dri/renderD%u", gpus[i].render_minor), arena);
            return 0;
        }
    }
    return fail(why, -ENODEV, "the kernel's driver does not list the AMD GPU %s", uuid);
}

/* A device of the CPU back end needs nothing. */
int allocation_add_gpu(Kubelet__Allocation *allocation, const struct allocation_settings *settings,
                       const Gpuarb__Device *gpu, struct arena *arena, struct reason *why)
{
    if (strcmp(gpu->backend, "hip") == 0)
        return add_amd_gpu(allocation, gpu->uuid, arena, why);
    if (strcmp(gpu->backend, "cuda") == 0)
        add_nvidia_gpu(allocation, settings->nvidia_by_cdi, gpu->uuid, arena);
    return 0;
}
