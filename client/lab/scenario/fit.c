#include "client/lab/scenario/fit.h"

#include <stdlib.h>

#include "base/units.h"
#include "client/ctl/command.h"

/* Only a deadline or period makes --fit aim for a shorter iteration than this. */
#define SHORT_ITERATION_NS (20 * MSEC)
#define LONG_RUN_NS (30 * SEC)

enum {
    STOCK_CUS = 60, /* the CUs of the card that the framework's scenarios were written for */
};

/* Masks. */

static bool has_mask(const struct scenario_entry *entry)
{
    return cu_set_count(&entry->mask.off) > 0;
}

static bool every_mask_leaves_a_cu(const struct scenario_config *config, unsigned cus)
{
    for (size_t i = 0; i < config->entry_count; i++) {
        struct cu_set on = mask_on(&config->entries[i].mask, cus);

        if (cu_set_count(&on) == 0)
            return false;
    }
    return true;
}

/* Returns 0 if no entry has a mask. */
static unsigned longest_mask(const struct scenario_config *config)
{
    unsigned longest = 0;

    for (size_t i = 0; i < config->entry_count; i++)
        if (has_mask(&config->entries[i]))
            longest = MAX(longest, config->entries[i].mask.length);
    return longest;
}

/*
 * Guesses the size of the device that the masks were written for. A mask of only zeros relies on
 * CUs beyond its own length, so the device must be larger than the longest mask.
 */
static unsigned cus_written_for(const struct scenario_config *config, unsigned device_cus)
{
    unsigned longest = longest_mask(config);

    if (every_mask_leaves_a_cu(config, longest))
        return longest;
    return longest < STOCK_CUS ? STOCK_CUS : device_cus;
}

static bool splits_a_group(const struct cu_set *set, const struct gpuarb_device *device)
{
    for (unsigned cu = 0; cu < device->cus && device->cu_granule; cu++)
        if (cu_set_has(set, cu) != cu_set_has(set, cu - cu % device->cu_granule))
            return true;
    return false;
}

static int read_masks(struct scenario_config *config, unsigned cus, unsigned device_cus,
                      struct reason *why)
{
    for (size_t i = 0; i < config->entry_count; i++) {
        struct scenario_entry *entry = &config->entries[i];

        entry->cus = mask_on(&entry->mask, cus);
        if (cu_set_count(&entry->cus) == 0)
            return fail(why, -EINVAL,
                        "plugins[%zu]: \"compute_unit_mask\" leaves no CU of this device's %u%s", i,
                        device_cus,
                        every_mask_leaves_a_cu(config, cus_written_for(config, device_cus))
                            ? "; --fit maps it onto them"
                            : "");
    }
    return 0;
}

static void tell_new_cus(const struct scenario_config *config, const struct cu_set *sets, size_t i,
                         unsigned from_cus, unsigned to_cus)
{
    const struct scenario_entry *entry = &config->entries[i];
    char text[128];

    if (!has_mask(entry) || (from_cus == to_cus && cu_set_equal(&entry->cus, &sets[i])))
        return;
    notice("%s: compute_unit_mask had %u of %u CUs, and now has %u of %u: %s", entry->name,
           cu_set_count(&entry->cus), from_cus, cu_set_count(&sets[i]), to_cus,
           cu_set_format(&sets[i], text, sizeof(text)));
    for (size_t other = 0; other < i; other++)
        if (cu_set_intersects(&sets[i], &sets[other]) &&
            !cu_set_intersects(&entry->cus, &config->entries[other].cus))
            notice("%s: it now shares CUs with %s, since there are too few to keep them apart",
                   entry->name, config->entries[other].name);
}

static int scale_masks(struct scenario_config *config, unsigned from_cus,
                       const struct gpuarb_device *device, struct reason *why)
{
    struct cu_set *sets = calloc(config->entry_count, sizeof(*sets));

    if (!sets)
        return fail_no_memory(why);
    for (size_t i = 0; i < config->entry_count; i++)
        sets[i] = config->entries[i].cus;
    masks_scale(sets, config->entry_count, from_cus, device->cus,
                device->cu_granule ? device->cu_granule : device->cus);
    for (size_t i = 0; i < config->entry_count; i++)
        tell_new_cus(config, sets, i, from_cus, device->cus);
    for (size_t i = 0; i < config->entry_count; i++)
        config->entries[i].cus = sets[i];
    free(sets);
    return 0;
}

int fit_masks(struct scenario_config *config, const struct gpuarb_device *device, bool rescale,
              struct reason *why)
{
    unsigned longest = longest_mask(config);
    unsigned cus = rescale && longest ? cus_written_for(config, device->cus) : device->cus;
    int r = read_masks(config, cus, device->cus, why);
    bool split = false;

    for (size_t i = 0; r == 0 && i < config->entry_count; i++)
        split |= splits_a_group(&config->entries[i].cus, device);
    if (r == 0 && !rescale && longest && longest != cus)
        notice("the masks describe %u CUs, and this device has %u%s; --fit would scale them",
               longest, cus, longest < cus ? ", so the other CUs stay enabled" : "");
    if (split && cus == device->cus)
        notice("this device grants CUs in groups of %u, so the masks are rounded",
               device->cu_granule);
    if (r == 0 && (split || (rescale && longest)))
        r = scale_masks(config, cus, device, why);
    for (size_t i = 0; i < config->entry_count; i++)
        config->entries[i].confined = cu_set_count(&config->entries[i].cus) < device->cus;
    return r;
}

/* Time. */

void fit_time(struct scenario_config *config, int64_t duration_ns, const char *option)
{
    int64_t last_release_ns = 0;
    bool lowered = false;

    for (size_t i = 0; i < config->entry_count; i++)
        last_release_ns = MAX(last_release_ns, config->entries[i].release_ns);
    for (size_t i = 0; i < config->entry_count; i++) {
        struct scenario_entry *entry = &config->entries[i];
        int64_t limit_ns = last_release_ns - entry->release_ns + duration_ns;

        if (entry->max_iterations == 1 || (entry->max_time_ns && entry->max_time_ns <= limit_ns))
            continue;
        entry->max_time_ns = limit_ns;
        lowered = true;
    }
    if (lowered)
        notice("%s lowers max_time: no iteration starts later than %s after the last release_time",
               option, format_duration(duration_ns).text);
}

/* Work. */

struct amount {
    const char *key;
    int64_t *value;
    int64_t was;
};

static size_t list_amounts(struct work *work, struct amount *amounts)
{
    const struct setting *settings = work->workload->settings;
    size_t count = 0;

    for (size_t i = 0; i < SETTINGS_MAX && settings[i].key; i++)
        if (settings[i].kind != SETTING_FLAG)
            amounts[count++] =
                (struct amount){ settings[i].key, &work->values[i], work->values[i] };
    if (work->workload->shape == SHAPE_GRID)
        amounts[count++] = (struct amount){ "block_count", work->blocks, work->blocks[0] };
    return count;
}

/* Halves the largest amount that affects the cost. Returns false if no amount does. */
static bool halve_one(struct work *work, const struct amount *amounts, size_t count)
{
    double cost = work->workload->cost_ns(work);
    int64_t *largest = NULL;

    for (size_t i = 0; i < count; i++) {
        int64_t *value = amounts[i].value, whole = *value;
        bool helps;

        *value = whole / 2;
        helps = whole > 1 && work->workload->cost_ns(work) < 0.9 * cost;
        *value = whole;
        if (helps && (!largest || whole > *largest))
            largest = value;
    }
    if (largest)
        *largest /= 2;
    return largest;
}

static int64_t iteration_budget(const struct scenario_config *config,
                                const struct scenario_entry *entry, int64_t duration_ns)
{
    int64_t iterations = entry->max_iterations + (config->do_warmup ? WARM_UP_ITERATIONS : 0);
    int64_t due_ns = entry->deadline_ns ? entry->deadline_ns : entry->period_ns;
    int64_t budget_ns = SHORT_ITERATION_NS;

    if (entry->max_iterations)
        budget_ns = MAX(budget_ns, duration_ns / 2 / iterations / (int64_t)config->entry_count);
    return due_ns ? MIN(budget_ns, MAX(due_ns / 2, MSEC)) : budget_ns;
}

static void shrink(struct scenario_entry *entry, int64_t budget_ns)
{
    struct work *work = &entry->work;
    struct amount amounts[SETTINGS_MAX + 1];
    size_t count = list_amounts(work, amounts);

    while (work->workload->cost_ns(work) > (double)budget_ns && halve_one(work, amounts, count))
        continue;
    for (const struct amount *amount = amounts; amount < amounts + count; amount++)
        if (*amount->value != amount->was)
            notice("%s: --fit lowers %s's %s from %jd to %jd", entry->name, work->workload->library,
                   amount->key, (intmax_t)amount->was, (intmax_t)*amount->value);
}

void fit_work(struct scenario_config *config, int64_t duration_ns)
{
    for (struct scenario_entry *entry = config->entries;
         entry < config->entries + config->entry_count; entry++)
        if (entry->work.workload && entry->work.workload->cost_ns)
            shrink(entry, iteration_budget(config, entry, duration_ns));
}

static double cost_of_run(const struct scenario_entry *entry)
{
    const struct workload *workload = entry->work.workload;
    double one_ns = workload && workload->cost_ns ? workload->cost_ns(&entry->work) : 0;
    double all_ns = one_ns * (double)entry->max_iterations;

    return MAX(one_ns, entry->max_time_ns ? MIN(all_ns, (double)entry->max_time_ns) : all_ns);
}

bool fit_is_slow_on_cpu(const struct scenario_config *config)
{
    double sum_ns = 0;

    for (size_t i = 0; i < config->entry_count; i++)
        sum_ns += cost_of_run(&config->entries[i]);
    return sum_ns > LONG_RUN_NS;
}
