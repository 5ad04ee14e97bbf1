#include "daemon/state/device.h"

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/array.h"
#include "base/text.h"
#include "base/units.h"
#include "daemon/state/process.h"
#include "daemon/state/shares.h"
#include "proto/packet.h"

static int receive_devices(struct daemon *daemon, const char *backend, int socket,
                           struct reason *why)
{
    int64_t until = clock_now() + daemon->config->driver_timeout_ns;

    for (unsigned index = 0;; index++) {
        struct device *devices;
        struct report report;

        if (packet_wait(socket, POLLIN, until) < 0)
            return fail(why, -ETIMEDOUT, "the driver did not answer within driver_timeout");
        if (packet_receive(socket, &report, sizeof(report), NULL) != sizeof(report))
            return fail(why, -EIO, "the driver crashed while it listed its devices");
        if (report.kind != REPORT_DEVICE) {
            *why = report.done.why;
            return report.done.result;
        }
        devices = reallocarray(daemon->devices, daemon->device_count + 1, sizeof(*devices));
        if (!devices)
            return fail_no_memory(why);
        daemon->devices = devices;
        devices[daemon->device_count] = (struct device){
            .index = (unsigned)daemon->device_count,
            .configured_index = (unsigned)daemon->device_count,
            .backend = backend,
            .backend_index = index,
            .info = report.device,
        };
        daemon->device_count++;
    }
}

static int probe(struct daemon *daemon, const char *backend, struct reason *why)
{
    struct order order = { .kind = ORDER_PROBE, .device.options = daemon->config->backend_options };
    struct child child = { 0 };
    int r = child_spawn(&child, &daemon->loop, why);

    if (r == 0) {
        snprintf(order.device.backend, sizeof(order.device.backend), "%s", backend);
        packet_send(child.socket, &order, sizeof(order), -1);
        r = receive_devices(daemon, backend, child.socket, why);
        if (r == -ETIMEDOUT)
            child_kill(&child);
        shutdown(child.socket, SHUT_RDWR);
    }
    uv_run(&daemon->loop, UV_RUN_DEFAULT);
    return r;
}

static int add_unusable(struct daemon *daemon, const char *backend, const char *name,
                        const struct reason *cause, struct reason *why)
{
    struct unusable_gpu gpu = { .backend = backend, .cause = *cause };

    snprintf(gpu.name, sizeof(gpu.name), "%s", name);
    log_warning("%s: cannot use %s: %s", backend, name, cause->text);
    return array_append((void *)&daemon->unusable_gpus, &daemon->unusable_count, &gpu, sizeof(gpu),
                        why);
}

static int probe_one(struct daemon *daemon, const char *backend, struct reason *why)
{
    int r = probe(daemon, backend, why);

    return r < 0 ? fail_in(why, r, "%s", backend) : 0;
}

/* Falls back on the CPU only if there is no GPU, whether usable or not. */
static int probe_all(struct daemon *daemon, struct reason *why)
{
    static const struct {
        const char *backend, *gpus;
    } vendors[] = { { "hip", "AMD GPUs" }, { "cuda", "NVIDIA GPUs" } };
    struct reason causes[ARRAY_SIZE(vendors)];

    for (size_t i = 0; i < ARRAY_SIZE(vendors); i++) {
        int r = probe(daemon, vendors[i].backend, &causes[i]);

        if (r < 0 && r != -ENODEV &&
            add_unusable(daemon, vendors[i].backend, vendors[i].gpus, &causes[i], why) < 0)
            return -ENOMEM;
    }
    if (daemon->device_count || daemon->unusable_count)
        return 0;
    log_info("no GPU is present, so using the CPU back end (hip: %s; cuda: %s)", causes[0].text,
             causes[1].text);
    return probe_one(daemon, "cpu", why);
}

static bool has_name(const struct device *device, unsigned index, const char *name)
{
    char number[16];

    snprintf(number, sizeof(number), "%u", index);
    return strcmp(name, number) == 0 || strcasecmp(name, device->info.uuid) == 0 ||
           (*name && strcasecmp(name, device->info.alias) == 0);
}

int device_find(struct daemon *daemon, const char *name, struct device **device, struct reason *why)
{
    for (*device = daemon->devices; *device < daemon->devices + daemon->device_count; ++*device)
        if (!*name || has_name(*device, (*device)->index, name))
            return 0;
    *device = NULL;
    return fail(why, -ENODEV, "there is no device %s: give a UUID, or an index below %zu",
                text_quote(name).text, daemon->device_count);
}

int device_find_configured(struct daemon *daemon, const char *name, struct device **device,
                           struct reason *why)
{
    for (*device = daemon->devices; *device < daemon->devices + daemon->device_count; ++*device)
        if (!*name || has_name(*device, (*device)->configured_index, name))
            return 0;
    *device = NULL;
    return fail(why, -ENODEV, "there is no device %s that works", text_quote(name).text);
}

static bool is_allowed(const struct device *device, const struct rule *rule)
{
    const cJSON *name;

    cJSON_ArrayForEach (name, rule->devices)
        if (has_name(device, device->configured_index, name->valuestring))
            return true;
    return !rule->devices;
}

int device_find_allowed(struct daemon *daemon, const struct rule *rule, const char *name,
                        struct device **device, struct reason *why)
{
    int r = device_find(daemon, name, device, why);

    if (r < 0 || is_allowed(*device, rule))
        return r;
    if (*name)
        return fail(why, -EPERM, "device %u is not among those that your rule, %s, allows",
                    (*device)->index, rule->label);
    while (++*device < daemon->devices + daemon->device_count)
        if (is_allowed(*device, rule))
            return 0;
    return fail(why, -EPERM, "your rule, %s, allows no device", rule->label);
}

const char *device_explain_no_preemption(const struct device *device)
{
    if (!device->info.has_time_slices)
        return "only NVIDIA's driver lets a process set its time slice";
    if (!policy_enforces_ranks(device->arbiter.settings.policy))
        return "the daemon's policy does not preempt";
    return device->arbiter.preemption_allowed ? NULL : "the configuration turns it off";
}

void devices_check_rules(struct daemon *daemon)
{
    const struct rules *rules = &daemon->config->rules;
    struct device *device;
    struct reason why;
    const cJSON *name;

    for (size_t i = 0; i < rules->count; i++)
        cJSON_ArrayForEach (name, rules->list[i].devices)
            if (device_find_configured(daemon, name->valuestring, &device, &why) < 0)
                log_warning("%s: %s", rules->list[i].label, why.text);
}

int devices_check_slots(const struct daemon *daemon, const struct classes *classes,
                        struct reason *why)
{
    uint64_t bytes = 0;

    for (size_t i = 0; i < classes->count; i++) {
        const struct service_class *each = &classes->list[i];

        bytes = MIN(bytes + (uint64_t)(each->slots * each->contract.memory_bytes), INT64_MAX);
    }
    for (size_t i = 0; i < daemon->device_count; i++)
        if (bytes > daemon->devices[i].info.memory_bytes)
            return fail(why, -ENOSPC, "the classes' slots need %s of memory, but device %zu has %s",
                        format_bytes(bytes).text, i,
                        format_bytes(daemon->devices[i].info.memory_bytes).text);
    return 0;
}

/* A broken driver does not give the UUIDs of its GPUs, so an unknown name may be one of those. */
static bool has_unidentified_gpu(const struct daemon *daemon)
{
    for (size_t i = 0; i < daemon->device_count; i++)
        if (!*daemon->devices[i].info.uuid)
            return true;
    return daemon->unusable_count > 0;
}

/* Keeps only the devices that the configuration lists, in the order of that list. */
static int keep_configured(struct daemon *daemon, struct reason *why)
{
    const struct config *config = daemon->config;
    struct device *kept = calloc(config->device_count, sizeof(*kept)), *device;
    const bool may_be_missing = has_unidentified_gpu(daemon);
    size_t count = 0;

    if (!kept)
        return fail_no_memory(why);
    for (size_t i = 0; i < config->device_count; i++) {
        int r = device_find(daemon, config->devices[i], &device, why);

        if (r < 0 && may_be_missing) {
            r = add_unusable(daemon, config->backend, config->devices[i],
                             &(struct reason){ "no working driver lists this configured device" },
                             why);
            if (r == 0)
                continue;
        }
        for (size_t earlier = 0; r == 0 && earlier < count; earlier++)
            if (kept[earlier].index == device->index)
                r = fail(why, -EINVAL, "device %u is listed twice", device->index);
        if (r < 0) {
            free(kept);
            return fail_in(why, r, "devices");
        }
        kept[count] = *device;
        kept[count++].configured_index = (unsigned)i;
    }
    free(daemon->devices);
    daemon->devices = kept;
    daemon->device_count = count;
    return 0;
}

/* Moves the devices that failed their probe to the list of unusable GPUs. */
static int keep_working(struct daemon *daemon, struct reason *why)
{
    size_t count = 0;

    for (size_t i = 0; i < daemon->device_count; i++) {
        const struct device *device = &daemon->devices[i];
        const struct device_info *info = &device->info;
        const char *name = device_info_name(info);
        char ordinal[16];

        snprintf(ordinal, sizeof(ordinal), "GPU %u", device->backend_index);
        if (!*info->failure.text)
            daemon->devices[count++] = *device;
        else if (add_unusable(daemon, device->backend, *name ? name : ordinal, &info->failure,
                              why) < 0)
            return -ENOMEM;
    }
    daemon->device_count = count;
    if (count == 0)
        return fail(why, -EIO, "no GPU works (--backend cpu runs without one): %s",
                    daemon->unusable_gpus[0].cause.text);
    return 0;
}

static void put_in_service(struct device *device, unsigned index, const struct config *config)
{
    const struct device_info *info = &device->info;
    const struct arbiter_settings settings = {
        .policy = config->policy,
        .cus = info->cus,
        .priority_levels = info->priority_levels,
        .contexts_overlap = info->contexts_overlap,
        .contexts_block = info->contexts_overlap && !info->runs_host_code,
        .has_time_slices = info->has_time_slices,
        .max_blocking_ns = config->max_blocking_ns,
        .work_limit = 512, /* some tens of microseconds */
    };

    device->index = index;
    list_init(&device->pregranted);
    list_init(&device->runners);
    residency_init(&device->residency, config->evict_after_ns, info->memory_bytes);
    arbiter_init(&device->arbiter, &settings);
    arbiter_allow_preemption(&device->arbiter, config->preemption);
    shares_set_aside(device, &config->rules);
    log_info("device %u: %s (%s, %u CUs, %s)", index, info->name, device->backend, info->cus.count,
             format_bytes(info->memory_bytes).text);
    if (device->configured_index != index)
        log_warning("device %u is still device %u to rules and locks", index,
                    device->configured_index);
    if (*info->cannot_host.text)
        log_warning("device %u serves only leases and the gate: %s", index, info->cannot_host.text);
    if (*info->no_builtin_kernels.text)
        log_warning("device %u: %s", index, info->no_builtin_kernels.text);
}

int devices_discover(struct daemon *daemon, struct reason *why)
{
    const struct config *config = daemon->config;
    int r = strcmp(config->backend, "auto") == 0 ? probe_all(daemon, why)
                                                 : probe_one(daemon, config->backend, why);

    if (r == 0 && config->device_count)
        r = keep_configured(daemon, why);
    if (r == 0)
        r = keep_working(daemon, why);
    if (r == 0)
        r = devices_check_slots(daemon, &config->rules.classes, why);
    for (unsigned i = 0; r == 0 && i < daemon->device_count; i++)
        put_in_service(&daemon->devices[i], i, config);
    if (r == 0)
        devices_check_rules(daemon);
    return r;
}
