#include "client/kubernetes/resource.h"

#include <dirent.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/hash.h"
#include "base/map.h"
#include "client/kubernetes/grpc.h"
#include "proto/limits.h"

#define RESOURCE_PREFIX "gpuarb.io/"
#define SOCKET_PREFIX "gpuarb-"

struct class_resource {
    struct list in_offer;
    const struct node_offer *offer;
    struct grpc_server *server;
    uint64_t listed; /* the hash_slots() of the list that every watcher has; 0 if some may lag */
    char name[sizeof(RESOURCE_PREFIX) + NAME_MAX_BYTES];
};

/* Returns NULL if the class has gone or has no slots. */
static const Gpuarb__ClassStatus *class_of(const struct class_resource *resource)
{
    const Gpuarb__Status *status = resource->offer->status;
    const char *name = resource->name + strlen(RESOURCE_PREFIX);

    for (size_t i = 0; i < status->n_classes; i++)
        if (status->classes[i]->slots && strcmp(status->classes[i]->contract->name, name) == 0)
            return status->classes[i];
    return NULL;
}

/* A slot's id is "UUID/NUMBER". The kubelet stores it, so it must mean the same after a restart. */
static bool is_slot_of(const char *id, const Gpuarb__Device *gpu)
{
    const size_t length = strlen(gpu->uuid);

    return strncmp(id, gpu->uuid, length) == 0 && id[length] == '/';
}

/* Registration */

static const void *get_info(void *context, const void *request, struct arena *arena,
                            struct reason *why)
{
    static char *versions[] = { "v1beta1" };
    struct class_resource *resource = context;
    Kubelet__PluginInfo *info = NEW_MESSAGE(arena, kubelet__plugin_info);

    (void)request, (void)why;
    info->type = "DevicePlugin";
    info->name = resource->name;
    info->versions = versions;
    info->n_versions = ARRAY_SIZE(versions);
    return info;
}

static const void *note_registration(void *context, const void *request, struct arena *arena,
                                     struct reason *why)
{
    const struct class_resource *resource = context;
    const Kubelet__RegistrationStatus *status = request;

    (void)why;
    if (status->registered)
        warnx("the kubelet has registered %s", resource->name);
    else
        warnx("the kubelet has refused %s: %s", resource->name, status->error);
    return NEW_MESSAGE(arena, kubelet__empty);
}

static const void *get_options(void *context, const void *request, struct arena *arena,
                               struct reason *why)
{
    Kubelet__Options *options = NEW_MESSAGE(arena, kubelet__options);

    (void)context, (void)request, (void)why;
    options->has_preferences = true;
    return options;
}

/* Slots */

/* The scheduler places no pod on unhealthy slots, but the pods that have them keep running. */
static bool is_healthy(const struct class_resource *resource)
{
    return resource->offer->daemon_answers && *class_of(resource)->socket_folder;
}

/* Hashes everything on which the reply of list_slots() depends. */
static uint64_t hash_slots(const struct class_resource *resource)
{
    const Gpuarb__Status *status = resource->offer->status;
    uint64_t hash = hash_mix(hash_mix(0, is_healthy(resource)), class_of(resource)->slots);

    for (size_t gpu = 0; gpu < status->n_devices; gpu++)
        hash = hash_bytes(hash, status->devices[gpu]->uuid, strlen(status->devices[gpu]->uuid));
    return hash | 1;
}

static const void *list_slots(void *context, const void *request, struct arena *arena,
                              struct reason *why)
{
    const struct class_resource *resource = context;
    const Gpuarb__Status *status = resource->offer->status;
    const Gpuarb__ClassStatus *offered = class_of(resource);
    const bool healthy = is_healthy(resource);
    Kubelet__Slots *list = NEW_MESSAGE(arena, kubelet__slots);

    (void)request, (void)why;
    for (size_t gpu = 0; gpu < status->n_devices; gpu++) {
        for (uint32_t number = 0; number < offered->slots; number++) {
            Kubelet__Slot *slot = ADD_MESSAGE(arena, list, slots, kubelet__slot);

            slot->id = message_text(arena, "%s/%u", status->devices[gpu]->uuid, number);
            slot->health = healthy ? "Healthy" : "Unhealthy";
        }
    }
    return list;
}

struct free_slots {
    size_t count;
    char **last;
};

/* A GPU's UUID and the ids of its slots have the same key. */
static uint64_t gpu_key(const char *text)
{
    return hash_bytes(0, text, strcspn(text, "/")) | 1;
}

/* Returns a slot of the first GPU that has the most of these slots, or NULL if there are none. */
static char **slot_of_emptiest_gpu(const Gpuarb__Status *status, const Kubelet__SlotIds *available)
{
    struct free_slots *of_gpu = calloc(status->n_devices + 1, sizeof(*of_gpu)), best = { 0 };
    struct map by_key = { 0 };

    for (size_t gpu = 0; gpu < status->n_devices; gpu++)
        if (!of_gpu || map_put(&by_key, gpu_key(status->devices[gpu]->uuid), &of_gpu[gpu]) < 0)
            errx(EXIT_FAILURE, "out of memory");
    for (size_t i = 0; i < available->n_ids; i++) {
        struct free_slots *slots = map_get(&by_key, gpu_key(available->ids[i]));

        if (slots)
            *slots = (struct free_slots){ slots->count + 1, &available->ids[i] };
    }
    for (size_t gpu = 0; gpu < status->n_devices; gpu++)
        if (of_gpu[gpu].count > best.count)
            best = of_gpu[gpu];
    map_clear(&by_key);
    free(of_gpu);
    return best.last;
}

/* Left alone, the kubelet could put two pods on one GPU while another GPU is idle. */
static const void *prefer_slots(void *context, const void *request, struct arena *arena,
                                struct reason *why)
{
    const struct class_resource *resource = context;
    const Kubelet__ContainerSlots *available = request;
    Kubelet__ContainerSlots *reply = NEW_MESSAGE(arena, kubelet__container_slots);

    (void)why;
    for (size_t i = 0; i < available->n_containers; i++) {
        Kubelet__SlotIds *preferred = ADD_MESSAGE(arena, reply, containers, kubelet__slot_ids);

        preferred->ids = slot_of_emptiest_gpu(resource->offer->status, available->containers[i]);
        preferred->n_ids = preferred->ids ? 1 : 0;
    }
    return reply;
}

static int allocate_slot(const struct class_resource *resource, const Kubelet__SlotIds *chosen,
                         Kubelet__Allocation *allocation, struct arena *arena, struct reason *why)
{
    const struct node_offer *offer = resource->offer;
    const char *socket_folder = class_of(resource)->socket_folder;

    if (chosen->n_ids != 1)
        return fail(why, -EINVAL, "a container may ask for only one %s", resource->name);
    if (!*socket_folder)
        return fail(why, -ENOENT, "gpuarbd has no socket for %s", resource->name);
    allocation_add_gate(allocation, &offer->settings, socket_folder, arena);
    for (size_t i = 0; i < offer->status->n_devices; i++)
        if (is_slot_of(chosen->ids[0], offer->status->devices[i]))
            return allocation_add_gpu(allocation, &offer->settings, offer->status->devices[i],
                                      arena, why);
    return fail(why, -ENODEV, "gpuarbd does not serve the GPU of slot %s", chosen->ids[0]);
}

static const void *allocate_slots(void *context, const void *request, struct arena *arena,
                                  struct reason *why)
{
    const Kubelet__ContainerSlots *chosen = request;
    Kubelet__Allocations *reply = NEW_MESSAGE(arena, kubelet__allocations);

    for (size_t i = 0; i < chosen->n_containers; i++) {
        Kubelet__Allocation *added = ADD_MESSAGE(arena, reply, containers, kubelet__allocation);

        if (allocate_slot(context, chosen->containers[i], added, arena, why) < 0)
            return NULL;
    }
    return reply;
}

#define REGISTRATION "/pluginregistration.Registration/"
#define DEVICE_PLUGIN "/v1beta1.DevicePlugin/"

static const struct grpc_method methods[] = {
    { REGISTRATION "GetInfo", &kubelet__empty__descriptor, .answer = get_info },
    { REGISTRATION "NotifyRegistrationStatus", &kubelet__registration_status__descriptor,
      .answer = note_registration },
    { DEVICE_PLUGIN "GetDevicePluginOptions", &kubelet__empty__descriptor, .answer = get_options },
    { DEVICE_PLUGIN "ListAndWatch", &kubelet__empty__descriptor, .answer = list_slots,
      .streams = true },
    { DEVICE_PLUGIN "GetPreferredAllocation", &kubelet__container_slots__descriptor,
      .answer = prefer_slots },
    { DEVICE_PLUGIN "Allocate", &kubelet__container_slots__descriptor, .answer = allocate_slots },
    { NULL },
};

/* The set of resources */

static bool is_offered(const struct node_offer *offer, const char *class_name)
{
    list_for_each (resource, &offer->resources, struct class_resource, in_offer)
        if (strcmp(resource->name + strlen(RESOURCE_PREFIX), class_name) == 0)
            return true;
    return false;
}

static int open_resource(struct node_offer *offer, const char *class_name, struct reason *why)
{
    struct class_resource *resource = calloc(1, sizeof(*resource));
    char path[PATH_MAX];

    if (!resource)
        return fail_no_memory(why);
    resource->offer = offer;
    snprintf(resource->name, sizeof(resource->name), RESOURCE_PREFIX "%s", class_name);
    snprintf(path, sizeof(path), "%s/" SOCKET_PREFIX "%s", offer->registry, class_name);
    resource->server = grpc_server_open(offer->loop, path, methods, resource, why);
    if (!resource->server) {
        free(resource);
        return -EIO;
    }
    list_append(&offer->resources, &resource->in_offer);
    warnx("offering %s", resource->name);
    return 0;
}

static void close_resource(struct class_resource *resource)
{
    warnx("withdrawing %s", resource->name);
    grpc_server_close(resource->server);
    list_remove(&resource->in_offer);
    free(resource);
}

/* A list can have tens of thousands of slots, so it is built again only after a change. */
static void tell_watchers(struct class_resource *resource)
{
    const uint64_t hash = hash_slots(resource);

    if (hash != resource->listed)
        resource->listed = grpc_server_refresh(resource->server) ? hash : 0;
}

int resources_update(struct node_offer *offer, struct reason *why)
{
    int r = 0;

    for (size_t i = 0; r == 0 && offer->status && i < offer->status->n_classes; i++) {
        const Gpuarb__ClassStatus *each = offer->status->classes[i];

        if (each->slots && !is_offered(offer, each->contract->name))
            r = open_resource(offer, each->contract->name, why);
    }
    list_for_each_safe (resource, &offer->resources, struct class_resource, in_offer) {
        if (class_of(resource))
            tell_watchers(resource);
        else
            close_resource(resource);
    }
    return r;
}

void resources_close(struct node_offer *offer)
{
    list_for_each_safe (resource, &offer->resources, struct class_resource, in_offer)
        close_resource(resource);
}

DIR *registry_claim(const char *registry, struct reason *why)
{
    DIR *folder = opendir(registry);
    const int fd = folder ? dirfd(folder) : -1;
    const struct dirent *entry;

    if (fd < 0) {
        reason_from_errno(why, "cannot open the kubelet's registry of plugins, %s", registry);
        return NULL;
    }
    if (flock(fd, LOCK_EX | LOCK_NB) < 0) {
        reason_from_errno(why, "another gpuarb-device-plugin seems to use %s", registry);
        closedir(folder);
        return NULL;
    }
    while ((entry = readdir(folder)))
        if (strncmp(entry->d_name, SOCKET_PREFIX, strlen(SOCKET_PREFIX)) == 0)
            unlinkat(fd, entry->d_name, 0);
    return folder;
}
