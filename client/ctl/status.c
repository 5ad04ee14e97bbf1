#include "client/ctl/status.h"

#include "base/units.h"
#include "client/ctl/command.h"
#include "client/ctl/query.h"

int status_check_queue(const Gpuarb__QueueStatus *queue, struct reason *why)
{
    if (!queue || !queue->asked || !queue->granted)
        return fail(why, -EPROTO, "gpuarbd reported a queue without its contract");
    return 0;
}

int status_exit(int result, struct reason *why)
{
    if (result == -ENOENT || result == -ECONNREFUSED)
        reason_set(why, "%s. Start gpuarbd, or name its socket with --socket.", why->text);
    return result < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

bool status_blocking_note(const Gpuarb__Status *status, const Gpuarb__QueueStatus *queue,
                          struct reason *note)
{
    if (queue->longest_launch_ns <= status->max_blocking_ns)
        return false;
    for (size_t i = 0; i < status->n_queues; i++) {
        const Gpuarb__QueueStatus *other = status->queues[i];

        if (other != queue && other->asked->budget_ns &&
            other->granted->device == queue->granted->device) {
            reason_set(note,
                       "a launch took %s, over max_blocking (%s), and can make the reservation of "
                       "%s late: shorten or slice it",
                       format_duration(queue->longest_launch_ns).text,
                       format_duration(status->max_blocking_ns).text, other->asked->name);
            return true;
        }
    }
    return false;
}

static int print_status(const Gpuarb__Status *status, bool json, struct reason *why)
{
    for (size_t i = 0; i < status->n_queues; i++) {
        int r = status_check_queue(status->queues[i], why);

        if (r < 0)
            return r;
    }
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

    if (r == 0)
        r = print_status(status, invocation->json, why);
    arena_free(&arena);
    return status_exit(r, why);
}

const struct command status_command = {
    .name = "status",
    .summary = "show the daemon's devices, workers and queues",
    .examples = "  gpuarbctl status\n"
                "  gpuarbctl status --json | jq '.queues[] | {name, misses}'\n",
    .run = run_status,
};
