#include "daemon/server/terms.h"

#include "base/units.h"

int check_priority(const struct client *client, int32_t priority, struct reason *why)
{
    if (priority < PRIORITY_MIN || priority > PRIORITY_MAX)
        return fail(why, -ERANGE, "priority %d is not between %d and %d", priority, PRIORITY_MIN,
                    PRIORITY_MAX);
    if (priority > client->rule->max_priority && !client->administers)
        return fail(why, -EPERM, "priority %d needs a rule: uid %u has a max_priority of %d",
                    priority, client->uid, (int)client->rule->max_priority);
    return 0;
}

int check_duration(const char *what, int64_t ns, int64_t most, struct reason *why)
{
    if (ns < 0)
        return fail(why, -EINVAL, "a %s cannot be negative", what);
    if (ns > most)
        return fail(why, -ERANGE, "a %s of %s is more than the most allowed, %s", what,
                    format_duration(ns).text, format_duration(most).text);
    return 0;
}

int choose_cus(const struct device *device, uint32_t count, const Gpuarb__CuMask *mask,
               struct cu_set *cus, struct reason *why)
{
    struct cu_set within;
    int r;

    why->text[0] = '\0';
    if (count && mask)
        return fail(why, -EINVAL, "give a count of CUs or a CU mask, not both");
    if (count) {
        within = *cus;
        return place_count(&device->info.cus, &device->cu_usage, &within, count, cus, why);
    }
    if (!mask)
        return 0;
    r = cu_set_from_words(cus, mask->words, mask->n_words, why);
    return r < 0 ? r : check_mask(&device->info.cus, cus, why);
}
