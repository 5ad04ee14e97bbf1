#include "client/lab/replay/target_daemon.h"

#include <string.h>

#include "client/ctl/command.h"
#include "client/ctl/query.h"
#include "core/policy/policy.h"

static int ask_traits(const char *socket, struct daemon_traits *traits, struct reason *why)
{
    const Gpuarb__Status *status;
    struct arena arena = { 0 };
    int r = query_status(socket, &arena, &status, why);

    if (r == 0) {
        snprintf(traits->policy, sizeof(traits->policy), "%s", status->policy);
        snprintf(traits->backend, sizeof(traits->backend), "%s",
                 status->n_devices ? status->devices[0]->backend : "auto");
    }
    arena_free(&arena);
    return r;
}

/*
 * A daemon knows tenants by their users, and a replay runs as one user. A recording has the terms
 * that its tenants happened to have, which nobody has asked to see honoured.
 */
static int check_tenants(const struct trace *trace, struct reason *why)
{
    bool several = false;

    for (size_t i = 0; i < trace->tenant_count; i++) {
        const struct trace_tenant *tenant = &trace->tenants[i];

        if (!tenant->weight && !tenant->cap)
            continue;
        reason_set(why,
                   "tenant \"%s\": a live replay is all one tenant, so it cannot honour a "
                   "tenant's weight or cap; use --simulate, or give them to queues",
                   tenant->name);
        if (!trace->header.origin)
            return -ENOTSUP;
        notice("%s", why->text);
    }
    for (size_t i = 0; i < trace->queue_count; i++)
        several |= trace->queues[i].tenant != trace->queues[0].tenant;
    if (several)
        notice("a live replay is all one tenant: each of the trace's gets a worker of its own, but "
               "no share of its own");
    return 0;
}

int venue_open(struct venue *venue, const struct trace *trace, struct reason *why)
{
    const char *from_environment = getenv("GPUARB_SOCKET"), *wanted = venue->settings.backend;
    bool named = venue->socket || (from_environment && *from_environment);
    int r = check_tenants(trace, why);

    if (r < 0 || venue->always_private)
        return r;
    r = ask_traits(venue->socket, &venue->running, why);
    if (r < 0)
        return !named && (r == -ENOENT || r == -ECONNREFUSED) ? 0 : r;

    if (!wanted || strcmp(wanted, "auto") == 0)
        venue->settings.backend = venue->running.backend; /* so that runs can be compared */
    else if (strcmp(wanted, venue->running.backend) != 0)
        venue->always_private = true;
    if (venue->always_private && venue->socket)
        return fail(why, -EINVAL, "gpuarbd at %s has the %s back end, not %s", venue->socket,
                    venue->running.backend, wanted);
    return 0;
}

void venue_close(struct venue *venue)
{
    free(venue->calibrations.all);
}

static int add_calibration(struct calibrations *known, gpuarb_client *client, gpuarb_queue queue,
                           const struct gpuarb_device *device, struct reason *why)
{
    struct calibration *all = reallocarray(known->all, known->count + 1, sizeof(*all));
    int r;

    if (!all)
        return fail_no_memory(why);
    known->all = all;
    r = calibrate(&all[known->count], client, queue, device, why);
    if (r < 0)
        return fail_in(why, r, "cannot calibrate %s", device->name);
    notice("calibrated %s (%s, %u CUs)%s", device->name, device->backend, device->cus,
           all[known->count].disturbed ? "; it is busy with other work, so times will be rough"
                                       : "");
    known->count++;
    return 0;
}

/* Opening a queue is the way to learn which device a name stands for. */
static int calibrate_device(struct venue *venue, gpuarb_client *client, const char *name,
                            struct gpuarb_device *device, struct reason *why)
{
    const struct gpuarb_contract contract =
        GPUARB_INIT(gpuarb_contract, .name = "calibration", .device = *name ? name : NULL);
    struct gpuarb_granted granted = { .size = sizeof(granted) };
    gpuarb_queue queue;
    int r = checked(gpuarb_queue_open(client, &contract, &queue, &granted), why);

    device->size = sizeof(*device);
    if (r == 0)
        r = checked(gpuarb_device_get(client, granted.device, device), why);
    if (r == 0 && !calibration_find(&venue->calibrations, device))
        r = add_calibration(&venue->calibrations, client, queue, device, why);
    if (r == 0)
        r = checked(gpuarb_queue_close(client, queue), why);
    return r;
}

static int calibrate_queues(struct venue *venue, const char *socket, const struct trace *trace,
                            struct run *run, struct reason *why)
{
    struct gpuarb_options options = GPUARB_INIT(gpuarb_options, .socket = socket, .name = "replay");
    gpuarb_client *client = NULL;
    int r = checked(gpuarb_connect(&options, &client), why);

    for (size_t i = 0; r == 0 && i < trace->queue_count; i++) {
        r = calibrate_device(venue, client, trace->queues[i].device, &run->queues[i].device, why);
        if (r < 0)
            plan_blame_queue(why, &trace->queues[i]);
    }
    gpuarb_disconnect(client);
    return r;
}

static int play_at(struct venue *venue, const char *socket, const struct replay_plan *plan,
                   struct run *run, struct reason *why)
{
    struct daemon_traits traits;
    int r = ask_traits(socket, &traits, why);

    if (r == 0)
        r = calibrate_queues(venue, socket, &plan->trace, run, why);
    if (r < 0)
        return r;
    memcpy(run->policy, traits.policy, sizeof(run->policy));
    notice("replaying under policy %s, on %s gpuarbd", run->policy,
           socket == venue->socket ? "the running" : "a private");
    return live_run_play(&(struct live_run){ plan, run, socket, &venue->calibrations }, why);
}

/* Under a policy that enforces no ranks, a replay would disturb the daemon's other clients. */
static bool running_daemon_suits(const struct venue *venue, const char *policy)
{
    if (venue->always_private || !venue->running.policy[0])
        return false;
    return !policy || (policy_enforces_ranks(policy_find(policy)) &&
                       strcmp(policy, venue->running.policy) == 0);
}

int venue_play(struct venue *venue, const char *policy, const struct replay_plan *plan,
               struct run *run, struct reason *why)
{
    struct private_daemon daemon;
    int r;

    if (running_daemon_suits(venue, policy))
        return play_at(venue, venue->socket, plan, run, why);

    venue->settings.policy = policy;
    r = private_daemon_start(&daemon, &venue->settings, why);
    if (r < 0)
        return r;
    r = play_at(venue, daemon.socket, plan, run, why);
    if (r < 0)
        private_daemon_show_log(&daemon);
    private_daemon_stop(&daemon);
    return r;
}
