#include "daemon/server/config.h"

#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/json.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "proto/limits.h"

#define CONFIG_MAX_BYTES MIB
#define DAY (86400 * SEC)

const char *const quota_names[] = {
    "connections", "workers",    "queues",        "jobs",          "objects",
    "descriptors", "job_memory", "device_memory", "pinned_memory", NULL,
};
const char *const policy_names[] = { "arbiter", "fifo", "off", NULL };
const char *const backend_choices[] = { "auto", "hip", "cuda", "cpu", NULL };
static const char *const log_levels[] = { "error", "warning", "info", "debug", NULL };

static void set_defaults(struct config *config)
{
    *config = (struct config){
        .backend = backend_choices[0],
        .log_level = LOG_LEVEL_INFO,
        .release_threshold = 256 * MIB,
        .flight_recorder_bytes = 8 * MIB,
        .worker_idle_ns = 60 * SEC,
        .driver_timeout_ns = 300 * SEC,
        .stop_timeout_ns = 10 * SEC,
        .max_timeout_ns = 600 * SEC,
        .max_blocking_ns = DEFAULT_MAX_BLOCKING_NS,
        .default_rule.weight = DEFAULT_WEIGHT,
        .default_rule.limits = {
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

static int read_limits(const cJSON *object, int64_t limits[QUOTA_COUNT], struct reason *why)
{
    struct json_field fields[QUOTA_COUNT];
    int r;

    for (int i = 0; i < QUOTA_COUNT; i++)
        fields[i] = (struct json_field){
            .key = quota_names[i],
            .type = i < QUOTA_JOB_MEMORY ? JSON_INTEGER : JSON_BYTES,
            .value = &limits[i],
        };
    r = object ? json_read_object(object, fields, QUOTA_COUNT, why) : 0;
    return r < 0 ? fail_in(why, r, "limits") : 0;
}

static int read_cpu(const cJSON *object, struct backend_options *options, struct reason *why)
{
    int64_t devices = 0, cus = 0, memory = 0;
    const struct json_field fields[] = {
        { "devices", JSON_INTEGER, &devices, .min = 1, .max = DEVICES_MAX },
        { "cus", JSON_INTEGER, &cus, .min = 1, .max = CU_MAX },
        { "memory", JSON_BYTES, &memory, .min = MIB, .max = 4096 * GIB },
    };
    int r = object ? json_read_object(object, fields, ARRAY_SIZE(fields), why) : 0;

    *options = (struct backend_options){ (uint32_t)devices, (uint32_t)cus, (uint64_t)memory };
    return r < 0 ? fail_in(why, r, "cpu") : 0;
}

static int read_devices(const cJSON *array, struct config *config, struct reason *why)
{
    const cJSON *item;

    if (array && !array->child)
        return fail(why, -EINVAL, "devices: the list is empty; leave it out to use them all");
    cJSON_ArrayForEach (item, array) {
        if (!cJSON_IsString(item))
            return fail(why, -EINVAL, "devices: write each index or UUID as a string, like \"0\"");
        if (config->device_count == DEVICES_MAX)
            return fail(why, -E2BIG, "devices: there are more than %d", DEVICES_MAX);
        config->devices[config->device_count++] = item->valuestring;
    }
    return 0;
}

static int read_user(const cJSON *user, uid_t *uid, struct reason *why)
{
    const struct passwd *account;
    double number = user->valuedouble;
    char *end = NULL;

    if (cJSON_IsString(user)) {
        account = getpwnam(user->valuestring);
        number = account ? account->pw_uid : (double)strtoll(user->valuestring, &end, 10);
        if (end && (*end || end == user->valuestring))
            return fail(why, -ENOENT, "there is no user %s", text_quote(user->valuestring).text);
    } else if (!cJSON_IsNumber(user)) {
        number = -1;
    }
    if (number < 0 || number >= UINT32_MAX || number != (uid_t)number)
        return fail(why, -EINVAL, "\"user\" must be a name or a uid");
    *uid = (uid_t)number;
    return 0;
}

static const char *disagreement(const struct rule *a, const struct rule *b)
{
    if (a->weight != b->weight)
        return "another weight";
    if (a->cap != b->cap)
        return "another cap";
    return memcmp(a->limits, b->limits, sizeof(a->limits)) != 0 ? "other limits" : NULL;
}

/* A tenant has one quota and one share, and a user one rule. */
static int check_against(const struct rule *rule, const struct rule *earlier, struct reason *why)
{
    const char *difference = disagreement(rule, earlier);

    if (rule->uid == earlier->uid)
        return fail(why, -EINVAL, "an earlier rule is for the same user");
    if (difference && rule->tenant && earlier->tenant && strcmp(rule->tenant, earlier->tenant) == 0)
        return fail(why, -EINVAL, "an earlier rule gives tenant %s %s",
                    text_quote(rule->tenant).text, difference);
    return 0;
}

static int read_rule(const cJSON *object, struct config *config, struct reason *why)
{
    struct rule rule = config->default_rule;
    const cJSON *user = NULL, *limits = NULL;
    const struct json_field fields[] = {
        { "user", JSON_ANY, (void *)&user, .required = true },
        { "tenant", JSON_STRING, .value = (void *)&rule.tenant },
        { "max_priority", JSON_INTEGER, &rule.max_priority, .min = PRIORITY_MIN,
          .max = PRIORITY_MAX },
        { "busy_poll", JSON_BOOL, .value = &rule.busy_poll },
        { "reservations", JSON_BOOL, .value = &rule.reservations },
        { "exclusive", JSON_BOOL, .value = &rule.exclusive },
        { "weight", JSON_INTEGER, &rule.weight, .min = 1, .max = WEIGHT_MAX },
        { "cap", JSON_INTEGER, &rule.cap, .min = 1, .max = 100 },
        { "limits", JSON_OBJECT, .value = (void *)&limits },
    };
    int r = json_read_object(object, fields, ARRAY_SIZE(fields), why);

    if (r == 0)
        r = read_user(user, &rule.uid, why);
    if (r == 0)
        r = read_limits(limits, rule.limits, why);
    if (r == 0 && rule.tenant &&
        (!*rule.tenant || strlen(rule.tenant) > NAME_MAX_BYTES || !text_is_plain(rule.tenant) ||
         strchr(rule.tenant, ':')))
        r = fail(why, -EINVAL, "\"tenant\" takes 1 to %d bytes of plain text with no colon",
                 NAME_MAX_BYTES);
    for (size_t i = 0; r == 0 && i < config->rule_count; i++)
        r = check_against(&rule, &config->rules[i], why);
    if (r < 0)
        return fail_in(why, r, "rules[%zu]", config->rule_count);
    config->rules[config->rule_count++] = rule;
    return 0;
}

static int read_rules(const cJSON *array, struct config *config, struct reason *why)
{
    const cJSON *item;

    config->rules = calloc((size_t)cJSON_GetArraySize(array) + 1, sizeof(*config->rules));
    if (!config->rules)
        return fail_no_memory(why);
    cJSON_ArrayForEach (item, array) {
        int r = read_rule(item, config, why);

        if (r < 0)
            return r;
    }
    return 0;
}

static int read_config(struct config *config, struct reason *why)
{
    const cJSON *devices = NULL, *cpu = NULL, *limits = NULL, *rules = NULL, *locks = NULL;
    int backend = 0, policy = POLICY_ARBITER;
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
        { "default_timeout", JSON_DURATION, &config->default_timeout_ns, .min = MSEC, .max = DAY },
        { "max_timeout", JSON_DURATION, &config->max_timeout_ns, .min = MSEC, .max = DAY },
        { "max_blocking", JSON_DURATION, &config->max_blocking_ns, .min = USEC, .max = DAY },
        { "cpu", JSON_OBJECT, .value = (void *)&cpu },
        { "limits", JSON_OBJECT, .value = (void *)&limits },
        { "locks", JSON_ARRAY, .value = (void *)&locks },
        { "rules", JSON_ARRAY, .value = (void *)&rules },
    };
    int r = json_read_object(config->tree, fields, ARRAY_SIZE(fields), why);

    config->backend = backend_choices[backend];
    config->policy = (enum policy)policy;
    if (r == 0 && config->default_timeout_ns > config->max_timeout_ns)
        r = fail(why, -ERANGE, "\"default_timeout\" is more than \"max_timeout\", %s",
                 format_duration(config->max_timeout_ns).text);
    if (r == 0)
        r = read_devices(devices, config, why);
    if (r == 0)
        r = lock_places_read(locks, &config->locks, why);
    if (r == 0)
        r = read_cpu(cpu, &config->backend_options, why);
    if (r == 0)
        r = read_limits(limits, config->default_rule.limits, why);
    return r < 0 ? r : read_rules(rules, config, why);
}

static int parse_file(struct config *config, FILE *file, const char *path, struct reason *why)
{
    char *text = malloc(CONFIG_MAX_BYTES + 1);
    unsigned line = 0;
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
    free(text);
    if (r < 0 && line)
        return fail_in(why, r, "%s:%u", path, line);
    if (r == 0)
        r = read_config(config, why);
    return r < 0 ? fail_in(why, r, "%s", path) : 0;
}

int config_load(struct config *config, const char *path, struct reason *why)
{
    int r = 0;

    set_defaults(config);
    if (path) {
        FILE *file = fopen(path, "re");

        if (!file)
            return fail_errno(why, "cannot open %s", path);
        snprintf(config->path, sizeof(config->path), "%s", path);
        r = parse_file(config, file, path, why);
        fclose(file);
    }
    if (!config->default_timeout_ns)
        config->default_timeout_ns = MIN(10 * SEC, config->max_timeout_ns);
    return r;
}

void config_free(struct config *config)
{
    cJSON_Delete(config->tree);
    free(config->rules);
}

const struct rule *config_rule_for(const struct config *config, uid_t uid)
{
    for (size_t i = 0; i < config->rule_count; i++)
        if (config->rules[i].uid == uid)
            return &config->rules[i];
    return &config->default_rule;
}
