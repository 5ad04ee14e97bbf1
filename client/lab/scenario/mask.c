#include "client/lab/scenario/mask.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

/* Reading. */

static int append(struct written_mask *mask, bool on, struct reason *why)
{
    if (mask->length == MASK_BITS)
        return fail(why, -E2BIG, "it has more than %d CUs", MASK_BITS);
    if (!on)
        cu_set_add(&mask->off, mask->length);
    mask->length++;
    return 0;
}

/* A hex mask is not a number: the first digit holds the lowest four CUs, lowest bit first. */
static int read_hex(const char *digits, struct written_mask *mask, struct reason *why)
{
    int r = 0;

    if (!*digits || digits[strspn(digits, "0123456789abcdefABCDEF")])
        return fail(why, -EINVAL, "expected hex digits after 0x, not %s", text_quote(digits).text);
    for (; r == 0 && *digits; digits++) {
        unsigned long value = strtoul((char[]){ *digits, '\0' }, NULL, 16);

        for (int bit = 0; r == 0 && bit < 4; bit++)
            r = append(mask, value >> bit & 1, why);
    }
    return r;
}

static int read_binary(const char *digits, struct written_mask *mask, struct reason *why)
{
    int r = 0;

    if (digits[strspn(digits, "01")])
        return fail(why, -EINVAL, "expected 0s and 1s, or 0x and hex digits, not %s",
                    text_quote(digits).text);
    for (; r == 0 && *digits; digits++)
        r = append(mask, *digits == '1', why);
    return r;
}

static int read_booleans(const cJSON *array, struct written_mask *mask, struct reason *why)
{
    int r = 0;

    for (const cJSON *item = array->child; r == 0 && item; item = item->next)
        r = cJSON_IsBool(item) ? append(mask, cJSON_IsTrue(item), why)
                               : fail(why, -EINVAL, "CU %u is not true or false", mask->length);
    return r;
}

int mask_read(const cJSON *item, struct written_mask *mask, struct reason *why)
{
    const char *text = cJSON_GetStringValue(item);
    int r;

    *mask = (struct written_mask){ 0 };
    if (!item)
        return 0;
    if (cJSON_IsArray(item))
        r = read_booleans(item, mask, why);
    else if (!text)
        r = fail(why, -EINVAL, "expected a string, or an array of true and false");
    else if (strncmp(text, "0x", 2) == 0)
        r = read_hex(text + 2, mask, why);
    else
        r = read_binary(text, mask, why);
    return r < 0 ? fail_in(why, r, "\"compute_unit_mask\"") : 0;
}

struct cu_set mask_on(const struct written_mask *mask, unsigned cus)
{
    struct cu_set on = cu_set_range(0, cus);

    cu_set_subtract(&on, &mask->off);
    return on;
}

/*
 * Scaling. CUs that belong to exactly the same sets form a region, as in a Venn diagram. The new
 * device's groups of CUs are apportioned among the regions, and then laid out in the order of the
 * old CUs.
 */

struct mask_region {
    unsigned first_cu;
    unsigned cus;
    unsigned groups;
};

struct diagram {
    unsigned cus, groups, groups_left;
    struct mask_region regions[CU_MAX];
    unsigned region_count;
    uint16_t region_of[CU_MAX];
};

static bool in_same_sets(const struct cu_set *sets, size_t count, unsigned a, unsigned b)
{
    for (size_t i = 0; i < count; i++)
        if (cu_set_has(&sets[i], a) != cu_set_has(&sets[i], b))
            return false;
    return true;
}

static void find_regions(struct diagram *diagram, const struct cu_set *sets, size_t count)
{
    for (unsigned cu = 0; cu < diagram->cus; cu++) {
        uint16_t i = 0;

        while (i < diagram->region_count &&
               !in_same_sets(sets, count, diagram->regions[i].first_cu, cu))
            i++;
        if (i == diagram->region_count)
            diagram->regions[diagram->region_count++].first_cu = cu;
        diagram->regions[i].cus++;
        diagram->region_of[cu] = i;
    }
}

/*
 * Ranks the regions for the next group. A region without any group comes first, and then the region
 * that is furthest below its share.
 */
static int claim_of(const struct diagram *diagram, const struct mask_region *region)
{
    int shortfall = (int)(region->cus * diagram->groups) - (int)(region->groups * diagram->cus);

    return region->groups ? shortfall : shortfall + CU_MAX * CU_MAX;
}

static void give_group(struct diagram *diagram, const struct cu_set *among)
{
    struct mask_region *best = NULL;

    cu_set_for_each (cu, among) {
        struct mask_region *region = &diagram->regions[diagram->region_of[cu]];

        if (!best || claim_of(diagram, region) > claim_of(diagram, best))
            best = region;
    }
    if (best)
        best->groups++;
    diagram->groups_left--;
}

static bool has_a_group(const struct diagram *diagram, const struct cu_set *set)
{
    cu_set_for_each (cu, set)
        if (diagram->regions[diagram->region_of[cu]].groups)
            return true;
    return false;
}

static void apportion(struct diagram *diagram, const struct cu_set *sets, size_t count)
{
    const struct cu_set all = cu_set_range(0, diagram->cus);

    for (size_t i = 0; i < count && diagram->groups_left; i++)
        if (!has_a_group(diagram, &sets[i]))
            give_group(diagram, &sets[i]);
    while (diagram->groups_left)
        give_group(diagram, &all);
}

/* Returns how many of the region's groups correspond to its first `cus` old CUs. */
static unsigned groups_by(const struct mask_region *region, unsigned cus)
{
    return (2 * cus * region->groups + region->cus) / (2 * region->cus);
}

static struct cu_set groups_of(const struct diagram *diagram, const struct cu_set *set)
{
    unsigned passed[CU_MAX] = { 0 }, next = 0;
    struct cu_set groups = { 0 };

    for (unsigned cu = 0; cu < diagram->cus; cu++) {
        const struct mask_region *region = &diagram->regions[diagram->region_of[cu]];
        unsigned before = passed[diagram->region_of[cu]]++;

        for (unsigned n = groups_by(region, before); n < groups_by(region, before + 1); n++, next++)
            if (cu_set_has(set, cu))
                cu_set_add(&groups, next);
    }
    assert(diagram->cus > 0);
    /* The device has too few groups, so this set shares a group with another set. */
    if (cu_set_count(&groups) == 0)
        cu_set_add(&groups, cu_set_next(set, 0) * diagram->groups / diagram->cus);
    return groups;
}

void masks_scale(struct cu_set *sets, size_t count, unsigned from_cus, unsigned to_cus,
                 unsigned granule)
{
    struct diagram diagram = { .cus = from_cus, .groups = (unsigned)divide_up(to_cus, granule) };

    diagram.groups_left = diagram.groups;
    find_regions(&diagram, sets, count);
    apportion(&diagram, sets, count);
    for (size_t i = 0; i < count; i++) {
        struct cu_set groups = groups_of(&diagram, &sets[i]);

        sets[i] = (struct cu_set){ 0 };
        for (unsigned cu = 0; cu < to_cus; cu++)
            if (cu_set_has(&groups, cu / granule))
                cu_set_add(&sets[i], cu);
    }
}
