#include "daemon/config/warnings.h"

#include <inttypes.h>
#include <string.h>

#include "base/log.h"
#include "base/units.h"
#include "daemon/config/rule.h"

struct warning_search {
    struct config_warnings *warnings;
    const cJSON *tree;
    const char *path, *text;
    size_t size;
};

/* Returns 0 if the item is absent or has a unit. Every unit has a B or an i. */
static int64_t bytes_without_unit(const cJSON *item)
{
    const char *text = cJSON_GetStringValue(item);
    struct reason unused;
    int64_t bytes = 0;

    if (cJSON_IsNumber(item))
        return (int64_t)item->valuedouble;
    if (text && !strpbrk(text, "Bi"))
        parse_bytes(text, &bytes, &unused);
    return bytes;
}

/* A count of MiB or GiB is far more likely than a size below 1 MiB. */
static void check_size(const struct warning_search *search, const cJSON *object, const char *key)
{
    const cJSON *item = cJSON_GetObjectItemCaseSensitive(object, key);
    struct config_warnings *warnings = search->warnings;
    int64_t bytes = bytes_without_unit(item);

    if (bytes == 0 || bytes >= (int64_t)MIB || warnings->count == CONFIG_WARNINGS_MAX)
        return;
    reason_set(&warnings->list[warnings->count++],
               "%s:%u: \"%s\" has no unit, so it means %" PRId64
               " bytes; add a unit such as MiB or "
               "GiB, or write \"%" PRId64 "B\"",
               search->path, json_line_of(item, search->tree, search->text, search->size), key,
               bytes, bytes);
}

static void check_limits_of(const struct warning_search *search, const cJSON *object)
{
    for (int i = QUOTA_JOB_MEMORY; i < QUOTA_COUNT; i++)
        check_size(search, cJSON_GetObjectItemCaseSensitive(object, "limits"), quota_names[i]);
}

/* The other sizes are refused below 1 MiB, and every time but 0 is refused without a unit. */
void config_warnings_find(struct config_warnings *warnings, const cJSON *tree, const char *path,
                          const char *text, size_t size)
{
    const struct warning_search search = { warnings, tree, path, text, size };
    const cJSON *rules = cJSON_GetObjectItemCaseSensitive(tree, "rules"), *rule;

    check_size(&search, tree, "release_threshold");
    check_size(&search, tree, "flight_recorder");
    check_limits_of(&search, tree);
    cJSON_ArrayForEach (rule, rules)
        check_limits_of(&search, rule);
}

void config_warnings_log(const struct config_warnings *warnings)
{
    for (size_t i = 0; i < warnings->count; i++)
        log_warning("%s", warnings->list[i].text);
}
