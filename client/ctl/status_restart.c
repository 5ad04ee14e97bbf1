/* A pending restart, as `gpuarbctl status` and `gpuarbctl restart` show it. */
#include <inttypes.h>

#include "base/units.h"
#include "client/ctl/status.h"
#include "client/ctl/tenant_names.h"

int status_print_restart(const Gpuarb__PendingRestart *restart, FILE *out, struct reason *why)
{
    static const struct column columns[] = {
        { .heading = "DELAYED BY" },
        { .heading = "PID", .right = true },
        { .heading = "TENANT" },
        { .heading = "JOBS", .right = true },
        { .heading = "BUFFERS", .right = true },
    };
    struct table table = TABLE_OF(columns);

    fputs("gpuarbd will restart when no client has hosted jobs or buffers", out);
    if (restart->left_ns >= 0)
        fprintf(out, ", or in %s", format_duration(restart->left_ns).text);
    fprintf(out, ".\nIt has waited for %s. Clients that delay it: %" PRIu32,
            format_duration(restart->waited_ns).text, restart->clients);
    if (restart->clients > restart->n_delays)
        fprintf(out, ", %zu of them in other tenants", restart->clients - restart->n_delays);
    fputs(".\n", out);
    for (size_t i = 0; i < restart->n_delays; i++) {
        const Gpuarb__RestartDelay *delay = restart->delays[i];

        table_add(&table, "%s", delay->client);
        table_add(&table, "%" PRIu32, delay->pid);
        table_add(&table, "%s", tenant_label(delay->tenant).text);
        table_add(&table, "%" PRIu64, delay->jobs);
        table_add(&table, "%" PRIu64, delay->buffers);
    }
    return table_print_section(&table, out, why);
}
