/* Prints the summary of an import: what was read, and what was left out. */
#include <inttypes.h>

#include "base/json_writer.h"
#include "base/units.h"
#include "client/ctl/table.h"
#include "client/lab/import/conversion.h"

static void add_totals(struct table *table, const char *name, const struct totals *totals)
{
    table_add(table, "%s", name);
    table_add(table, "%" PRIu64, totals->jobs);
    table_add(table, "%" PRIu64, totals->kernels);
    table_add(table, "%s", format_duration((int64_t)totals->kernel_ns).text);
    table_add(table, "%.0" PRIu64, totals->copies); /* with ".0", a zero prints as nothing */
    table_add(table, "%.0" PRIu64, totals->fills);
}

int import_print_text(const struct conversion *conversion, FILE *out, struct reason *why)
{
    static const struct column columns[] = {
        { "QUEUE", .right = false },
        { "JOBS", .right = true },
        { "KERNELS", .right = true },
        { "KERNEL TIME", .right = true },
        { "COPIES", .right = true, .optional = true },
        { "FILLS", .right = true, .optional = true },
    };
    struct table table = TABLE_OF(columns);
    int r;

    fprintf(out, "Read %s that spans %s.\n\n", conversion->format_title,
            format_duration(conversion->span_ns).text);
    for (size_t i = 0; i < conversion->queue_count; i++)
        add_totals(&table, conversion->queues[i].name, &conversion->queues[i].totals);
    if (conversion->queue_count > 1)
        add_totals(&table, "(all)", &conversion->totals);
    r = table_print(&table, out, why);
    fputs(conversion->omission_count ? "\nLeft out:\n" : "\nLeft out: nothing.\n", out);
    for (size_t i = 0; i < conversion->omission_count; i++)
        fprintf(out, "%10" PRIu64 " %s\n", conversion->omissions[i].count,
                conversion->omissions[i].what);
    for (size_t i = 0; i < conversion->note_count; i++)
        fprintf(out, "%s%s\n", i == 0 ? "\n" : "", conversion->notes[i].text);
    return r;
}

static void put_totals(struct json_writer *json, const struct totals *totals)
{
    json_put_count(json, "jobs", totals->jobs);
    json_put_count(json, "kernels", totals->kernels);
    json_put_count(json, "kernel_ns", totals->kernel_ns);
    json_put_count(json, "copies", totals->copies);
    json_put_count(json, "fills", totals->fills);
}

void import_print_json(const struct conversion *conversion, FILE *out)
{
    struct json_writer json = { .out = out };

    json_begin_object(&json, NULL);
    json_put_string(&json, "format", conversion->format);
    json_put_integer(&json, "span_ns", conversion->span_ns);
    put_totals(&json, &conversion->totals);
    json_begin_array(&json, "queues");
    for (size_t i = 0; i < conversion->queue_count; i++) {
        json_begin_object(&json, NULL);
        json_put_string(&json, "name", conversion->queues[i].name);
        put_totals(&json, &conversion->queues[i].totals);
        json_end_object(&json);
    }
    json_end_array(&json);
    json_begin_array(&json, "left_out");
    for (size_t i = 0; i < conversion->omission_count; i++) {
        json_begin_object(&json, NULL);
        json_put_string(&json, "what", conversion->omissions[i].what);
        json_put_count(&json, "count", conversion->omissions[i].count);
        json_end_object(&json);
    }
    json_end_array(&json);
    json_begin_array(&json, "notes");
    for (size_t i = 0; i < conversion->note_count; i++)
        json_put_string(&json, NULL, conversion->notes[i].text);
    json_end_array(&json);
    json_end_object(&json);
}
