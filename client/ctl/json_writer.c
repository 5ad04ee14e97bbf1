#include "client/ctl/json_writer.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/text.h"

void json_begin_value(struct json_writer *json, const char *key)
{
    if (json->depth > 0)
        fprintf(json->out, "%s\n%*s", json->after_value ? "," : "", 2 * json->depth, "");
    if (key)
        fprintf(json->out, "\"%s\": ", key);
    json->after_value = true;
}

static void begin_container(struct json_writer *json, const char *key, char bracket)
{
    json_begin_value(json, key);
    fputc(bracket, json->out);
    json->depth++;
    json->after_value = false;
}

static void end_container(struct json_writer *json, char bracket)
{
    json->depth--;
    if (json->after_value)
        fprintf(json->out, "\n%*s", 2 * json->depth, "");
    fprintf(json->out, "%c%s", bracket, json->depth ? "" : "\n");
    json->after_value = true;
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

void json_put_integer(struct json_writer *json, const char *key, int64_t value)
{
    json_begin_value(json, key);
    fprintf(json->out, "%" PRId64, value);
}

void json_put_count(struct json_writer *json, const char *key, uint64_t value)
{
    json_begin_value(json, key);
    fprintf(json->out, "%" PRIu64, value);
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

static void put_character(const struct json_writer *json, uint32_t code)
{
    FILE *out = json->out;

    if (code == '"' || code == '\\')
        fprintf(out, "\\%c", (int)code);
    else if (code >= ' ' && code <= '~' && !(json->in_html && code == '<'))
        fputc((int)code, out);
    else if (code <= 0xffff)
        fprintf(out, "\\u%04x", code);
    else
        fprintf(out, "\\u%04x\\u%04x", 0xd800 + ((code - 0x10000) >> 10), 0xdc00 + (code & 0x3ff));
}

void json_put_string(struct json_writer *json, const char *key, const char *text)
{
    if (!text) {
        json_put_null(json, key);
        return;
    }
    json_begin_value(json, key);
    fputc('"', json->out);
    for (const char *end = text + strlen(text); text < end;) {
        uint32_t code;
        size_t length = utf8_decode(text, (size_t)(end - text), &code);

        put_character(json, length ? code : 0xfffd);
        text += length ? length : 1;
    }
    fputc('"', json->out);
}
