#include "client/lab/import/scan.h"

#include <stdlib.h>

#include "base/json.h"
#include "base/text.h"

struct scan scan_of(struct text_span value)
{
    return value.text ? (struct scan){ .at = value.text, .end = value.text + value.length }
                      : (struct scan){ 0 };
}

static bool is_blank(char c)
{
    return c == ' ' || c == '\n' || c == '\r' || c == '\t';
}

static bool is_in_word(char c)
{
    return (c >= '0' && c <= '9') || ((c | ' ') >= 'a' && (c | ' ') <= 'z') || c == '.' ||
           c == '-' || c == '+';
}

char scan_peek(struct scan *scan)
{
    const char *at = scan->at;

    while (at != scan->end && is_blank(*at))
        at++;
    scan->at = at;
    return (char)(at != scan->end ? *at : 0);
}

static bool take(struct scan *scan, char c)
{
    if (scan_peek(scan) != c)
        return false;
    scan->at++;
    return true;
}

int scan_enter(struct scan *scan, char bracket)
{
    if (!take(scan, bracket))
        return -EINVAL;
    scan->after_value = false;
    return ++scan->depth > JSON_DEPTH_MAX ? -E2BIG : 0;
}

static int next_item(struct scan *scan, char closing)
{
    bool separated = !scan->after_value || take(scan, ',');

    scan->after_value = take(scan, closing);
    if (scan->after_value) {
        scan->depth--;
        return 0;
    }
    return separated && scan->at != scan->end ? 1 : -EINVAL;
}

static int scan_string(struct scan *scan, struct text_span *string)
{
    if (!take(scan, '"'))
        return -EINVAL;
    for (const char *at = scan->at; (at = memchr(at, '"', (size_t)(scan->end - at))); at++) {
        const char *escapes = at;

        while (escapes[-1] == '\\')
            escapes--;
        if ((at - escapes) % 2 == 0) {
            *string = (struct text_span){ scan->at, (size_t)(at - scan->at) };
            scan->at = at + 1;
            return 0;
        }
    }
    scan->at = scan->end;
    return -EINVAL;
}

int scan_member(struct scan *scan, struct text_span *key)
{
    int r = next_item(scan, '}');

    if (r <= 0)
        return r;
    return scan_string(scan, key) == 0 && take(scan, ':') ? 1 : -EINVAL;
}

int scan_element(struct scan *scan)
{
    return next_item(scan, ']');
}

/* NOLINTBEGIN(misc-no-recursion): no deeper than JSON_DEPTH_MAX. */
static int skip_container(struct scan *scan, char bracket)
{
    struct text_span ignored;
    int r = scan_enter(scan, bracket);

    while (r == 0 && (r = bracket == '{' ? scan_member(scan, &ignored) : scan_element(scan)) > 0)
        r = scan_value(scan, &ignored);
    return r;
}

int scan_value(struct scan *scan, struct text_span *value)
{
    char first = scan_peek(scan);
    const char *start = scan->at, *at = start;
    int r = 0;

    scan->after_value = true;
    if (first == '"')
        return scan_string(scan, value);
    if (first == '{' || first == '[') {
        r = skip_container(scan, first);
    } else {
        while (at != scan->end && is_in_word(*at))
            at++;
        scan->at = at;
        r = at == start || at == scan->end ? -EINVAL : 0;
    }
    *value = (struct text_span){ start, r < 0 ? 0 : (size_t)(scan->at - start) };
    return r;
}
/* NOLINTEND(misc-no-recursion) */

struct text_span scan_find(struct text_span object, const char *key)
{
    struct scan scan = scan_of(object);
    struct text_span name, value;

    if (scan_enter(&scan, '{') == 0)
        while (scan_member(&scan, &name) > 0 && scan_value(&scan, &value) == 0)
            if (span_matches(name, key))
                return value;
    return (struct text_span){ 0 };
}

/* Returns the UTF-16 unit of an escape such as \u00e9, or 0 if the text starts otherwise. */
static unsigned long escaped_unit(const char *from, size_t left)
{
    char digits[5] = { 0 };

    if (left < 6 || from[0] != '\\' || from[1] != 'u')
        return 0;
    return MAX(strtoul(memcpy(digits, from + 2, 4), NULL, 16) & 0xffff, 1);
}

/* Decodes an escape into at most four bytes. Returns the bytes consumed. */
static size_t decode_escape(const char *from, size_t left, char **to)
{
    unsigned long code = escaped_unit(from, left);
    unsigned long low = code >> 10 == 0xd800 >> 10 ? escaped_unit(from + 6, left - 6) : 0;
    bool is_pair = low >> 10 == 0xdc00 >> 10;
    int following;

    if (!code) {
        *(*to)++ = (char)(from[1] && strchr("bfnrt", from[1]) ? ' ' : from[1]);
        return 2;
    }
    if (is_pair)
        code = 0x10000 + ((code & 0x3ff) << 10 | (low & 0x3ff));
    else if (code < ' ' || (code >= 0xd800 && code < 0xe000))
        code = '?';
    following = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    *(*to)++ = (char)((following ? 0xff80UL >> following : 0) | code >> 6 * following);
    while (following-- > 0)
        *(*to)++ = (char)(0x80 | (code >> 6 * following & 0x3f));
    return is_pair ? 12 : 6;
}

void scan_decode(struct text_span string, char *to, size_t size)
{
    const char *last = to + size - 1;

    for (size_t i = 0; i < string.length && to < last;) {
        if (string.text[i] != '\\' || i + 1 == string.length)
            *to++ = string.text[i++];
        else if (last - to >= 4)
            i += decode_escape(string.text + i, string.length - i, &to);
        else
            break;
    }
    *to = '\0';
}

int scan_explain(const struct scan *scan, const struct input *input, int code, struct reason *why)
{
    struct text_span near = { scan->at, MIN(strcspn(scan->at, "\r\n"), 32) };

    if (code == -E2BIG)
        return fail_at(input, scan->at, why, code, "JSON is nested more than %d deep",
                       JSON_DEPTH_MAX);
    if (scan->at == input->end)
        return fail_at(input, scan->at, why, code, "the file is cut short: its JSON does not end");
    return fail_at(input, scan->at, why, code, "not valid JSON near %s",
                   text_quote(span_text(near).text).text);
}

int scan_input(struct scan *scan, struct input *input, int (*parse)(struct scan *, void *),
               void *result, bool *malformed, struct reason *why)
{
    const struct scan before = *scan;

    for (;;) {
        int r;

        *scan = (struct scan){ input->at, input->end, before.depth, before.after_value };
        r = parse(scan, result);
        *malformed = r < 0;
        if (r >= 0)
            input->at = scan->at;
        if (r >= 0 || scan->at != input->end || input->ended)
            return r;
        *malformed = false;
        r = input_more(input, why);
        if (r < 0)
            return r;
    }
}
