#include "client/common/protocol_client.h"

#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "proto/packet.h"

/* Numbers in gpuarb.proto. */
enum {
    REQUEST_TAG = 1,
    REQUEST_HELLO = 2,
    HELLO_VERSION = 1,

    REPLY_ERROR = 2,
    REPLY_WELCOME = 4,
    ERROR_CODE = 1,
    ERROR_REASON = 2,
    WELCOME_VERSION = 1,
    WELCOME_NOW = 4,
};

enum {
    ERRNO_MAX = 4095,
};

static bool take_varint(struct wire_field *rest, uint64_t *value)
{
    *value = 0;
    for (unsigned shift = 0; rest->value && shift < 64; shift += 7) {
        uint8_t byte = *rest->bytes++;

        rest->value--;
        *value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return true;
    }
    return false;
}

static struct wire_field find_field(struct wire_field rest, unsigned number, unsigned wanted_type)
{
    uint64_t key;

    while (take_varint(&rest, &key)) {
        unsigned type = key & 7;
        struct wire_field field = { .value = type == WIRE_FIXED64 ? 8 : 4 };

        if ((type == WIRE_VARINT || type == WIRE_BYTES) && !take_varint(&rest, &field.value))
            break;
        if (type != WIRE_VARINT) {
            if (field.value > rest.value)
                break;
            field.bytes = rest.bytes;
            rest.bytes += field.value;
            rest.value -= field.value;
        }
        if (key >> 3 == number && type == wanted_type)
            return field;
    }
    return (struct wire_field){ 0 };
}

uint64_t wire_find_number(struct wire_field message, unsigned number)
{
    return find_field(message, number, WIRE_VARINT).value;
}

void wire_find_text(struct wire_field message, unsigned number, struct reason *text)
{
    struct wire_field field = find_field(message, number, WIRE_BYTES);

    reason_set(text, "%.*s", (int)field.value, field.bytes ? (const char *)field.bytes : "");
}

int plain_receive(struct protocol_client *client, unsigned expected, struct reason *why)
{
    ssize_t size = packet_receive(client->socket, client->packet, PACKET_MAX, NULL);
    struct wire_field reply = { .bytes = client->packet }, error;

    if (size < 0)
        return fail(why, -EPIPE, "gpuarbd went away");
    reply.value = MIN((uint64_t)size, PACKET_MAX);
    client->answer = find_field(reply, expected, WIRE_BYTES);
    if (client->answer.bytes)
        return 0;
    error = find_field(reply, REPLY_ERROR, WIRE_BYTES);
    if (!error.bytes)
        return fail(why, -EPROTO, "gpuarbd's answer makes no sense");
    wire_find_text(error, ERROR_REASON, why);
    return surely_negative(-(int)MIN(wire_find_number(error, ERROR_CODE), ERRNO_MAX));
}

/* A daemon that has turned us away may still have said why. */
int plain_ask(struct protocol_client *client, const uint8_t *end, int fd, unsigned expected,
              struct reason *why)
{
    int r = packet_send(client->socket, client->packet, (size_t)(end - client->packet), fd);

    if (r == 0 && packet_wait(client->socket, POLLIN, client->until) < 0)
        return fail(why, -ETIMEDOUT, "gpuarbd does not answer");
    return plain_receive(client, expected, why);
}

static int shake_hands(struct protocol_client *client, struct reason *why)
{
    uint8_t *end = put_field(client->packet, REQUEST_TAG, WIRE_VARINT, 1);
    int64_t asked_ns = clock_now(), its_now, now;
    uint64_t version;
    int r;

    end = put_field(end, REQUEST_HELLO, WIRE_BYTES, 2);
    end = put_field(end, HELLO_VERSION, WIRE_VARINT, PROTOCOL_VERSION);
    r = plain_ask(client, end, -1, REPLY_WELCOME, why);
    if (r != 0)
        return r;
    now = clock_now();
    version = wire_find_number(client->answer, WELCOME_VERSION);
    if (version != PROTOCOL_VERSION)
        return fail(why, -EPROTONOSUPPORT, "gpuarbd speaks protocol %ju, and the gate %d",
                    (uintmax_t)version, PROTOCOL_VERSION);
    its_now = (int64_t)(wire_find_number(client->answer, WELCOME_NOW) & INT64_MAX);

    /* Otherwise the two are in one time namespace. */
    client->clock_offset_ns = its_now < asked_ns || its_now > now ? its_now - now : 0;
    return 0;
}

int plain_connect(const char *path, int64_t until, struct protocol_client **connected,
                  struct reason *why)
{
    struct protocol_client *client = malloc(sizeof(*client)); /* the caller's stack may be small */
    int r;

    if (!client)
        return fail_no_memory(why);
    client->until = until;
    client->socket = socket_connect(path, why);
    r = client->socket < 0 ? client->socket : shake_hands(client, why);
    if (r == 0) {
        *connected = client;
        return 0;
    }
    if (client->socket >= 0)
        close(client->socket);
    free(client);
    return r;
}
