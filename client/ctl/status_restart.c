/* A pending restart, as `gpuarbctl status` and `gpuarbctl restart` show it. */
#include <inttypes.h>

#include "base/units.h"
#include "client/ctl/status.h"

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
        table_add(&table, "%s", delay->tenant);
        table_add(&table, "%" PRIu64, delay->jobs);
        table_add(&table, "%" PRIu64, delay->buffers);
    }
    return table_print_section(&table, out, why);
}

void status_put_restart(struct json_writer *json, const Gpuarb__PendingRestart *restart)
{
    if (!restart) {
        json_put_null(json, "restart");
        return;
    }
    json_begin_object(json, "restart");
    json_put_integer(json, "waited_ns", restart->waited_ns);
    json_put_optional(json, "left_ns", restart->left_ns >= 0, restart->left_ns);
    json_put_count(json, "clients", restart->clients);
    json_begin_array(json, "delayed_by");
    for (size_t i = 0; i < restart->n_delays; i++) {
        const Gpuarb__RestartDelay *delay = restart->delays[i];

        json_begin_object(json, NULL);
        json_put_string(json, "client", delay->client);
        json_put_count(json, "pid", delay->pid);
        json_put_string(json, "tenant", delay->tenant);
        json_put_count(json, "jobs", delay->jobs);
        json_put_count(json, "buffers", delay->buffers);
        json_end_object(json);
    }
    json_end_array(json);
    json_end_object(json);
}
