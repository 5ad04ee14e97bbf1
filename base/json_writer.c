#include "base/json_writer.h"

#include <math.h>
#include <string.h>

#include "base/text.h"

void json_break_line(struct json_writer *json)
{
    json->line_break = true;
}

static void start_line(struct json_writer *json)
{
    fprintf(json->out, "\n%*s", json->layout == JSON_INDENTED ? 2 * json->depth : 0, "");
    json->line_break = false;
}

void json_begin_value(struct json_writer *json, const char *key)
{
    FILE *out = json->out;

    if (json->after_value)
        putc_unlocked(',', out);
    if (json->line_break || (json->layout == JSON_INDENTED && json->depth > 0))
        start_line(json);
    else if (json->layout == JSON_SPACED && json->after_value)
        putc_unlocked(' ', out);
    json->after_value = json->depth > 0;
    if (!key)
        return;
    putc_unlocked('"', out);
    fputs_unlocked(key, out);
    putc_unlocked('"', out);
    putc_unlocked(':', out);
    if (json->layout != JSON_COMPACT)
        putc_unlocked(' ', out);
}

static void begin_container(struct json_writer *json, const char *key, char bracket)
{
    json_begin_value(json, key);
    putc_unlocked(bracket, json->out);
    json->depth++;
    json->after_value = false;
}

static void end_container(struct json_writer *json, char bracket)
{
    json->depth--;
    if (json->line_break || (json->layout == JSON_INDENTED && json->after_value))
        start_line(json);
    putc_unlocked(bracket, json->out);
    if (json->depth == 0)
        putc_unlocked('\n', json->out);
    json->after_value = json->depth > 0;
}

void json_begin_object(struct json_writer *json, const char *key)
{
    begin_container(json, key, '{');
}

void json_end_object(struct json_writer *json)
{
    end_container(json, '}');
}

void json_begin_array(struct json_writer *json, const char *key)
{
    begin_container(json, key, '[');
}

void json_end_array(struct json_writer *json)
{
    end_container(json, ']');
}

void json_put_null(struct json_writer *json, const char *key)
{
    json_begin_value(json, key);
    fputs("null", json->out);
}

void json_put_bool(struct json_writer *json, const char *key, bool value)
{
    json_begin_value(json, key);
    fputs(value ? "true" : "false", json->out);
}

/* Formats by hand, because printf would be most of the cost of recording a trace. */
static void put_digits(struct json_writer *json, const char *key, bool negative, uint64_t rest,
                       int decimals)
{
    char text[24], *end = text + sizeof(text), *first = end;

    for (int place = 0; place < decimals; place++, rest /= 10)
        *--first = (char)('0' + rest % 10);
    if (decimals > 0)
        *--first = '.';
    do
        *--first = (char)('0' + rest % 10);
    while ((rest /= 10));
    if (negative)
        *--first = '-';
    json_begin_value(json, key);
    fwrite_unlocked(first, 1, (size_t)(end - first), json->out);
}

void json_put_decimal(struct json_writer *json, const char *key, int64_t value, int decimals)
{
    put_digits(json, key, value < 0, value < 0 ? -(uint64_t)value : (uint64_t)value, decimals);
}

void json_put_unsigned_decimal(struct json_writer *json, const char *key, uint64_t value,
                               int decimals)
{
    put_digits(json, key, false, value, decimals);
}

void json_put_integer(struct json_writer *json, const char *key, int64_t value)
{
    json_put_decimal(json, key, value, 0);
}

void json_put_count(struct json_writer *json, const char *key, uint64_t value)
{
    put_digits(json, key, false, value, 0);
}

void json_put_real(struct json_writer *json, const char *key, double value)
{
    json_begin_value(json, key);
    if (isfinite(value))
        fprintf(json->out, "%.9g", value);
    else
        fputs("null", json->out);
}

void json_put_optional(struct json_writer *json, const char *key, bool present, int64_t value)
{
    if (present)
        json_put_integer(json, key, value);
    else
        json_put_null(json, key);
}

/* Writes the first character of the text, which is not printable ASCII. Returns its bytes. */
static size_t put_special(const struct json_writer *json, const char *text)
{
    FILE *out = json->out;
    uint32_t code;
    size_t length = utf8_decode(text, strnlen(text, 4), &code);

    if (length == 0) {
        fputs(json->plain_utf8 ? "?" : "\\ufffd", out);
        return 1;
    }
    if (json->plain_utf8)
        fwrite_unlocked(code < ' ' ? "?" : text, 1, length, out);
    else if (code <= 0xffff)
        fprintf(out, "\\u%04x", code);
    else
        fprintf(out, "\\u%04x\\u%04x", 0xd800 + ((code - 0x10000) >> 10), 0xdc00 + (code & 0x3ff));
    return length;
}

void json_put_string(struct json_writer *json, const char *key, const char *text)
{
    FILE *out = json->out;

    if (!text) {
        json_put_null(json, key);
        return;
    }
    json_begin_value(json, key);
    putc_unlocked('"', out);
    while (*text) {
        if (*text == '"' || *text == '\\')
            putc_unlocked('\\', out);
        if (*text >= ' ' && *text <= '~' && !(json->in_html && *text == '<'))
            putc_unlocked(*text++, out);
        else
            text += put_special(json, text);
    }
    putc_unlocked('"', out);
}
