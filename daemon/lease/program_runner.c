#include "daemon/lease/program_runner.h"

#include <stdlib.h>

#include "daemon/state/device.h"

#define UNCONTROLLED "the program does not run under `gpuarbctl run`, or its gate is an older one"

struct program_runner {
    struct runner runner;
    unsigned refs;
    uint64_t first_client;  /* stands for the process if that has no pid in our namespace */
    struct client *control; /* or NULL */
};

static struct program_runner *program_of(struct runner *runner)
{
    return container_of(runner, struct program_runner, runner);
}

static void configure(struct runner *runner)
{
    Gpuarb__Configure settings = GPUARB__CONFIGURE__INIT;
    Gpuarb__Reply reply = GPUARB__REPLY__INIT;

    settings.time_slice_ns = runner->scheduled.wanted.slice_ns;
    settings.preload_ns = runner->scheduled.wanted.preload_ns;
    settings.preempts = runner->scheduled.wanted.preempts;
    reply.body_case = GPUARB__REPLY__BODY_CONFIGURE;
    reply.configure = &settings;
    if (program_of(runner)->control)
        client_send(program_of(runner)->control, &reply);
}

static const struct runner_ops program_ops = { .configure = configure };

static bool is_runner_of(struct runner *runner, const struct client *client)
{
    return runner->ops == &program_ops && runner->tenant == client->tenant &&
           (client->pid ? runner->pid == client->pid
                        : program_of(runner)->first_client == client->id);
}

struct runner *program_runner_for(struct client *client, struct device *device)
{
    struct program_runner *program;

    list_for_each (runner, &device->runners, struct runner, in_device) {
        if (is_runner_of(runner, client)) {
            program_of(runner)->refs++;
            return runner;
        }
    }
    program = malloc(sizeof(*program));
    if (!program)
        return NULL;
    *program = (struct program_runner){ .refs = 1, .first_client = client->id };
    runner_init(&program->runner, &program_ops, tenant_ref(client->tenant), device, UNCONTROLLED);
    program->runner.pid = client->pid;
    return &program->runner;
}

void program_runner_unref(struct runner *runner)
{
    if (--program_of(runner)->refs > 0)
        return;
    runner_destroy(runner);
    tenant_unref(runner->tenant);
    free(program_of(runner));
}

void program_runner_lose_control(struct client *client)
{
    struct runner *runner = client->controlled;

    if (!runner)
        return;
    client->controlled = NULL;
    program_of(runner)->control = NULL;
    runner_slice_unsettable(runner, UNCONTROLLED);
    program_runner_unref(runner);
}

/* After an exec the new gate can be heard before the old one's connection is seen to close. */
static int take_control(struct client *client, struct device *device, struct reason *why)
{
    struct runner *runner = program_runner_for(client, device);

    if (!runner)
        return fail_no_memory(why);
    if (program_of(runner)->control)
        program_runner_lose_control(program_of(runner)->control);
    program_of(runner)->control = client;
    client->controlled = runner;
    return 0;
}

int program_runner_handle_report(struct request *request)
{
    const Gpuarb__ContextReport *report = request->message->report_context;
    struct client *client = request->client;
    int64_t slice_ns = report->time_slice_ns;
    struct device *device;
    int r =
        device_find_allowed(client->daemon, client->rule, report->device, &device, &request->why);

    if (r < 0)
        return r;
    if (!device->info.has_time_slices)
        return fail(&request->why, -ENOTSUP, "device %u has no time slices", device->index);
    if (slice_ns && (slice_ns < SHORTEST_SLICE_NS || slice_ns > LONGEST_SLICE_NS))
        return fail(&request->why, -ERANGE, "gpuarbd never asks for such a time slice");
    if (client->controlled && client->controlled->device != device)
        return fail(&request->why, -EEXIST, "a connection controls the context of one device");
    r = client->controlled ? 0 : take_control(client, device, &request->why);
    if (r < 0)
        return r;

    if (*report->unsettable)
        runner_slice_unsettable(client->controlled, report->unsettable);
    else
        runner_slice_applied(client->controlled, slice_ns);
    return 0;
}
