/* Prints the summary of a scenario's run as a table or as JSON. */
#include "client/ctl/table.h"
#include "client/lab/playback/quantiles.h"
#include "client/lab/scenario/results.h"

static void add_row(struct table *table, const struct entry_result *result)
{
    const struct scenario_entry *entry = result->log.entry;
    const struct quantiles response = quantiles_of_histogram(&result->response);

    table_add(table, "%s", entry->name);
    table_add(table, "%u", cu_set_count(&entry->cus));
    table_add(table, "%ju", (uintmax_t)response.samples);
    table_add(table, "%s", quantile_text(&response, response.p50_ns).text);
    table_add(table, "%s", quantile_text(&response, response.p99_ns).text);
    table_add(table, "%s", quantile_text(&response, response.max_ns).text);
    if (entry->deadline_ns)
        table_add(table, "%ju", (uintmax_t)result->log.misses);
    else
        table_add(table, "%s", "");
    table_add(table, "%s", entry->log_name);
}

int scenario_results_print_text(const struct scenario_results *results, FILE *out,
                                struct reason *why)
{
    static const struct column columns[] = {
        { .heading = "PLUGIN" },
        { "CUS", .right = true },
        { "ITERATIONS", .right = true },
        { "P50", .right = true },
        { "P99", .right = true },
        { "MAX", .right = true },
        { "MISSES", .right = true, .optional = true },
        { .heading = "LOG" },
    };
    struct table table = TABLE_OF(columns);
    int r;

    for (size_t i = 0; i < results->entry_count; i++)
        add_row(&table, &results->entries[i]);
    r = table_print(&table, out, why);
    if (r == 0 && results->trace_path)
        fprintf(out, "\nTrace: %s\n", results->trace_path);
    return r;
}

static void put_entry(struct json_writer *json, const struct entry_result *result)
{
    const struct scenario_entry *entry = result->log.entry;
    const struct quantiles response = quantiles_of_histogram(&result->response);
    char cus[4 * CU_MAX];

    json_begin_object(json, NULL);
    json_put_string(json, "name", entry->name);
    json_put_string(json, "log", entry->log_name);
    json_put_string(json, "cu_mask", cu_set_format(&entry->cus, cus, sizeof(cus)));
    json_put_count(json, "iterations", response.samples);
    quantiles_put_json(json, &response);
    json_put_optional(json, "misses", entry->deadline_ns, (int64_t)result->log.misses);
    json_end_object(json);
}

void scenario_results_print_json(const struct scenario_results *results, FILE *out)
{
    const struct run_context *context = results->context;
    struct json_writer json = { .out = out };

    json_begin_object(&json, NULL);
    json_put_string(&json, "name", context->config->name);
    json_put_string(&json, "backend", context->device.backend);
    json_put_string(&json, "device", context->device.name);
    json_put_string(&json, "policy", context->policy);
    json_put_string(&json, "trace", results->trace_path);
    json_put_string(&json, "error", results->error ? results->why.text : NULL);
    json_begin_array(&json, "plugins");
    for (size_t i = 0; i < results->entry_count; i++)
        put_entry(&json, &results->entries[i]);
    json_end_array(&json);
    json_end_object(&json);
}
