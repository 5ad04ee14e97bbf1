#include "daemon/lease/swap_requests.h"

#include "daemon/lease/lease.h"
#include "daemon/lease/program_runner.h"
#include "daemon/swap/eviction.h"

enum role {
    ROLE_REPORTER,
    ROLE_ASKER,
};

static struct client **client_in(struct occupant *occupant, enum role role)
{
    return role == ROLE_REPORTER ? &occupant->reporter : &occupant->asker;
}

void swap_forget_client(struct client *client)
{
    struct runner *runner = client->swapping;
    struct occupant *occupant = runner ? runner->occupant : NULL;

    if (!occupant)
        return;
    client->swapping = NULL;
    if (occupant->reporter == client) {
        eviction_lose_reporter(occupant);
    } else {
        occupant_stop_asking(occupant);
        occupant->asker = NULL;
        /* A lease that was waiting for the memory must hold lower queues again at once. */
        list_for_each (queue, &runner->queues, struct queue, in_runner)
            lease_poll_by(lease_of(queue), clock_now());
    }
    occupant_put(occupant);
    program_runner_unref(runner);
}

/* A new connection's request can arrive before the daemon sees the earlier connection close. */
static int take_role(struct client *client, struct device *device, enum role role,
                     struct reason *why)
{
    struct runner *runner = program_runner_for(client, device);

    if (!runner)
        return fail_no_memory(why);
    if (runner->occupant && *client_in(runner->occupant, role))
        swap_forget_client(*client_in(runner->occupant, role));
    if (!occupant_get(runner)) {
        program_runner_unref(runner);
        return fail_no_memory(why);
    }
    *client_in(runner->occupant, role) = client;
    client->swapping = runner;
    return 0;
}

static int check_role(struct request *request, const char *device_name, enum role role)
{
    struct client *client = request->client;
    struct device *device;
    int r = device_find_allowed(client->daemon, client->rule, device_name, &device, &request->why);

    if (r < 0)
        return r;
    if (!client->swapping)
        return take_role(client, device, role, &request->why);
    if (client->swapping->device != device ||
        *client_in(client->swapping->occupant, role) != client)
        return fail(&request->why, -EEXIST,
                    "a connection either reports or asks for room, and on one device");
    return 0;
}

int swap_handle_report(struct request *request)
{
    const Gpuarb__ResidencyReport *report = request->message->report_residency;
    int r = check_role(request, report->device, ROLE_REPORTER);

    if (r == 0)
        eviction_take_report(request->client->swapping->occupant, report);
    return r;
}

int swap_handle_ask(struct request *request)
{
    const Gpuarb__RoomRequest *ask = request->message->ask_for_room;
    Gpuarb__Room room = GPUARB__ROOM__INIT;
    int r = check_role(request, ask->device, ROLE_ASKER);
    struct room_reply answer;

    if (r != 0)
        return r;
    answer = occupant_ask(request->client->swapping->occupant,
                          (struct room_request){ ask->short_bytes, ask->returning });
    room.take = answer.take;
    room.evicting = answer.evicting;
    room.refused = answer.refused;
    client_send(request->client, REPLY(request->tag, ROOM, .room = &room));
    return 0;
}
