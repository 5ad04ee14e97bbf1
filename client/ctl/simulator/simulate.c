#include "client/ctl/simulator/simulate.h"

#include <stdlib.h>
#include <string.h>

#include "base/json.h"

#define DEFAULT_TIMEOUT_NS (10 * SEC)
#define CONFIG_MAX_BYTES MIB

static const char *const policy_names[] = {
    [POLICY_ARBITER] = "arbiter",
    [POLICY_FIFO] = "fifo",
    [POLICY_OFF] = "off",
    NULL,
};

struct scenario scenario_on(const struct machine *machine)
{
    return (struct scenario){ machine, POLICY_ARBITER, DEFAULT_MAX_BLOCKING_NS,
                              DEFAULT_TIMEOUT_NS };
}

static int read_settings(struct scenario *scenario, const cJSON *root, struct reason *why)
{
    int policy = (int)scenario->policy, r = 0;
    const struct json_field fields[] = {
        { "policy", JSON_CHOICE, &policy, .choices = policy_names },
        { "max_blocking", JSON_DURATION, &scenario->max_blocking_ns, .min = USEC,
          .max = 86400 * SEC },
        { "default_timeout", JSON_DURATION, &scenario->default_timeout_ns, .min = MSEC,
          .max = 86400 * SEC },
    };

    if (!cJSON_IsObject(root))
        return fail(why, -EINVAL, "a config is a JSON object");
    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(fields); i++) {
        const cJSON *item = cJSON_GetObjectItemCaseSensitive(root, fields[i].key);

        r = item ? json_read_value(item, &fields[i], why) : 0;
    }
    scenario->policy = (enum policy)policy;
    return r;
}

static int read_config(struct scenario *scenario, FILE *file, char *text, struct reason *why)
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
    r = read_settings(scenario, root, why);
    cJSON_Delete(root);
    return r;
}

int scenario_configure(struct scenario *scenario, const char *path, struct reason *why)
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
    r = text ? read_config(scenario, file, text, why) : fail_no_memory(why);
    free(text);
    fclose(file);
    return r < 0 ? fail_in(why, r, "%s", path) : 0;
}

static int simulate_device(const struct scenario *scenario, const struct plan *plan, size_t queue,
                           unsigned device, struct run *run, struct reason *why)
{
    struct simulation *simulation;
    int r = simulation_new(&simulation, scenario, plan, queue, run, why);

    if (r < 0)
        return r;
    for (size_t i = 0; i < plan->trace.queue_count; i++)
        if (simulation->queues[i].traced)
            run->queues[i].granted.device = device;
    while ((r = simulation_step(simulation, why)) > 0)
        continue;
    simulation_free(simulation);
    return r;
}

int simulate(const struct scenario *scenario, const char *policy, const struct plan *plan,
             struct run *run, struct reason *why)
{
    struct scenario chosen = *scenario;
    unsigned devices = 0;
    int r = 0;

    for (enum policy each = 0; policy && policy_names[each]; each++)
        if (strcmp(policy, policy_names[each]) == 0)
            chosen.policy = each;
    snprintf(run->policy, sizeof(run->policy), "%s", policy_names[chosen.policy]);

    /* A queue whose device has no name yet is on one that has not been simulated. */
    for (size_t i = 0; r == 0 && i < plan->trace.queue_count; i++)
        if (!run->queues[i].calibration.device.name[0])
            r = simulate_device(&chosen, plan, i, devices++, run, why);
    return r;
}
