#include "daemon/config/config.h"

#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/cgroup.h"
#include "base/cpus.h"
#include "base/log.h"
#include "base/units.h"
#include "core/residency.h"
#include "proto/lease_page.h"

#define CONFIG_MAX_BYTES MIB
#define DAY (86400 * SEC)

const char *const backend_choices[] = { "auto", "hip", "cuda", "cpu", NULL };
static const char *const log_levels[] = { "error", "warning", "info", "debug", NULL };

/*
 * Polling keeps up to three CPUs busy. Under a tight CPU quota, that would get the daemon
 * throttled.
 */
static bool has_cpus_to_spare(void)
{
    const unsigned plenty = 8;

    return usable_cpus() >= plenty && cgroup_cpus(OWN_CGROUPS) >= plenty;
}

static void set_defaults(struct config *config)
{
    *config = (struct config){
        .backend = backend_choices[0],
        .policy = policy_table[0],
        .pod_logs = "/var/log/pods",
        .log_level = LOG_LEVEL_INFO,
        .release_threshold = 256 * MIB,
        .flight_recorder_bytes = 8 * MIB,
        .worker_idle_ns = 60 * SEC,
        .driver_timeout_ns = 300 * SEC,
        .stop_timeout_ns = 10 * SEC,
        .evict_after_ns = DEFAULT_EVICT_AFTER_NS,
        .silence_timeout_ns = 100 * MSEC,
        .max_blocking_ns = DEFAULT_MAX_BLOCKING_NS,
        .auto_poll = has_cpus_to_spare(),
        .preemption = true,
        .rules.otherwise.label = "the default rule",
        .rules.otherwise.uid = ANY_ID,
        .rules.otherwise.gid = ANY_ID,
        .rules.otherwise.engine = ENGINE_NONE,
        .rules.otherwise.max_timeout_ns = 600 * SEC,
        .rules.otherwise.weight = DEFAULT_WEIGHT,
        .rules.otherwise.limits = {
            [QUOTA_CONNECTIONS] = 512,
            [QUOTA_WORKERS] = 64,
            [QUOTA_QUEUES] = 4096,
            [QUOTA_JOBS] = 65536,
            [QUOTA_OBJECTS] = 262144,
            [QUOTA_DESCRIPTORS] = 4096,
            [QUOTA_JOB_MEMORY] = 256 * MIB,
            [QUOTA_DEVICE_MEMORY] = INT64_MAX,
            [QUOTA_PINNED_MEMORY] = sysconf(_SC_PHYS_PAGES) / 2 * sysconf(_SC_PAGESIZE),
        },
    };
}

static int read_cpu(const cJSON *object, struct backend_options *options, const cJSON **culprit,
                    struct reason *why)
{
    int64_t devices = 0, cus = 0, memory = 0;
    const struct json_field fields[] = {
        { "devices", JSON_INTEGER, &devices, .min = 1, .max = DEVICES_MAX },
        { "cus", JSON_INTEGER, &cus, .min = 1, .max = CU_MAX },
        { "memory", JSON_BYTES, &memory, .min = MIB, .max = 4096 * GIB },
    };
    int r = object ? json_read_object_blaming(object, fields, ARRAY_SIZE(fields), culprit, why) : 0;

    *options = (struct backend_options){ (uint32_t)devices, (uint32_t)cus, (uint64_t)memory };
    return r < 0 ? fail_in(why, r, "cpu") : 0;
}

static int read_devices(const cJSON *array, struct config *config, const cJSON **culprit,
                        struct reason *why)
{
    const cJSON *item;

    *culprit = array;
    if (array && !array->child)
        return fail(why, -EINVAL, "devices: the list is empty; leave it out to use them all");
    cJSON_ArrayForEach (item, array) {
        *culprit = item;
        if (!cJSON_IsString(item))
            return fail(why, -EINVAL, "devices: write each index or UUID as a string, like \"0\"");
        if (config->device_count == DEVICES_MAX)
            return fail(why, -E2BIG, "devices: there are more than %d", DEVICES_MAX);
        config->devices[config->device_count++] = item->valuestring;
    }
    return 0;
}

static int read_lock(const cJSON *object, struct lock_target *target, const cJSON **culprit,
                     struct reason *why)
{
    const char *device = "0", *mask = NULL;
    const struct json_field fields[] = {
        { "device", JSON_STRING, .value = (void *)&device },
        { "cu_mask", JSON_STRING, .value = (void *)&mask },
    };
    int r = json_read_object_blaming(object, fields, ARRAY_SIZE(fields), culprit, why);

    if (r < 0)
        return r;
    if (strlen(device) > NAME_MAX_BYTES)
        return fail(why, -ENAMETOOLONG, "\"device\" is too long for an index or a UUID");
    snprintf(target->device, sizeof(target->device), "%s", device);
    return mask ? cu_set_parse(&target->cus, mask, why) : 0;
}

static int read_locks(const cJSON *array, struct lock_targets *locks, const cJSON **culprit,
                      struct reason *why)
{
    const cJSON *item;

    memset(locks, 0, sizeof(*locks));
    *culprit = array;
    if (cJSON_GetArraySize(array) > SHIM_LOCKS)
        return fail(why, -E2BIG, "locks: there are only %d", SHIM_LOCKS);
    cJSON_ArrayForEach (item, array) {
        int r = read_lock(item, &locks->list[locks->count], culprit, why);

        if (r < 0)
            return fail_in(why, r, "locks[%zu]", locks->count);
        locks->count++;
    }
    return 0;
}

static int read_config(struct config *config, const cJSON **culprit, struct reason *why)
{
    const cJSON *devices = NULL, *cpu = NULL, *limits = NULL, *rules = NULL, *locks = NULL;
    const cJSON *classes = NULL;
    int backend = 0, policy = 0;
    const struct json_field fields[] = {
        { "socket", JSON_STRING, .value = (void *)&config->socket },
        { "backend", JSON_CHOICE, &backend, .choices = backend_choices },
        { "policy", JSON_CHOICE, &policy, .choices = policy_names },
        { "log_level", JSON_CHOICE, &config->log_level, .choices = log_levels },
        { "devices", JSON_ARRAY, .value = (void *)&devices },
        { "release_threshold", JSON_BYTES, .value = &config->release_threshold },
        { "flight_recorder", JSON_BYTES, &config->flight_recorder_bytes, .max = GIB },
        { "worker_idle", JSON_DURATION, &config->worker_idle_ns, .max = 365 * DAY },
        { "driver_timeout", JSON_DURATION, &config->driver_timeout_ns, .min = MSEC, .max = DAY },
        { "stop_timeout", JSON_DURATION, &config->stop_timeout_ns, .max = DAY },
        { "silence_timeout", JSON_DURATION, &config->silence_timeout_ns,
          .min = 2 * LEASE_HEARTBEAT_NS, .max = DAY },
        { "evict_after", JSON_DURATION, &config->evict_after_ns, .min = 100 * MSEC,
          .max = 365 * DAY },
        { "default_timeout", JSON_DURATION, &config->default_timeout_ns, .min = MSEC, .max = DAY },
        { "max_timeout", JSON_DURATION, &config->rules.otherwise.max_timeout_ns, .min = MSEC,
          .max = DAY },
        { "max_blocking", JSON_DURATION, &config->max_blocking_ns, .min = USEC, .max = DAY },
        { "auto_poll", JSON_BOOL, .value = &config->auto_poll },
        { "preemption", JSON_BOOL, .value = &config->preemption },
        { "cpu", JSON_OBJECT, .value = (void *)&cpu },
        { "limits", JSON_OBJECT, .value = (void *)&limits },
        { "locks", JSON_ARRAY, .value = (void *)&locks },
        { "pod_logs", JSON_STRING, .value = (void *)&config->pod_logs },
        { "classes", JSON_OBJECT, .value = (void *)&classes },
        { "rules", JSON_ARRAY, .value = (void *)&rules },
    };
    int r = json_read_object_blaming(config->tree, fields, ARRAY_SIZE(fields), culprit, why);

    config->backend = backend_choices[backend];
    config->policy = policy_table[policy];
    if (r == 0 && config->default_timeout_ns > config->rules.otherwise.max_timeout_ns) {
        *culprit = cJSON_GetObjectItemCaseSensitive(config->tree, "default_timeout");
        r = fail(why, -ERANGE, "\"default_timeout\" is more than \"max_timeout\", %s",
                 format_duration(config->rules.otherwise.max_timeout_ns).text);
    }
    if (r == 0)
        r = read_devices(devices, config, culprit, why);
    if (r == 0)
        r = read_locks(locks, &config->locks, culprit, why);
    if (r == 0)
        r = read_cpu(cpu, &config->backend_options, culprit, why);
    if (r == 0)
        r = rule_limits_read(limits, config->rules.otherwise.limits, culprit, why);
    if (r == 0)
        r = classes_read(classes, &config->rules.classes, culprit, why);
    return r < 0 ? r : rules_read(rules, &config->rules, culprit, why);
}

static int parse_file(struct config *config, FILE *file, const char *path, struct reason *why)
{
    char *text = malloc(CONFIG_MAX_BYTES + 1);
    const cJSON *culprit = NULL;
    unsigned line = 0; /* stays 0 for an error that has no line */
    size_t size;
    int r;

    if (!text)
        return fail_no_memory(why);
    size = fread(text, 1, CONFIG_MAX_BYTES + 1, file);
    if (ferror(file))
        r = fail_errno(why, "cannot read it");
    else if (size > CONFIG_MAX_BYTES)
        r = fail(why, -EFBIG, "a configuration takes at most 1 MiB");
    else
        r = json_parse(text, size, &config->tree, &line, why);
    if (r == 0) {
        r = read_config(config, &culprit, why);
        line = r < 0 && culprit ? json_line_of(culprit, config->tree, text, size) : 0;
    }
    if (r == 0)
        config_warnings_find(&config->warnings, config->tree, path, text, size);
    free(text);
    if (r < 0 && line)
        return fail_in(why, r, "%s:%u", path, line);
    return r < 0 ? fail_in(why, r, "%s", path) : 0;
}

/* A file that only root can read passes root's check, and then fails in the service. */
static int fail_to_open(const char *path, struct reason *why)
{
    int error = errno;
    const struct passwd *user = error == EACCES ? getpwuid(geteuid()) : NULL;

    errno = error;
    if (user)
        return fail_errno(why, "cannot open %s as the user %s", path, user->pw_name);
    return fail_errno(why, "cannot open %s", path);
}

int config_load(struct config *config, const char *path, struct reason *why)
{
    int r = 0;

    set_defaults(config);
    if (path) {
        FILE *file = fopen(path, "re");

        if (!file)
            return fail_to_open(path, why);
        snprintf(config->path, sizeof(config->path), "%s", path);
        r = parse_file(config, file, path, why);
        fclose(file);
    }
    if (!config->default_timeout_ns)
        config->default_timeout_ns = MIN(10 * SEC, config->rules.otherwise.max_timeout_ns);
    return r;
}

void config_free(struct config *config)
{
    cJSON_Delete(config->tree);
    free(config->rules.list);
    free(config->rules.classes.list);
}
