#include "client/lab/simulator/simulate.h"

#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "client/lab/trace/progress.h"

#define DEFAULT_TIMEOUT_NS (10 * SEC)
#define CONFIG_MAX_BYTES MIB

struct sim_config sim_config_default(const struct machine *machine)
{
    return (struct sim_config){ machine, policy_table[0], DEFAULT_MAX_BLOCKING_NS,
                                DEFAULT_TIMEOUT_NS, .preemption = true };
}

static int read_settings(struct sim_config *config, const cJSON *root, struct reason *why)
{
    int policy = -1, r = 0;
    const struct json_field fields[] = {
        { "policy", JSON_CHOICE, &policy, .choices = policy_names },
        { "max_blocking", JSON_DURATION, &config->max_blocking_ns, .min = USEC,
          .max = 86400 * SEC },
        { "default_timeout", JSON_DURATION, &config->default_timeout_ns, .min = MSEC,
          .max = 86400 * SEC },
        { "preemption", JSON_BOOL, .value = &config->preemption },
    };

    if (!cJSON_IsObject(root))
        return fail(why, -EINVAL, "a config is a JSON object");
    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(fields); i++) {
        const cJSON *item = cJSON_GetObjectItemCaseSensitive(root, fields[i].key);

        r = item ? json_read_value(item, &fields[i], why) : 0;
    }
    if (policy >= 0)
        config->policy = policy_table[policy];
    return r;
}

static int read_config(struct sim_config *config, FILE *file, char *text, struct reason *why)
{
    size_t size = fread(text, 1, CONFIG_MAX_BYTES + 1, file);
    unsigned line;
    cJSON *root;
    int r;

    if (ferror(file))
        return fail_errno(why, "cannot read");
    if (size > CONFIG_MAX_BYTES)
        return fail(why, -E2BIG, "a config has at most 1 MiB");
    r = json_parse(text, size, &root, &line, why);
    if (r < 0)
        return fail_in(why, r, "line %u", line);
    r = read_settings(config, root, why);
    cJSON_Delete(root);
    return r;
}

int sim_config_load(struct sim_config *config, const char *path, struct reason *why)
{
    FILE *file;
    char *text;
    int r;

    if (!path)
        return 0;
    file = fopen(path, "re");
    if (!file)
        return fail_errno(why, "cannot open %s", path);
    text = calloc(CONFIG_MAX_BYTES + 2, 1);
    r = text ? read_config(config, file, text, why) : fail_no_memory(why);
    free(text);
    fclose(file);
    return r < 0 ? fail_in(why, r, "%s", path) : 0;
}

struct devices {
    struct simulation **all;
    size_t count;
};

static int add_device(struct devices *devices, const struct sim_config *config,
                      const struct replay_plan *plan, size_t queue, struct run *run,
                      struct reason *why)
{
    struct simulation *simulation;
    int r = simulation_new(&simulation, config, plan, queue, run, why);

    if (r < 0)
        return r;
    for (size_t i = 0; i < plan->trace.queue_count; i++)
        if (simulation->queues[i].traced)
            run->queues[i].granted.device = (uint32_t)devices->count;
    devices->all[devices->count++] = simulation;
    return 0;
}

static struct simulation *furthest_behind(const struct devices *devices)
{
    struct simulation *first = NULL;

    for (struct simulation **each = devices->all; each < devices->all + devices->count; each++)
        if ((*each)->jobs_left && (!first || (*each)->next_ns < first->next_ns))
            first = *each;
    return first;
}

/*
 * Always steps the device that is furthest behind in virtual time, because a job on one device may
 * depend on a job on another.
 */
static int run_devices(const struct devices *devices, struct reason *why)
{
    struct simulation *sim;

    while ((sim = furthest_behind(devices))) {
        uint64_t news = sim->news;
        int r;

        do
            r = simulation_step(sim, why);
        while (r > 0 && sim->news == news && devices->count == 1);
        if (r < 0)
            return r;
        for (size_t i = 0; sim->plan->linked && sim->news != news && i < devices->count; i++)
            if (devices->all[i] != sim)
                devices->all[i]->next_ns = MIN(devices->all[i]->next_ns, sim->now);
        if (sim->news != news)
            run_show_progress(sim->plan, sim->run, sim->now - SIMULATION_START_NS);
    }
    return 0;
}

int simulate(const struct sim_config *config, const char *policy, const struct replay_plan *plan,
             struct run *run, struct reason *why)
{
    struct devices devices = { calloc(plan->trace.queue_count + 1, sizeof(struct simulation *)),
                               0 };
    struct sim_config chosen = *config;
    int r = devices.all ? 0 : fail_no_memory(why);

    if (policy && policy_find(policy))
        chosen.policy = policy_find(policy);
    snprintf(run->policy, sizeof(run->policy), "%s", chosen.policy->name);
    run->preemption = chosen.preemption;
    run->max_blocking_ns = chosen.max_blocking_ns;
    progress_begin(run->policy);

    /* Setting up a device names it in the results of all its queues, so each is added once. */
    for (size_t i = 0; r == 0 && i < plan->trace.queue_count; i++)
        if (!run->queues[i].device.name[0])
            r = add_device(&devices, &chosen, plan, i, run, why);
    if (r == 0)
        r = run_devices(&devices, why);
    progress_end();
    for (size_t i = 0; i < devices.count; i++)
        simulation_free(devices.all[i]);
    free((void *)devices.all);
    return r;
}

int simulate_trace(const struct sim_config *config, const char *policy, struct replay_plan *plan,
                   struct run *run, struct reason *why)
{
    int r = plan_list_jobs(plan, why);

    plan->max_waiting = DEFAULT_MAX_WAITING;
    if (r == 0)
        r = run_create(run, plan, why);
    return r < 0 ? r : simulate(config, policy, plan, run, why);
}
