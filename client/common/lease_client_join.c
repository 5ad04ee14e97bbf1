#include "client/common/lease_client_join.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client/common/protocol_client.h"

/* Field numbers and values in gpuarb.proto. */
enum {
    REQUEST_OPEN_PAGED = 17,
    CONTRACT_DEVICE = 2,
    CONTRACT_RUNNER = 17,
    CONTRACT_LENIENT = 40,
    RUNNER_GATE = 2,

    REPLY_QUEUE = 5,
    GRANTED_QUEUE = 1,
    GRANTED_WARNING = 5,
    GRANTED_BUSY_POLL = 40,
};

/* A protobuf field that appears twice keeps its last value, so our fields follow the caller's. */
static int open_queue(struct lease_client *client, struct protocol_client *daemon,
                      const struct lease_client_request *request, struct reason *why)
{
    const struct wire_field contract = { request->contract_bytes, request->contract };
    size_t uuid_bytes = request->uuid ? strlen(request->uuid) : 0;
    uint8_t *end = daemon->packet;
    int page, r;

    if (contract.value + uuid_bytes > PROTOCOL_BODY_MAX - 6 * VARINT_BYTES_MAX)
        return fail(why, -E2BIG, "the contract is too long");
    if (contract.value)
        end = mempcpy(end, contract.bytes, contract.value);
    if (request->uuid)
        end = put_bytes(end, CONTRACT_DEVICE, request->uuid, uuid_bytes);
    if (request->lenient)
        end = put_field(end, CONTRACT_LENIENT, WIRE_VARINT, true);
    end = put_field(end, CONTRACT_RUNNER, WIRE_VARINT, RUNNER_GATE);

    page = lease_client_init(client, why);
    if (page < 0)
        return page;
    r = protocol_call(daemon, REQUEST_OPEN_PAGED, end, page, REPLY_QUEUE, why);
    close(page);
    if (r != 0) {
        lease_client_free(client);
        return r;
    }
    client->socket = daemon->socket;
    client->socket_identity = daemon->socket_identity;
    client->clock_offset_ns = daemon->clock_offset_ns;
    client->queue = wire_find_number(daemon->answer, GRANTED_QUEUE);
    client->busy_poll = wire_find_number(daemon->answer, GRANTED_BUSY_POLL);
    wire_find_text(daemon->answer, GRANTED_WARNING, why);
    return 0;
}

int lease_client_join(struct lease_client *client, const struct lease_client_request *request,
                      struct reason *why)
{
    struct protocol_client *daemon = calloc(1, sizeof(*daemon));
    int r;

    if (!daemon)
        return fail_no_memory(why);
    daemon->until = request->until;
    r = protocol_connect(daemon, request->socket, why);
    if (r == 0) {
        r = open_queue(client, daemon, request, why);
        if (r != 0)
            protocol_close(daemon);
    }
    free(daemon);
    return r;
}
