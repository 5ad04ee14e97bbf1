#include "client/lab/scenario/config.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "client/ctl/command.h"
#include "client/lab/scenario/fields.h"

#define CONFIG_MAX_BYTES MIB
#define ANY_INTEGER .min = INT64_MIN, .max = INT64_MAX
#define ABSENT INT64_MIN

/* The top-level settings that entries inherit. */
struct entry_defaults {
    int64_t max_iterations;
    int64_t max_time_ns;
    bool pin_cpus;
    cpu_set_t allowed_cores;
    int last_core;
};

static int choose_core(struct scenario_entry *entry, struct entry_defaults *top, struct reason *why)
{
    if (top->pin_cpus) {
        do
            top->last_core = (top->last_core + 1) % CPU_SETSIZE;
        while (!CPU_ISSET(top->last_core, &top->allowed_cores));
        entry->cpu_core = top->last_core;
    } else if (entry->cpu_core != -1 && !CPU_ISSET((size_t)entry->cpu_core, &top->allowed_cores)) {
        return fail(why, -ERANGE, "\"cpu_core\": this process may not run on core %jd",
                    (intmax_t)entry->cpu_core);
    }
    return 0;
}

static int inherit(struct scenario_entry *entry, const struct scenario_config *config,
                   struct entry_defaults *top, struct reason *why)
{
    if (entry->max_iterations != ABSENT && config->sync_every_iteration)
        return fail(why, -EINVAL,
                    "\"max_iterations\": with sync_every_iteration, only the top level may set it");
    if (entry->max_iterations < 0)
        entry->max_iterations = top->max_iterations;
    if (entry->max_time_ns == 0)
        entry->max_time_ns = top->max_time_ns;
    return choose_core(entry, top, why);
}

static int read_entry(struct scenario_entry *entry, const cJSON *object, struct reason *why)
{
    const cJSON *threads = NULL, *blocks = NULL, *mask = NULL;
    const struct json_field fields[] = {
        { "filename", JSON_STRING, &entry->filename, .required = true },
        { "log_name", JSON_STRING, &entry->log_name, .required = true },
        { "label", JSON_STRING, .value = &entry->label },
        { "thread_count", JSON_ANY, &threads, .required = true },
        { "block_count", JSON_ANY, &blocks, .required = true },
        { "additional_info", JSON_ANY, .value = &entry->work.info },
        { "max_iterations", JSON_INTEGER, &entry->max_iterations, ANY_INTEGER },
        { "max_time", JSON_DURATION, .value = &entry->max_time_ns },
        { "release_time", JSON_DURATION, .value = &entry->release_ns },
        { "initialization_delay", JSON_DURATION, .value = &entry->initialization_delay_ns },
        { "job_deadline", JSON_DURATION, &entry->deadline_ns, .min = 1 },
        { "period", JSON_DURATION, &entry->period_ns, .min = 1 },
        { "priority", JSON_INTEGER, &entry->priority, .min = PRIORITY_MIN, .max = PRIORITY_MAX },
        { "cpu_core", JSON_INTEGER, &entry->cpu_core, ANY_INTEGER },
        { "compute_unit_mask", JSON_ANY, .value = &mask },
    };
    int r;

    *entry = (struct scenario_entry){ .max_iterations = ABSENT, .cpu_core = -1 };
    r = fields_read(object, fields, ARRAY_SIZE(fields), why);
    if (r == 0)
        r = fields_read_shape(threads, "thread_count", entry->work.threads, why);
    if (r == 0)
        r = fields_read_shape(blocks, "block_count", entry->work.blocks, why);
    if (r == 0)
        r = mask_read(mask, &entry->mask, why);
    if (r == 0)
        r = work_read(&entry->work, entry->filename, why);
    if (r == 0 && mask && entry->work.workload == &dummy_lock_gpu_workload) {
        notice("ignoring the compute_unit_mask of dummy_lock_gpu, which takes the whole device");
        entry->mask = (struct written_mask){ 0 };
    }
    return r;
}

static bool name_is_taken(const struct scenario_entry *first, const struct scenario_entry *entry)
{
    while (strcmp(first->name, entry->name) != 0)
        first++;
    return first != entry;
}

static void give_name(const struct scenario_entry *first, struct scenario_entry *entry)
{
    bool labelled = entry->label && *entry->label;
    const char *name = labelled ? entry->label : basename(entry->filename);
    size_t room = NAME_MAX_BYTES - strlen("#1000000");
    int length = (int)text_length_within(name, labelled ? room : MIN(strcspn(name, "."), room));

    snprintf(entry->name, sizeof(entry->name), "%.*s", length ? length : 1, length ? name : "?");
    length = (int)strlen(text_make_plain(entry->name));
    for (unsigned copy = 2; name_is_taken(first, entry); copy++)
        snprintf(entry->name + length, sizeof(entry->name) - (size_t)length, "#%u", copy);
}

static int read_entries(struct scenario_config *config, const cJSON *plugins,
                        struct entry_defaults *top, struct reason *why)
{
    if (!plugins->child)
        return fail(why, -EINVAL, "\"plugins\" is empty");
    if (sched_getaffinity(0, sizeof(top->allowed_cores), &top->allowed_cores) < 0)
        return fail_errno(why, "cannot tell which cores this process may use");
    config->entries = calloc((size_t)cJSON_GetArraySize(plugins), sizeof(*config->entries));
    if (!config->entries)
        return fail_no_memory(why);
    for (const cJSON *object = plugins->child; object; object = object->next) {
        struct scenario_entry *entry = &config->entries[config->entry_count];
        int r = read_entry(entry, object, why);

        if (r == 0)
            r = inherit(entry, config, top, why);
        if (r < 0)
            return fail_in(why, r, "plugins[%zu]", config->entry_count);
        config->entry_count++;
    }
    return 0;
}

/*
 * Describes a syntax error. Scenarios are parsed with plain cJSON, which accepts more than
 * json_parse() does but gives poorer error messages.
 */
static int explain_syntax(const char *text, struct reason *why)
{
    unsigned line;
    cJSON *tree;
    int r = json_parse(text, strlen(text), &tree, &line, why);

    cJSON_Delete(tree);
    return r < 0 ? fail_in(why, r, "line %u", line) : fail_no_memory(why);
}

/* NOLINTNEXTLINE(misc-no-recursion): no deeper than levels. */
static bool nests_beyond(const cJSON *item, int levels)
{
    if (levels == 0)
        return cJSON_IsArray(item) || cJSON_IsObject(item);
    for (const cJSON *child = item->child; child; child = child->next)
        if (nests_beyond(child, levels - 1))
            return true;
    return false;
}

int scenario_config_parse(struct scenario_config *config, const char *text, struct reason *why)
{
    struct entry_defaults top = { 0 };
    const cJSON *plugins = NULL;
    const char *unused;
    const struct json_field fields[] = {
        { "name", JSON_STRING, &config->name, .required = true },
        { "max_iterations", JSON_INTEGER, &top.max_iterations, .required = true },
        { "max_time", JSON_DURATION, &top.max_time_ns, .required = true },
        { "gpu_device_id", JSON_INTEGER, &config->device, .max = INT32_MAX, .required = true },
        { "plugins", JSON_ARRAY, &plugins, .required = true },
        { "use_processes", JSON_BOOL, .value = &config->use_processes },
        { "base_result_directory", JSON_STRING, .value = &unused },
        { "pin_cpus", JSON_BOOL, .value = &top.pin_cpus },
        { "do_warmup", JSON_BOOL, .value = &config->do_warmup },
        { "sync_every_iteration", JSON_BOOL, .value = &config->sync_every_iteration },
        { "omit_block_times", JSON_BOOL, .value = &config->omit_block_times },
    };
    int r;

    *config = (struct scenario_config){ .tree = cJSON_Parse(text) };
    if (!config->tree || nests_beyond(config->tree, JSON_DEPTH_MAX))
        return explain_syntax(text, why);
    if (cJSON_HasObjectItem(config->tree, "benchmarks") &&
        !cJSON_HasObjectItem(config->tree, "plugins"))
        return fail(why, -ENOTSUP,
                    "this is the format of the CUDA Scheduling Examiner: a scenario has the HIP "
                    "Plugin Framework's, with \"plugins\" for \"benchmarks\" and \"gpu_device_id\" "
                    "for \"cuda_device\"");
    r = fields_read(config->tree, fields, ARRAY_SIZE(fields), why);
    if (r == 0)
        r = read_entries(config, plugins, &top, why);
    for (size_t i = 0; r == 0 && i < config->entry_count; i++)
        give_name(config->entries, &config->entries[i]);
    return r;
}

int scenario_config_load(struct scenario_config *config, const char *path, struct reason *why)
{
    bool piped = strcmp(path, "-") == 0;
    FILE *file = piped ? stdin : fopen(path, "re");
    char *text;
    int r;

    *config = (struct scenario_config){ 0 };
    if (!file)
        return fail_errno(why, "cannot open %s", path);
    text = calloc(CONFIG_MAX_BYTES + 1, 1);
    if (!text)
        r = fail_no_memory(why);
    else if (fread(text, 1, CONFIG_MAX_BYTES + 1, file) > CONFIG_MAX_BYTES)
        r = fail(why, -EFBIG, "a scenario takes at most 1 MiB");
    else if (ferror(file))
        r = fail_errno(why, "cannot read it");
    else
        r = scenario_config_parse(config, text, why);
    free(text);
    if (!piped)
        fclose(file);
    return r < 0 ? fail_in(why, r, "%s", piped ? "standard input" : path) : 0;
}

void scenario_config_free(struct scenario_config *config)
{
    cJSON_Delete(config->tree);
    free(config->entries);
    *config = (struct scenario_config){ 0 };
}
