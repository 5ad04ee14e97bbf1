/* Runs in the output of `gpuarbctl status`, as a table and as JSON. */
#include <inttypes.h>
#include <string.h>

#include "base/units.h"
#include "client/ctl/status.h"
#include "client/ctl/table.h"
#include "core/contract_json.h"
#include "proto/contract_message.h"

static int64_t total_used_ns(const Gpuarb__RunStatus *run)
{
    int64_t total = 0;

    for (size_t i = 0; i < run->n_used_ns; i++)
        total = time_after(total, MAX(run->used_ns[i], 0));
    return total;
}

int status_print_runs(const struct snapshot *snapshot, FILE *out, struct reason *why)
{
    static const struct column before[] = {
        { .heading = "RUN" },        { "ID", .right = true },
        { .heading = "TENANT" },     { "STOPPED", .optional = true },
        { "QUEUES", .right = true }, { "GPU TIME", .right = true },
    };
    struct column columns[ARRAY_SIZE(before) + TERMS_TOTAL];
    struct table table = { columns, .column_count = ARRAY_SIZE(before) };
    const Gpuarb__Status *status = snapshot->status;

    memcpy(columns, before, sizeof(before));
    for_each_term (term)
        if (term->shared && term->column)
            columns[table.column_count++] =
                (struct column){ term->column, .right = true, .optional = true, .group = "SHARED" };
    for (size_t i = 0; i < status->n_runs; i++) {
        const Gpuarb__RunStatus *run = status->runs[i];
        const struct contract contract = contract_from_message(run->contract);

        table_add(&table, "%s", run->contract->name);
        table_add(&table, "%" PRIu64, run->id);
        table_add(&table, "%s", run->tenant);
        table_add(&table, "%s", run->paused ? "paused" : "");
        table_add(&table, "%u", run->queues);
        table_add(&table, "%s", format_duration(total_used_ns(run)).text);
        for_each_term (term)
            if (term->shared && term->column)
                status_add_term(&table, term, term_get(term, &contract));
    }
    return table_print_section(&table, out, why);
}

static void put_run(struct json_writer *json, const Gpuarb__RunStatus *run)
{
    const struct contract contract = contract_from_message(run->contract);

    json_begin_object(json, NULL);
    json_put_count(json, "id", run->id);
    json_put_string(json, "name", run->contract->name);
    json_put_string(json, "tenant", run->tenant);
    json_put_bool(json, "paused", run->paused);
    json_put_count(json, "queues", run->queues);
    json_put_integer(json, "used_ns", total_used_ns(run));
    json_begin_object(json, "asked");
    for_each_term (term)
        term_put_json(term, &contract, json);
    json_end_object(json);
    json_end_object(json);
}

void status_put_runs(struct json_writer *json, Gpuarb__RunStatus *const *runs, size_t count)
{
    json_begin_array(json, "runs");
    for (size_t i = 0; i < count; i++)
        put_run(json, runs[i]);
    json_end_array(json);
}
