#include "client/common/lease_client_join.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client/common/protocol_client.h"

/* Numbers in gpuarb.proto. */
enum {
    REQUEST_TAG = 1,
    REQUEST_OPEN_PAGED = 17,
    CONTRACT_DEVICE = 2,
    CONTRACT_BUSY_POLL = 9,
    CONTRACT_RUNNER = 17,
    RUNNER_GATE = 2,

    REPLY_QUEUE = 5,
    GRANTED_QUEUE = 1,
    GRANTED_WARNING = 5,
};

enum {
    HEADER_BYTES_MAX = 32, /* of all that a request has beside a contract and a UUID */
};

/* A field that comes twice keeps its last value, so ours follow the caller's. */
static int open_queue(struct lease_client *client, struct protocol_client *plain,
                      const struct lease_client_request *request, int page, struct reason *why)
{
    size_t uuid_bytes = request->uuid ? strlen(request->uuid) : 0, own_bytes;
    uint8_t own[HEADER_BYTES_MAX + NAME_MAX_BYTES], *end = own;
    int r;

    if (uuid_bytes > NAME_MAX_BYTES || request->contract_bytes > PACKET_MAX - 2 * sizeof(own))
        return fail(why, -E2BIG, "the contract is too long");
    if (request->uuid)
        end = mempcpy(put_field(end, CONTRACT_DEVICE, WIRE_BYTES, uuid_bytes), request->uuid,
                      uuid_bytes);
    own_bytes = (size_t)(put_field(end, CONTRACT_RUNNER, WIRE_VARINT, RUNNER_GATE) - own);

    end = put_field(plain->packet, REQUEST_TAG, WIRE_VARINT, 2);
    end = put_field(end, REQUEST_OPEN_PAGED, WIRE_BYTES, request->contract_bytes + own_bytes);
    if (request->contract_bytes)
        end = mempcpy(end, request->contract, request->contract_bytes);
    r = plain_ask(plain, mempcpy(end, own, own_bytes), page, REPLY_QUEUE, why);
    if (r != 0)
        return r;
    client->queue = wire_find_number(plain->answer, GRANTED_QUEUE);
    client->busy_poll = wire_find_number(
        (struct wire_field){ request->contract_bytes, request->contract }, CONTRACT_BUSY_POLL);
    wire_find_text(plain->answer, GRANTED_WARNING, why);
    return 0;
}

static int join(struct lease_client *client, struct protocol_client *plain,
                const struct lease_client_request *request, struct reason *why)
{
    int page = lease_client_init(client, why), r;

    if (page < 0)
        return page;
    client->socket = plain->socket;
    client->clock_offset_ns = plain->clock_offset_ns;
    r = open_queue(client, plain, request, page, why);
    close(page);
    if (r < 0)
        lease_client_free(client);
    return r;
}

int lease_client_join(struct lease_client *client, const struct lease_client_request *request,
                      struct reason *why)
{
    struct protocol_client *plain;
    int r = plain_connect(request->socket, request->until, &plain, why);

    if (r != 0)
        return r;
    r = join(client, plain, request, why);
    if (r < 0)
        close(plain->socket);
    free(plain);
    return r;
}
