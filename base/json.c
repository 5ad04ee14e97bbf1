#include "base/json.h"

#include <assert.h>
#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "base/units.h"

/* Parsing. cJSON checks the grammar; the scan refuses what it would silently misread. */

struct scan {
    const char *at;
    const char *end;
};

static bool scan_sees(const struct scan *scan, const char *prefix)
{
    size_t length = strlen(prefix);

    return (size_t)(scan->end - scan->at) >= length && memcmp(scan->at, prefix, length) == 0;
}

static bool is_one_of(char c, const char *set)
{
    return c && strchr(set, c);
}

static int scan_string(struct scan *scan, struct reason *why)
{
    bool escaped = false;

    for (scan->at++; scan->at < scan->end;) {
        uint32_t code;
        size_t length = utf8_decode(scan->at, (size_t)(scan->end - scan->at), &code);

        if (!length)
            return fail(why, -EINVAL, "the text is not UTF-8");
        if (code == '\n' || code == '\r')
            break;
        if (code < ' ' || (escaped && scan_sees(scan, "u0000")))
            return fail(why, -EINVAL, "a string holds a control character");
        scan->at += length;
        if (code == '"' && !escaped)
            return 0;
        escaped = code == '\\' && !escaped;
    }
    return fail(why, -EINVAL, "a string has no closing quote");
}

/* Whether its digits make a whole number, whatever a double would round it to. */
static bool written_whole(const char *number)
{
    size_t point = strcspn(number, ".eE"), end = strcspn(number, "eE"), last = end;
    long exponent = number[end] ? strtol(number + end + 1, NULL, 10) : 0;

    while (last > 0 && !is_one_of(number[last - 1], "123456789"))
        last--;
    return last == 0 || exponent >= (long)last - (long)point - (last > point);
}

static int scan_number(struct scan *scan, struct reason *why)
{
    char number[64] = { 0 };
    const char *digits = number + (*scan->at == '-');
    double value;

    for (size_t i = 0; scan->at < scan->end && is_one_of(*scan->at, "0123456789+-.eE"); i++) {
        if (i == sizeof(number) - 1)
            return fail(why, -ERANGE, "a number has too many digits");
        number[i] = *scan->at++;
    }
    if (digits[0] == '0' && isdigit((unsigned char)digits[1]))
        return fail(why, -EINVAL, "%s has a leading zero: write numbers without separators",
                    number);
    value = strtod(number, NULL);
    if (value == trunc(value) && !written_whole(number))
        return fail(why, -ERANGE, "%s has too many digits to be read exactly", number);
    return 0;
}

static int scan_text(struct scan *scan, struct reason *why)
{
    int depth = 0, r = 0;

    if (scan_sees(scan, "\xff\xfe") || scan_sees(scan, "\xfe\xff"))
        return fail(why, -EINVAL, "the text is UTF-16: save it as UTF-8");
    while (r == 0 && scan->at < scan->end) {
        char c = *scan->at;

        depth += is_one_of(c, "[{") - is_one_of(c, "]}");
        if (depth > JSON_DEPTH_MAX)
            r = fail(why, -E2BIG, "JSON is nested more than %d deep", JSON_DEPTH_MAX);
        else if ((unsigned char)c < ' ' && !is_one_of(c, "\t\r\n"))
            r = fail(why, -EINVAL, "the text holds a control character: save it as UTF-8");
        else if (c == '#' || scan_sees(scan, "//") || scan_sees(scan, "/*"))
            r = fail(why, -EINVAL, "JSON has no comments: use a \"comment\" key");
        else if (c == '"')
            r = scan_string(scan, why);
        else if (c == '-' || isdigit((unsigned char)c))
            r = scan_number(scan, why);
        else
            scan->at++;
    }
    return r;
}

static void skip_blanks(struct scan *scan)
{
    while (scan->at < scan->end && is_one_of(*scan->at, " \t\r\n"))
        scan->at++;
}

/* The rest of the line from a little before the place, since cJSON stops just past some faults. */
static struct quoted excerpt(const char *start, const struct scan *scan)
{
    const char *from = scan->at;
    char text[33] = { 0 };

    while (from > start && scan->at - from < 12 && from[-1] != '\n')
        from--;
    memcpy(text, from, MIN(sizeof(text) - 1, (size_t)(scan->end - from)));
    text[strcspn(text, "\r\n")] = '\0';
    return text_quote(text + strspn(text, " \t"));
}

static int parse_scanned(struct scan *scan, cJSON **root, struct reason *why)
{
    const char *start = scan->at;

    skip_blanks(scan);
    if (scan->at == scan->end)
        return fail(why, -EINVAL, "it is empty");
    *root = cJSON_ParseWithLengthOpts(scan->at, (size_t)(scan->end - scan->at), &scan->at, false);
    if (!*root)
        return fail(why, -EINVAL, "not valid JSON near %s", excerpt(start, scan).text);
    skip_blanks(scan);
    if (scan->at == scan->end)
        return 0;
    cJSON_Delete(*root);
    *root = NULL;
    return fail(why, -EINVAL, "more follows the JSON value, near %s", excerpt(start, scan).text);
}

int json_parse(const char *text, size_t size, cJSON **root, unsigned *line, struct reason *why)
{
    struct scan scan = { text, text + size };
    const char *start = scan_sees(&scan, "\xef\xbb\xbf") ? text + 3 : text;
    int r = scan_text(&scan, why);

    *root = NULL;
    if (r == 0) {
        scan.at = start;
        r = parse_scanned(&scan, root, why);
    }
    *line = 1;
    for (const char *at = text; r < 0 && at < scan.at; at++)
        *line += *at == '\n';
    return r;
}

/* How many items come before it, where each comes before its own members. */
static size_t place_of(const cJSON *wanted, const cJSON *root)
{
    const cJSON *resume[JSON_DEPTH_MAX + 1];
    size_t depth = 0, place = 0;

    for (const cJSON *item = root; item && item != wanted; place++) {
        if (item->child && item->next)
            resume[depth++] = item->next;
        item = item->child ? item->child : item->next;
        if (!item && depth)
            item = resume[--depth];
    }
    return place;
}

/* cJSON keeps no positions, but in the text each item follows a bracket or a comma, in that order.
 */
unsigned json_line_of(const cJSON *item, const cJSON *root, const char *text, size_t size)
{
    struct scan scan = { text, text + size };
    size_t before = place_of(item, root);
    struct reason unused;
    unsigned line = 1;

    for (bool expected = true; scan.at < scan.end;) {
        char c = *scan.at;

        if (expected && (isalnum((unsigned char)c) || is_one_of(c, "\"-[{"))) {
            if (before-- == 0)
                break;
            expected = false;
        }
        if (is_one_of(c, "[{,]}"))
            expected = is_one_of(c, "[{,");
        line += c == '\n';
        if (c == '"')
            scan_string(&scan, &unused);
        else
            scan.at++;
    }
    return line;
}

/* Reading values. */

static int wrong_type(const cJSON *item, const char *wanted, struct reason *why)
{
    const char *found = cJSON_IsArray(item) ? "an array" : "an object";

    if (cJSON_IsString(item))
        return fail(why, -EINVAL, "expected %s, not the string %s", wanted,
                    text_quote(item->valuestring).text);
    if (cJSON_IsNumber(item))
        return fail(why, -EINVAL, "expected %s, not %.16g", wanted, item->valuedouble);
    if (cJSON_IsBool(item))
        found = cJSON_IsTrue(item) ? "true" : "false";
    else if (cJSON_IsNull(item))
        found = "null";
    return fail(why, -EINVAL, "expected %s, not %s", wanted, found);
}

static int read_integer(const cJSON *item, int64_t *value, struct reason *why)
{
    if (!cJSON_IsNumber(item) || item->valuedouble != trunc(item->valuedouble))
        return wrong_type(item, "a whole number", why);
    if (fabs(item->valuedouble) > (double)JSON_INTEGER_MAX)
        return fail(why, -ERANGE, "the number is too large to be read exactly (above %" PRId64 ")",
                    JSON_INTEGER_MAX);
    *value = (int64_t)item->valuedouble;
    return 0;
}

static int read_amount(const cJSON *item, enum json_type type, int64_t *value, struct reason *why)
{
    if (type == JSON_BYTES && cJSON_IsString(item))
        return parse_bytes(item->valuestring, value, why);
    if (type != JSON_DURATION || (cJSON_IsNumber(item) && item->valuedouble == 0))
        return read_integer(item, value, why);
    if (!cJSON_IsString(item))
        return wrong_type(item, "a duration such as \"20ms\"", why);
    return parse_duration(item->valuestring, value, why);
}

static struct quantity_text format_amount(enum json_type type, int64_t value)
{
    struct quantity_text plain;

    if (type == JSON_DURATION)
        return format_duration(value);
    if (type == JSON_BYTES && value >= 0)
        return format_bytes((uint64_t)value);
    snprintf(plain.text, sizeof(plain.text), "%" PRId64, value);
    return plain;
}

static int read_number(const cJSON *item, const struct json_field *field, struct reason *why)
{
    int64_t value = 0, max = field->min || field->max ? field->max : INT64_MAX;
    int r = read_amount(item, field->type, &value, why);

    if (r < 0)
        return r;
    if (value < field->min)
        return fail(why, -ERANGE, "%s is below the least allowed, %s",
                    format_amount(field->type, value).text,
                    format_amount(field->type, field->min).text);
    if (value > max)
        return fail(why, -ERANGE, "%s is above the most allowed, %s",
                    format_amount(field->type, value).text, format_amount(field->type, max).text);
    *(int64_t *)field->value = value;
    return 0;
}

static void append_to_list(struct reason *list, const char *word)
{
    reason_set(list, "%s%s%s", list->text, list->text[0] ? ", " : "", word);
}

static int read_choice(const cJSON *item, const struct json_field *field, struct reason *why)
{
    struct reason known = { "" };

    for (int i = 0; field->choices[i]; i++) {
        if (cJSON_IsString(item) && strcmp(item->valuestring, field->choices[i]) == 0) {
            *(int *)field->value = i;
            return 0;
        }
        append_to_list(&known, field->choices[i]);
    }
    reason_set(&known, "one of %s", known.text);
    return wrong_type(item, known.text, why);
}

static int read_value(const cJSON *item, const struct json_field *field, struct reason *why)
{
    switch (field->type) {
    case JSON_BOOL:
        if (!cJSON_IsBool(item))
            return wrong_type(item, "true or false", why);
        *(bool *)field->value = cJSON_IsTrue(item);
        return 0;
    case JSON_INTEGER:
    case JSON_DURATION:
    case JSON_BYTES:
        return read_number(item, field, why);
    case JSON_STRING:
        if (!cJSON_IsString(item))
            return wrong_type(item, "a string", why);
        *(const char **)field->value = item->valuestring;
        return 0;
    case JSON_CHOICE:
        return read_choice(item, field, why);
    case JSON_ARRAY:
        if (!cJSON_IsArray(item))
            return wrong_type(item, "an array", why);
        break;
    case JSON_OBJECT:
        if (!cJSON_IsObject(item))
            return wrong_type(item, "an object", why);
        break;
    case JSON_ANY:
        break;
    }
    *(const cJSON **)field->value = item;
    return 0;
}

int json_read_value(const cJSON *item, const struct json_field *field, struct reason *why)
{
    int r = read_value(item, field, why);

    return r < 0 ? fail_in(why, r, "\"%s\"", field->key) : 0;
}

/* Reading objects. */

static int unknown_key(const char *key, const struct json_field *fields, size_t count,
                       struct reason *why)
{
    struct guess guess = { .word = key };
    struct reason known = { "" };

    for (size_t i = 0; i < count; i++) {
        guess_consider(&guess, fields[i].key);
        append_to_list(&known, fields[i].key);
    }
    if (guess.best)
        return fail(why, -EINVAL, "unknown key %s: did you mean \"%s\"?", text_quote(key).text,
                    guess.best);
    return fail(why, -EINVAL, "unknown key %s: the keys are %s", text_quote(key).text, known.text);
}

int json_read_object(const cJSON *object, const struct json_field *fields, size_t count,
                     struct reason *why)
{
    const cJSON *unused;

    return json_read_object_blaming(object, fields, count, &unused, why);
}

int json_read_object_blaming(const cJSON *object, const struct json_field *fields, size_t count,
                             const cJSON **culprit, struct reason *why)
{
    uint64_t seen = 0;

    assert(count <= 64);
    *culprit = object;
    if (!cJSON_IsObject(object))
        return wrong_type(object, "an object", why);
    for (const cJSON *item = object->child; item; item = item->next) {
        size_t i = 0;
        int r;

        *culprit = item;
        if (strcmp(item->string, "comment") == 0)
            continue;
        while (i < count && strcmp(item->string, fields[i].key) != 0)
            i++;
        if (i == count)
            return unknown_key(item->string, fields, count, why);
        if (seen >> i & 1)
            return fail(why, -EINVAL, "\"%s\" is given twice", fields[i].key);
        seen |= UINT64_C(1) << i;
        r = json_read_value(item, &fields[i], why);
        if (r < 0)
            return r;
    }
    *culprit = object;
    for (size_t i = 0; i < count; i++)
        if (fields[i].required && !(seen >> i & 1))
            return fail(why, -EINVAL, "\"%s\" is missing", fields[i].key);
    return 0;
}
