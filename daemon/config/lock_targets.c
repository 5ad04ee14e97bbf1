#include "daemon/config/lock_targets.h"

#include <stdio.h>
#include <string.h>

#include "base/json.h"

static int read_target(const cJSON *object, struct lock_target *target, const cJSON **culprit,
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

int lock_targets_read(const cJSON *array, struct lock_targets *locks, const cJSON **culprit,
                      struct reason *why)
{
    const cJSON *item;

    memset(locks, 0, sizeof(*locks));
    *culprit = array;
    if (cJSON_GetArraySize(array) > SHIM_LOCKS)
        return fail(why, -E2BIG, "locks: there are only %d", SHIM_LOCKS);
    cJSON_ArrayForEach (item, array) {
        int r = read_target(item, &locks->list[locks->count], culprit, why);

        if (r < 0)
            return fail_in(why, r, "locks[%zu]", locks->count);
        locks->count++;
    }
    return 0;
}
