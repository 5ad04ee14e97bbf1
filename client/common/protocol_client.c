#include "client/common/protocol_client.h"

#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "client/common/run_environment.h"
#include "client/common/socket_guard.h"
#include "proto/packet.h"

/* Field numbers in gpuarb.proto. */
enum {
    REQUEST_TAG = 1,
    REQUEST_HELLO = 2,
    HELLO_VERSION = 1,
    HELLO_NAME = 2,
    HELLO_ISOLATED = 3,
    HELLO_CONTEXT = 4,
    HELLO_WITH_PID_NAMESPACE = 5,
    HELLO_RUN = 8,
    HELLO_TERMS = 12,
    RUN_ID = 1,
    RUN_LEADER = 2,

    REPLY_TAG = 1,
    REPLY_ERROR = 2,
    REPLY_DONE = 3,
    REPLY_WELCOME = 4,
    REPLY_FRAGMENT = 9,
    ERROR_CODE = 1,
    ERROR_REASON = 2,
    WELCOME_VERSION = 1,
    WELCOME_DAEMON_VERSION = 2,
    WELCOME_NOW = 4,
    FRAGMENT_DATA = 1,
    FRAGMENT_LAST = 2,
};

enum {
    ERRNO_MAX = 4095,
    REPLY_MAX = 64 << 20,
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

int protocol_errno(uint64_t code)
{
    return code >= 1 && code <= ERRNO_MAX ? -(int)code : -EIO;
}

int reply_fragments_add(struct reply_fragments *fragments, const void *bytes, size_t size)
{
    uint8_t *grown;

    if (size == 0 || fragments->size + size > REPLY_MAX)
        return -EPROTO;
    grown = realloc(fragments->bytes, fragments->size + size);
    if (!grown)
        return -ENOMEM;
    memcpy(grown + fragments->size, bytes, size);
    fragments->bytes = grown;
    fragments->size += size;
    return 0;
}

void reply_fragments_clear(struct reply_fragments *fragments)
{
    free(fragments->bytes);
    *fragments = (struct reply_fragments){ 0 };
}

static ssize_t try_to_receive(struct protocol_client *client)
{
    if (!socket_guard_holds(client->socket, client->socket_identity))
        return -EPIPE;
    return packet_receive(client->socket, client->packet, PACKET_MAX, client->fds);
}

static int receive_packet(struct protocol_client *client, struct wire_field *packet,
                          struct reason *why)
{
    ssize_t size;

    while ((size = try_to_receive(client)) == -EAGAIN)
        if (packet_wait(client->socket, POLLIN, client->until) < 0 &&
            socket_guard_holds(client->socket, client->socket_identity))
            return fail(why, -ETIMEDOUT, "gpuarbd does not answer");
    if (size < 0)
        return fail(why, -EPIPE, "gpuarbd went away");
    if (size > PACKET_MAX)
        return fail(why, -EPROTO, "gpuarbd sent a packet of %zd bytes", size);
    *packet = (struct wire_field){ (uint64_t)size, client->packet };
    return 0;
}

static int receive_reply(struct protocol_client *client, struct wire_field *reply,
                         struct reason *why)
{
    struct wire_field fragment, part;

    reply_fragments_clear(&client->fragments);
    do {
        int r = receive_packet(client, reply, why);

        fragment = find_field(*reply, REPLY_FRAGMENT, WIRE_BYTES);
        if (r < 0 || !fragment.bytes)
            return r;
        part = find_field(fragment, FRAGMENT_DATA, WIRE_BYTES);
        r = reply_fragments_add(&client->fragments, part.bytes, part.value);
        if (r < 0)
            return fail(why, r, "cannot read gpuarbd's reply: %s", strerror(-r));
    } while (!wire_find_number(fragment, FRAGMENT_LAST));
    *reply = (struct wire_field){ client->fragments.size, client->fragments.bytes };
    return 0;
}

int protocol_receive(struct protocol_client *client, unsigned expected, struct reason *why)
{
    struct wire_field reply = { 0 }, error;
    int r = receive_reply(client, &reply, why);

    error = find_field(reply, REPLY_ERROR, WIRE_BYTES);
    client->answer = find_field(reply, expected, WIRE_BYTES);
    client->refused = error.bytes;
    client->disconnected = error.bytes && wire_find_number(reply, REPLY_TAG) == 0;
    if (r < 0 || client->answer.bytes)
        return r;
    if (!error.bytes)
        return fail(why, -EPROTO, "gpuarbd's reply is not what was asked for");
    wire_find_text(error, ERROR_REASON, why);
    return protocol_errno(wire_find_number(error, ERROR_CODE));
}

int protocol_send(struct protocol_client *client, uint64_t tag, unsigned number, const uint8_t *end,
                  int fd)
{
    uint8_t header[PACKET_MAX - PROTOCOL_BODY_MAX];
    uint8_t *after_tag = put_field(header, REQUEST_TAG, WIRE_VARINT, tag);
    size_t body_size = (size_t)(end - client->packet);
    size_t header_size = (size_t)(put_field(after_tag, number, WIRE_BYTES, body_size) - header);

    memmove(client->packet + header_size, client->packet, body_size);
    memcpy(client->packet, header, header_size);
    if (!socket_guard_holds(client->socket, client->socket_identity))
        return -EPIPE;
    return packet_send(client->socket, client->packet, header_size + body_size, fd);
}

int protocol_call(struct protocol_client *client, unsigned number, const uint8_t *end, int fd,
                  unsigned expected, struct reason *why)
{
    /* If sending fails, the daemon has hung up, and its last reply is the better explanation. */
    protocol_send(client, ++client->last_tag, number, end, fd);
    return protocol_receive(client, expected, why);
}

int protocol_call_for_fd(struct protocol_client *client, unsigned number, const uint8_t *end,
                         struct reason *why)
{
    struct packet_fds fds = { 0 };
    int r;

    client->fds = &fds;
    r = protocol_call(client, number, end, -1, REPLY_DONE, why);
    client->fds = NULL;
    if (r == 0 && fds.count == 1)
        return fds.fds[0];
    for (size_t i = 0; i < fds.count; i++)
        close(fds.fds[i]);
    return r != 0 ? r : fail(why, -EPROTO, "gpuarbd's reply lacks its descriptor");
}

static uint8_t *put_environment(uint8_t *at)
{
    const struct run_environment *run = run_environment();
    uint8_t message[sizeof(run->id) + 4 * (size_t)VARINT_BYTES_MAX], *end;

    if (run->terms[0])
        at = put_bytes(at, HELLO_TERMS, run->terms, strlen(run->terms));
    if (!run->id[0])
        return at;
    end = put_bytes(message, RUN_ID, run->id, strlen(run->id));
    end = put_field(end, RUN_LEADER, WIRE_VARINT, run->leader);
    return put_bytes(at, HELLO_RUN, message, (size_t)(end - message));
}

/* The daemon refuses a name long before it has to be truncated here. */
static uint8_t *put_name(uint8_t *at, unsigned number, const char *name)
{
    return name ? put_bytes(at, number, name, strnlen(name, PACKET_MAX / 8)) : at;
}

int protocol_hello(struct protocol_client *client, const struct greeting *greeting,
                   struct reason *why)
{
    uint8_t *end = put_field(client->packet, HELLO_VERSION, WIRE_VARINT, PROTOCOL_VERSION);
    int namespace_fd = greeting->context ? open("/proc/self/ns/pid", O_RDONLY | O_CLOEXEC) : -1;
    int64_t asked_ns = clock_now(), daemon_now, now;
    struct reason release;
    uint64_t version;
    int r;

    end = put_field(end, HELLO_ISOLATED, WIRE_VARINT, greeting->isolated);
    end = put_name(end, HELLO_NAME, greeting->name);
    end = put_name(end, HELLO_CONTEXT, greeting->context);
    if (namespace_fd >= 0)
        end = put_field(end, HELLO_WITH_PID_NAMESPACE, WIRE_VARINT, true);
    r = protocol_call(client, REQUEST_HELLO, put_environment(end), namespace_fd, REPLY_WELCOME,
                      why);
    if (namespace_fd >= 0)
        close(namespace_fd);
    if (r != 0)
        return r;
    now = clock_now();
    version = wire_find_number(client->answer, WELCOME_VERSION);
    wire_find_text(client->answer, WELCOME_DAEMON_VERSION, &release);
    if (version != PROTOCOL_VERSION)
        return fail(why, -EPROTONOSUPPORT, "gpuarbd %s speaks protocol %ju, and this client %d",
                    release.text, (uintmax_t)version, PROTOCOL_VERSION);

    /*
     * A reading from outside the exchange means that the daemon is in another time namespace. It
     * reads its clock late in the exchange, so `now` is the closest instant of ours.
     */
    daemon_now = (int64_t)(wire_find_number(client->answer, WELCOME_NOW) & INT64_MAX);
    client->clock_offset_ns = daemon_now < asked_ns || daemon_now > now ? daemon_now - now : 0;
    return 0;
}

int protocol_connect(struct protocol_client *client, const char *path, struct reason *why)
{
    int r;

    client->socket = socket_connect(path, why);
    if (client->socket < 0)
        return client->socket;
    client->socket = socket_guard(client->socket, &client->socket_identity);
    r = protocol_hello(client, &(struct greeting){ 0 }, why);
    if (r != 0)
        protocol_close(client);
    return r;
}

void protocol_close(struct protocol_client *client)
{
    socket_guard_close(client->socket, client->socket_identity);
    reply_fragments_clear(&client->fragments);
}
