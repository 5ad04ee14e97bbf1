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

/*
 * Parsing. cJSON checks the grammar and builds the tree. It reports no causes, and it silently
 * misreads a few texts: "\u0000" ends a string, and a long fraction is rounded to a whole number.
 * So the text is first split into tokens, and those faults are refused by name.
 */

static bool is_one_of(char c, const char *set)
{
    return c && strchr(set, c);
}

/* Returns the end of the token that starts at `at`: a string, a number or any other single byte. */
static const char *token_end(const char *at, const char *end)
{
    char first = *at++;

    if (first == '"') {
        while (at < end && *at != '"' && *at != '\n' && *at != '\r')
            at += *at == '\\' && at + 1 < end ? 2 : 1;
        return at < end ? at + 1 : end;
    }
    if (first == '-' || char_is_digit(first))
        while (at < end && (char_is_digit(*at) || is_one_of(*at, "+-.eE")))
            at++;
    return at;
}

static int check_string(const char *at, const char *end, struct reason *why)
{
    if (end - at < 2 || end[-1] != '"')
        return fail(why, -EINVAL, "a string has no closing quote");
    for (size_t length = 1; at < end; at += length) {
        uint32_t code = (unsigned char)*at;

        length = code < 0x80 ? 1 : utf8_decode(at, (size_t)(end - at), &code);
        if (length == 0)
            return fail(why, -EINVAL, "the text is not UTF-8");
        if (code < ' ' || (code == '\\' && end - at > 6 && memcmp(at, "\\u0000", 6) == 0))
            return fail(why, -EINVAL, "a string holds a control character");
        length += code == '\\' && at[1] == '\\'; /* the second backslash escapes nothing */
    }
    return 0;
}

/* Whether the digits as written make a whole number, whatever a double would round them to. */
static bool written_whole(const char *number)
{
    size_t point = strcspn(number, ".eE"), end = strcspn(number, "eE"), last = end;
    long exponent = number[end] ? strtol(number + end + 1, NULL, 10) : 0;

    while (last > 0 && !strchr("123456789", number[last - 1]))
        last--;
    return last == 0 || exponent >= (long)last - (long)point - (last > point);
}

static int check_number(const char *at, const char *end, struct reason *why)
{
    char number[64] = { 0 };
    const char *digits = number + (*at == '-');
    double value;

    if ((size_t)(end - at) >= sizeof(number))
        return fail(why, -ERANGE, "a number has too many digits");
    memcpy(number, at, (size_t)(end - at));
    if (digits[0] == '0' && char_is_digit(digits[1]))
        return fail(why, -EINVAL, "%s has a leading zero: write numbers without separators",
                    number);
    if (!strpbrk(number, ".eE"))
        return 0;
    value = strtod(number, NULL);
    if (value == trunc(value) && !written_whole(number))
        return fail(why, -ERANGE, "%s has too many digits to be read exactly", number);
    return 0;
}

static const char *skip_blanks(const char *at, const char *end)
{
    while (at < end && isspace((unsigned char)*at))
        at++;
    return at;
}

static int check_after_comma(const char *at, const char *end, struct reason *why)
{
    at = skip_blanks(at, end);
    if (at < end && (*at == ']' || *at == '}'))
        return fail(why, -EINVAL, "not valid JSON: remove the comma before the %c", *at);
    return 0;
}

/* On an error, leaves *at on the token at fault. */
static int check_tokens(const char **at, const char *end, struct reason *why)
{
    for (int depth = 0, r = 0; *at < end;) {
        const char *next = token_end(*at, end);
        char c = **at;

        depth += (c == '[' || c == '{') - (c == ']' || c == '}');
        if (c == '"')
            r = check_string(*at, next, why);
        else if (c == '-' || char_is_digit(c))
            r = check_number(*at, next, why);
        else if (c == ',')
            r = check_after_comma(next, end, why);
        else if (depth > JSON_DEPTH_MAX)
            r = fail(why, -E2BIG, "JSON is nested more than %d deep", JSON_DEPTH_MAX);
        else if (c == '#' || (c == '/' && next < end && (*next == '/' || *next == '*')))
            r = fail(why, -EINVAL, "JSON has no comments: use a \"comment\" key");
        else if ((unsigned char)c >= 0xfe) /* only UTF-16's byte order mark has these bytes */
            r = fail(why, -EINVAL, "the text is UTF-16: save it as UTF-8");
        else if ((unsigned char)c < ' ' && !is_one_of(c, "\t\r\n"))
            r = fail(why, -EINVAL, "the text holds a control character: save it as UTF-8");
        if (r < 0)
            return r;
        *at = next;
    }
    return 0;
}

/* Quotes the line from a little before `at`, because cJSON stops just past some faults. */
static struct quoted excerpt(const char *start, const char *at, const char *end)
{
    const char *from = at;
    char text[33] = { 0 };

    while (from > start && at - from < 12 && from[-1] != '\n')
        from--;
    memcpy(text, from, MIN(sizeof(text) - 1, (size_t)(end - from)));
    text[strcspn(text, "\r\n")] = '\0';
    return text_quote(text + strspn(text, " \t"));
}

/* On an error, leaves *at on the fault. */
static int build_tree(const char *start, const char **at, const char *end, cJSON **root,
                      struct reason *why)
{
    if (skip_blanks(start, end) == end)
        return fail(why, -EINVAL, "it is empty");
    *root = cJSON_ParseWithLengthOpts(start, (size_t)(end - start), at, false);
    if (!*root)
        return fail(why, -EINVAL, "not valid JSON near %s", excerpt(start, *at, end).text);
    *at = skip_blanks(*at, end);
    if (*at == end)
        return 0;
    cJSON_Delete(*root);
    *root = NULL;
    return fail(why, -EINVAL, "more follows the JSON value, near %s",
                excerpt(start, *at, end).text);
}

static unsigned line_at(const char *text, const char *at)
{
    unsigned line = 1;

    for (; text < at; text++)
        line += *text == '\n';
    return line;
}

int json_parse(const char *text, size_t size, cJSON **root, unsigned *line, struct reason *why)
{
    const char *start = size >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0 ? text + 3 : text;
    const char *at = start, *end = text + size;
    int r = check_tokens(&at, end, why);

    *root = NULL;
    if (r == 0)
        r = build_tree(start, &at, end, root, why);
    *line = r < 0 ? line_at(text, at) : 1;
    return r;
}

/* Returns the index of the wanted item in a preorder walk of the tree. */
static size_t preorder_index(const cJSON *wanted, const cJSON *root)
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

/*
 * cJSON keeps no positions, so this counts items in the text. They appear there in preorder, each
 * after a '[', a '{' or a ','.
 */
unsigned json_line_of(const cJSON *item, const cJSON *root, const char *text, size_t size)
{
    const char *at = text, *end = text + size;
    size_t before = preorder_index(item, root);

    for (char previous = ','; at < end; at = token_end(at, end)) {
        if (!isgraph((unsigned char)*at))
            continue;
        if (strchr("[{,", previous) && !strchr("]}", *at) && before-- == 0)
            break;
        previous = *at;
    }
    return line_at(text, at);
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
    size_t listed = 0;

    for (size_t i = 0; i < count; i++)
        guess_consider(&guess, fields[i].key);
    if (guess.best)
        return fail(why, -EINVAL, "unknown key %s: did you mean \"%s\"?", text_quote(key).text,
                    guess.best);

    /* The rest of the message is for the file, the line and the key. A longer one would be cut. */
    while (listed < count && strlen(known.text) < sizeof(known.text) / 2)
        append_to_list(&known, fields[listed++].key);
    if (listed < count)
        reason_set(&known, "%s and %zu more", known.text, count - listed);
    return fail(why, -EINVAL, "unknown key %s: the keys are %s", text_quote(key).text, known.text);
}

/*
 * Most keys differ in their first byte, and a trace has millions of keys, so the first byte is
 * compared inline.
 */
static bool same_key(const char *a, const char *b)
{
    return a[0] == b[0] && strcmp(a, b) == 0;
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
        if (same_key(item->string, "comment"))
            continue;
        while (i < count && !same_key(item->string, fields[i].key))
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
