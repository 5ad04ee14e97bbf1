/* Runs in the output of `gpuarbctl status`. */
#include <inttypes.h>
#include <string.h>

#include "base/units.h"
#include "client/ctl/status.h"
#include "client/ctl/table.h"
#include "client/ctl/tenant_names.h"
#include "proto/contract_message.h"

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
        table_add(&table, "%s", tenant_label(run->tenant).text);
        table_add(&table, "%s", run->paused ? "paused" : "");
        table_add(&table, "%u", run->queues);
        table_add(&table, "%s", format_duration(status_run_used_ns(run)).text);
        for_each_term (term)
            if (term->shared && term->column)
                status_add_term(&table, term, term_get(term, &contract));
    }
    return table_print_section(&table, out, why);
}
