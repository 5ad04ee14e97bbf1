#include "client/ctl/status.h"

#include "client/ctl/command.h"

int status_exit(int result, struct reason *why)
{
    if (result == -ENOENT || result == -ECONNREFUSED)
        reason_set(why, "%s. Start gpuarbd, or name its socket with --socket.", why->text);
    return result < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

static int run_status(const struct invocation *invocation, struct reason *why)
{
    struct snapshot snapshot = { 0 };
    int r = snapshot_take(&snapshot, invocation->socket, why);

    if (r == 0 && invocation->json)
        status_print_json(&snapshot, stdout);
    else if (r == 0)
        r = status_print_text(&snapshot, stdout, why);
    snapshot_free(&snapshot);
    return status_exit(r, why);
}

const struct command status_command = {
    .name = "status",
    .summary = "show devices, tenants and queues, and who else uses the GPUs",
    .examples = "  gpuarbctl status\n"
                "  gpuarbctl status --json | jq '.queues[] | {name, misses}'\n",
    .run = run_status,
};
