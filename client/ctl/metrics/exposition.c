#include "client/ctl/metrics/exposition.h"

#include <assert.h>
#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"

/* Formats nanoseconds as seconds, exactly and without trailing zeros. */
static struct quantity_text format_seconds(int64_t ns)
{
    struct quantity_text seconds;
    int length = snprintf(seconds.text, sizeof(seconds.text), "%" PRId64 ".%09" PRId64,
                          MAX(ns, 0) / SEC, MAX(ns, 0) % SEC);

    while (seconds.text[length - 1] == '0')
        length--;
    seconds.text[length - (seconds.text[length - 1] == '.')] = '\0';
    return seconds;
}

struct labels labels_add(struct labels labels, const char *name, const char *text)
{
    char *value = labels.values + labels.used;

    assert(labels.count < LABELS_MAX);
    labels.list[labels.count++] = (struct label){ name, labels.used };
    snprintf(value, sizeof(labels.values) - labels.used, "%s", text);
    labels.used = MIN(labels.used + strlen(text_make_plain(value)) + 1, sizeof(labels.values) - 1);
    return labels;
}

struct labels labels_add_number(struct labels labels, const char *name, uint64_t number)
{
    char text[24];

    snprintf(text, sizeof(text), "%" PRIu64, number);
    return labels_add(labels, name, text);
}

struct labels labels_add_seconds(struct labels labels, const char *name, int64_t ns)
{
    return labels_add(labels, name, format_seconds(ns).text);
}

void exposition_begin(struct exposition *out, FILE *stream, bool as_json)
{
    *out = (struct exposition){ .json.out = stream, .as_json = as_json };
    if (as_json) {
        json_begin_object(&out->json, NULL);
        json_begin_array(&out->json, "metrics");
    }
}

static void end_json_family(struct exposition *out)
{
    if (out->in_family) {
        json_end_array(&out->json);
        json_end_object(&out->json);
    }
}

void exposition_end(struct exposition *out)
{
    if (out->as_json) {
        end_json_family(out);
        json_end_array(&out->json);
        json_end_object(&out->json);
    }
}

void expose_family(struct exposition *out, const char *subject, const char *name, const char *type,
                   const char *help)
{
    snprintf(out->family, sizeof(out->family), "gpuarb_%s_%s", subject, name);
    if (!out->as_json) {
        fprintf(out->json.out, "# HELP %s %s\n# TYPE %s %s\n", out->family, help, out->family,
                type);
        return;
    }
    end_json_family(out);
    out->in_family = true;
    json_begin_object(&out->json, NULL);
    json_put_string(&out->json, "name", out->family);
    json_put_string(&out->json, "type", type);
    json_put_string(&out->json, "help", help);
    json_begin_array(&out->json, "samples");
}

/* labels_add() has replaced control characters, so a value has no newline to escape. */
static void print_label(FILE *stream, const char *name, const char *value)
{
    fprintf(stream, "%s=\"", name);
    for (const char *c = value; *c; c++) {
        if (*c == '"' || *c == '\\')
            fputc('\\', stream);
        fputc(*c, stream);
    }
    fputc('"', stream);
}

static void begin_text_sample(struct exposition *out, const char *suffix,
                              const struct labels *labels)
{
    FILE *stream = out->json.out;

    fprintf(stream, "%s%s", out->family, suffix);
    for (size_t i = 0; i < labels->count; i++) {
        fputc(i ? ',' : '{', stream);
        print_label(stream, labels->list[i].name, labels->values + labels->list[i].offset);
    }
    fputs(labels->count ? "} " : " ", stream);
}

static void begin_json_sample(struct exposition *out, const char *suffix,
                              const struct labels *labels)
{
    char name[sizeof(out->family) + 16];

    snprintf(name, sizeof(name), "%s%s", out->family, suffix);
    json_begin_object(&out->json, NULL);
    json_put_string(&out->json, "name", name);
    json_begin_object(&out->json, "labels");
    for (size_t i = 0; i < labels->count; i++)
        json_put_string(&out->json, labels->list[i].name, labels->values + labels->list[i].offset);
    json_end_object(&out->json);
}

void expose_count(struct exposition *out, const char *suffix, struct labels labels, uint64_t count)
{
    if (out->as_json) {
        begin_json_sample(out, suffix, &labels);
        json_put_count(&out->json, "value", count);
        json_end_object(&out->json);
    } else {
        begin_text_sample(out, suffix, &labels);
        fprintf(out->json.out, "%" PRIu64 "\n", count);
    }
}

void expose_seconds(struct exposition *out, const char *suffix, struct labels labels, int64_t ns)
{
    if (out->as_json) {
        begin_json_sample(out, suffix, &labels);
        json_put_real(&out->json, "value", (double)ns / SEC);
        json_end_object(&out->json);
    } else {
        begin_text_sample(out, suffix, &labels);
        fprintf(out->json.out, "%s\n", format_seconds(ns).text);
    }
}
