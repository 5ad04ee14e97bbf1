/* Classes in the output of `gpuarbctl status`. */
#include <string.h>

#include "client/ctl/status.h"
#include "proto/contract_message.h"

static size_t count_queues(const Gpuarb__Status *status, const char *class_name)
{
    size_t count = 0;

    for (size_t i = 0; i < status->n_queues; i++)
        count += strcmp(status->queues[i]->class_name, class_name) == 0;
    return count;
}

int status_print_classes(const struct snapshot *snapshot, FILE *out, struct reason *why)
{
    static const struct column before[] = {
        { .heading = "CLASS" },
        { "QUEUES", .right = true },
        { "SLOTS", .right = true, .optional = true },
    };
    struct column columns[ARRAY_SIZE(before) + TERMS_TOTAL];
    struct table table = { columns, .column_count = ARRAY_SIZE(before) };
    const Gpuarb__Status *status = snapshot->status;

    memcpy(columns, before, sizeof(before));
    for_each_term (term)
        if (term->column)
            columns[table.column_count++] =
                (struct column){ term->column, .right = true, .optional = true };
    for (size_t i = 0; i < status->n_classes; i++) {
        const Gpuarb__ClassStatus *entry = status->classes[i];
        const struct contract contract = contract_from_message(entry->contract);

        table_add(&table, "%s", entry->contract->name);
        table_add(&table, "%zu", count_queues(status, entry->contract->name));
        table_add(&table, "%.0u", entry->slots);
        for_each_term (term)
            if (term->column)
                status_add_term(&table, term, term_get(term, &contract));
    }
    return table_print_section(&table, out, why);
}
