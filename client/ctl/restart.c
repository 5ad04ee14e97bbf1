/* `gpuarbctl restart` has the daemon make way for the gpuarbd that is installed now. */
#include "base/clock.h"
#include "client/ctl/command.h"
#include "client/ctl/status.h"
#include "client/status/query.h"

#define START_TIMEOUT_NS (60 * SEC)
#define POLL_NS (50 * MSEC)

enum {
    OPTION_WHEN_IDLE,
    OPTION_TIMEOUT,
    OPTION_CANCEL,
};

static const struct command_option options[] = {
    [OPTION_WHEN_IDLE] = { "when-idle", NULL, "wait until no client has hosted jobs or buffers" },
    [OPTION_TIMEOUT] = { "timeout", "TIME", "with --when-idle, restart anyway after this long" },
    [OPTION_CANCEL] = { "cancel", NULL, "withdraw a restart that is still waiting" },
};

static int read_options(const struct invocation *invocation, Gpuarb__Restart *restart,
                        struct reason *why)
{
    const char *timeout = invocation->values[OPTION_TIMEOUT];

    restart->when_idle = invocation->values[OPTION_WHEN_IDLE] != NULL;
    restart->cancel = invocation->values[OPTION_CANCEL] != NULL;
    if (restart->cancel && (restart->when_idle || timeout))
        return fail(why, -EINVAL, "--cancel takes no other option");
    if (timeout && !restart->when_idle)
        return fail(why, -EINVAL, "--timeout needs --when-idle");
    return option_time("timeout", timeout, &restart->timeout_ns, why);
}

/* Asks until a daemon that started after asked_ns answers, or a client delays the restart. */
static int await_outcome(const char *socket, int64_t asked_ns, struct arena *arena,
                         const Gpuarb__PendingRestart **pending, struct reason *why)
{
    int64_t until = clock_now() + START_TIMEOUT_NS;

    while (!(*pending)->left_ns || !(*pending)->clients) {
        const Gpuarb__Status *status;
        int r;

        arena_reset(arena);
        while (sleep_until(clock_now() + POLL_NS),
               (r = query_status(socket, arena, &status, why)) < 0)
            if (clock_now() > until)
                return fail_in(why, r, "the next daemon has not started");
        *pending = status->restart;
        if (!*pending)
            return status->uptime_ns < clock_now() - asked_ns
                       ? 0
                       : fail(why, -ECANCELED, "the restart was withdrawn; see gpuarbd's log");
        until = clock_now() + START_TIMEOUT_NS;
    }
    return 0;
}

static int print_outcome(const Gpuarb__PendingRestart *pending, bool cancelled, bool as_json,
                         struct reason *why)
{
    struct json_writer json = { .out = stdout };

    if (as_json) {
        json_begin_object(&json, NULL);
        json_put_bool(&json, "restarted", !pending && !cancelled);
        status_put_restart(&json, pending);
        json_end_object(&json);
    } else if (pending) {
        return status_print_restart(pending, stdout, why);
    } else {
        puts(cancelled ? "The restart is cancelled." : "gpuarbd has restarted.");
    }
    return 0;
}

static int run_restart(const struct invocation *invocation, struct reason *why)
{
    Gpuarb__Restart restart = GPUARB__RESTART__INIT;
    const Gpuarb__PendingRestart *pending;
    int64_t asked_ns = clock_now();
    struct arena arena = { 0 };
    int r;

    if (read_options(invocation, &restart, why) < 0)
        return EXIT_USAGE;
    r = query_restart(invocation->socket, &restart, &arena, &pending, why);
    if (r == 0 && pending)
        r = await_outcome(invocation->socket, asked_ns, &arena, &pending, why);
    if (r == 0)
        r = print_outcome(pending, restart.cancel, invocation->json, why);
    arena_free(&arena);
    return status_exit(r, why);
}

const struct command restart_command = {
    .name = "restart",
    .summary = "start the installed gpuarbd in place of the running one",
    .options = options,
    .option_count = ARRAY_SIZE(options),
    .examples = "  sudo gpuarbctl restart --when-idle\n"
                "  sudo gpuarbctl restart --when-idle --timeout 2h\n",
    .run = run_restart,
};
