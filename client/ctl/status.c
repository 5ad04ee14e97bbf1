#include "client/ctl/status.h"

#include "client/ctl/command.h"
#include "client/ctl/query.h"

static int print_status(const Gpuarb__Status *status, bool json, struct reason *why)
{
    for (size_t i = 0; i < status->n_queues; i++)
        if (!status->queues[i]->asked || !status->queues[i]->granted)
            return fail(why, -EPROTO, "gpuarbd reported a queue without its contract");
    if (!json)
        return status_print_text(status, stdout, why);
    status_print_json(status, stdout);
    return 0;
}

static int run_status(const struct invocation *invocation, struct reason *why)
{
    const Gpuarb__Status *status;
    struct arena arena = { 0 };
    int r = query_status(invocation->socket, &arena, &status, why);

    if (r == -ENOENT || r == -ECONNREFUSED)
        reason_set(why, "%s. Start gpuarbd, or name its socket with --socket.", why->text);
    if (r == 0)
        r = print_status(status, invocation->json, why);
    arena_free(&arena);
    return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

const struct command status_command = {
    .name = "status",
    .summary = "show the daemon's devices, workers and queues",
    .examples = "  gpuarbctl status\n"
                "  gpuarbctl status --json | jq '.queues[] | {name, misses}'\n",
    .run = run_status,
};
