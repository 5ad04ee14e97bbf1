#include "client/lab/scenario/fields.h"

#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "client/ctl/command.h"

static double saturate(double value)
{
    return CLAMP(value, -(double)JSON_INTEGER_MAX, (double)JSON_INTEGER_MAX);
}

static int read_seconds(const cJSON *item, const struct json_field *field, struct reason *why)
{
    if (!cJSON_IsNumber(item))
        return fail(why, -EINVAL, "\"%s\": expected a number of seconds", field->key);
    if (item->valuedouble > 0)
        *(int64_t *)field->value = MAX(llround(saturate(item->valuedouble * SEC)), 1);
    else if (field->min > 0)
        return fail(why, -ERANGE, "\"%s\": it must be above 0", field->key);
    return 0;
}

int field_read(const cJSON *item, const struct json_field *field, struct reason *why)
{
    cJSON whole = { .type = cJSON_Number, .valuedouble = saturate(trunc(item->valuedouble)) };

    if (field->type == JSON_DURATION)
        return read_seconds(item, field, why);
    if (field->type == JSON_INTEGER && cJSON_IsNumber(item))
        return json_read_value(&whole, field, why);
    return json_read_value(item, field, why);
}

static int read_each(const cJSON *object, cJSON *(*find)(const cJSON *, const char *),
                     const struct json_field *fields, size_t count, struct reason *why)
{
    int r = 0;

    for (const struct json_field *field = fields; r == 0 && field < fields + count; field++) {
        const cJSON *item = find(object, field->key);

        if (item)
            r = field_read(item, field, why);
        else if (field->required)
            r = fail(why, -EINVAL, "\"%s\" is missing", field->key);
    }
    return r;
}

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

static int check_key(const char *key, const struct json_field *fields, size_t count,
                     struct reason *why)
{
    struct guess guess = { .word = key };

    if (starts_with(key, "comment"))
        return 0;
    for (size_t i = 0; i < count; i++) {
        guess_consider(&guess, fields[i].key);
        if (!starts_with(key, fields[i].key))
            continue;
        if (strcmp(key, fields[i].key) != 0)
            notice("ignoring the key %s, which is not \"%s\"", text_quote(key).text, fields[i].key);
        return 0;
    }
    if (guess.best)
        return fail(why, -EINVAL, "unknown key %s: did you mean \"%s\"?", text_quote(key).text,
                    guess.best);
    return fail(why, -EINVAL, "unknown key %s", text_quote(key).text);
}

int fields_read(const cJSON *object, const struct json_field *fields, size_t count,
                struct reason *why)
{
    int r = cJSON_IsObject(object) ? 0 : fail(why, -EINVAL, "expected an object");

    for (const cJSON *item = object->child; r == 0 && item; item = item->next)
        r = check_key(item->string, fields, count, why);
    return r < 0 ? r : read_each(object, cJSON_GetObjectItemCaseSensitive, fields, count, why);
}

int fields_read_info(const cJSON *object, const struct json_field *fields, size_t count,
                     struct reason *why)
{
    if (object && !cJSON_IsObject(object))
        return fail(why, -EINVAL, "expected an object");
    return read_each(object, cJSON_GetObjectItem, fields, count, why);
}

int fields_read_shape(const cJSON *item, const char *key, int64_t shape[3], struct reason *why)
{
    int count = cJSON_IsArray(item) ? cJSON_GetArraySize(item) : 1, r = 0;

    if (count < 1 || count > 3)
        return fail(why, -EINVAL, "\"%s\": expected one to three numbers, not %d", key, count);
    shape[0] = shape[1] = shape[2] = 1;
    for (int i = 0; r == 0 && i < count; i++) {
        const struct json_field size = { key, JSON_INTEGER, &shape[i], .min = 1, .max = INT64_MAX };

        r = field_read(cJSON_IsArray(item) ? cJSON_GetArrayItem(item, i) : item, &size, why);
        shape[i] = MIN(shape[i], INT32_MAX);
    }
    return r;
}
