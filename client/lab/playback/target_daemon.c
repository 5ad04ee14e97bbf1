#include "client/lab/playback/target_daemon.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "client/ctl/status.h"
#include "client/status/query.h"

int target_daemon_check_backend(const char *backend, struct reason *why)
{
    static const char *const backends[] = { "auto", "hip", "cuda", "cpu" };

    for (size_t i = 0; i < ARRAY_SIZE(backends); i++)
        if (!backend || strcmp(backend, backends[i]) == 0)
            return 0;
    return fail(why, -EINVAL, "--backend takes auto, hip, cuda or cpu, not %s",
                text_quote(backend).text);
}

static int ask_traits(const char *socket, struct daemon_traits *traits, struct reason *why)
{
    const Gpuarb__Status *status;
    struct arena arena = { 0 };
    int r = query_status(socket, &arena, &status, why);

    if (r == 0) {
        snprintf(traits->policy, sizeof(traits->policy), "%s", status->policy);
        snprintf(traits->backend, sizeof(traits->backend), "%s",
                 status->n_devices ? status->devices[0]->backend : "auto");
        traits->preemption = status_preempts(status);
        traits->max_blocking_ns = status->max_blocking_ns;
    }
    arena_free(&arena);
    return r;
}

int target_daemon_find(struct target_daemon *target, struct reason *why)
{
    const char *from_environment = getenv("GPUARB_SOCKET"), *wanted = target->settings.backend;
    bool named = target->named_socket || (from_environment && *from_environment);
    int r;

    if (target->always_private)
        return 0;
    r = ask_traits(target->named_socket, &target->running, why);
    if (r < 0)
        return !named && (r == -ENOENT || r == -ECONNREFUSED) ? 0 : r;

    /* A private daemon defaults to the running daemon's back end, so that runs are comparable. */
    if (!wanted || strcmp(wanted, "auto") == 0)
        target->settings.backend = target->running.backend;
    else if (strcmp(wanted, target->running.backend) != 0)
        target->always_private = true;
    if (target->always_private && target->named_socket)
        return fail(why, -EINVAL, "gpuarbd at %s has the %s back end, not %s", target->named_socket,
                    target->running.backend, wanted);
    return 0;
}

static bool running_daemon_suits(const struct target_daemon *target, const char *policy)
{
    if (target->always_private || !target->running.policy[0])
        return false;
    return !policy || strcmp(policy, target->running.policy) == 0;
}

int target_daemon_acquire(struct target_daemon *target, const char *policy, bool may_share,
                          struct reason *why)
{
    int r = 0;

    target->socket = target->named_socket;
    if (!may_share || !running_daemon_suits(target, policy)) {
        target->settings.policy = policy;
        r = private_daemon_start(&target->private_daemon, &target->settings, why);
        target->is_private = r == 0;
        target->socket = target->private_daemon.socket;
    }
    return r < 0 ? r : ask_traits(target->socket, &target->traits, why);
}

void target_daemon_release(struct target_daemon *target, bool failed)
{
    if (!target->is_private)
        return;
    if (failed)
        private_daemon_show_log(&target->private_daemon);
    private_daemon_stop(&target->private_daemon);
    target->is_private = false;
}
