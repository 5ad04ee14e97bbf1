/* `gpuarbctl metrics`. The command opens no port: a collector runs it, or reads its output file. */
#include "base/output_file.h"
#include "client/ctl/command.h"
#include "client/ctl/metrics/families.h"
#include "client/ctl/status.h"

enum {
    OPTION_OUTPUT,
};

static const struct command_option options[] = {
    [OPTION_OUTPUT] = { "output", "FILE", "replace FILE atomically, for a textfile collector" },
};

static int write_metrics(const struct snapshot *snapshot, const char *path, bool json,
                         struct reason *why)
{
    struct output_file file = { 0 };
    int r = output_file_open(&file, path ? path : "-", why);

    if (r < 0)
        return r;
    metrics_print(snapshot, file.stream, json);
    return output_file_commit(&file, why);
}

static int run_metrics(const struct invocation *invocation, struct reason *why)
{
    struct snapshot snapshot = { 0 };
    int status = status_exit(snapshot_take(&snapshot, invocation->socket, why), why);

    if (status == EXIT_SUCCESS &&
        write_metrics(&snapshot, invocation->values[OPTION_OUTPUT], invocation->json, why) < 0)
        status = EXIT_FAILURE;
    snapshot_free(&snapshot);
    return status;
}

const struct command metrics_command = {
    .name = "metrics",
    .summary = "print GPU time, waits, misses and memory for Prometheus",
    .options = options,
    .option_count = ARRAY_SIZE(options),
    .examples = "  gpuarbctl metrics -o /var/lib/prometheus/node-exporter/gpuarb.prom\n"
                "  gpuarbctl metrics | grep misses\n",
    .run = run_metrics,
};
