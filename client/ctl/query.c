#include "client/ctl/query.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "proto/limits.h"
#include "proto/packet.h"

#define TIMEOUT_S 10

struct query {
    int socket;
    int64_t give_up_ns;
    struct arena *arena;
    uint8_t *joined; /* the fragments so far */
    size_t joined_size;
    uint8_t packet[PACKET_MAX];
};

static int decode(struct query *query, const void *data, size_t size, Gpuarb__Reply **reply,
                  struct reason *why)
{
    *reply = (Gpuarb__Reply *)wire_decode(&gpuarb__reply__descriptor, query->arena, data, size);
    if (query->arena->ran_out)
        return fail_no_memory(why);
    return *reply ? 0 : fail(why, -EPROTO, "gpuarbd's reply is malformed or too large");
}

static int receive_packet(struct query *query, Gpuarb__Reply **reply, struct reason *why)
{
    ssize_t size;

    while ((size = packet_receive(query->socket, query->packet, PACKET_MAX, NULL)) == -EAGAIN)
        if (packet_wait(query->socket, POLLIN, query->give_up_ns) < 0)
            return fail(why, -ETIMEDOUT, "gpuarbd did not answer within %d s", TIMEOUT_S);
    if (size < 0)
        return fail(why, -EPIPE, "gpuarbd closed the connection");
    if (size > PACKET_MAX)
        return fail(why, -EPROTO, "gpuarbd sent a packet of %zd bytes", size);
    return decode(query, query->packet, (size_t)size, reply, why);
}

static int join(struct query *query, const ProtobufCBinaryData *part, struct reason *why)
{
    uint8_t *joined;

    if (part->len == 0)
        return 0;
    joined = realloc(query->joined, query->joined_size + part->len);
    if (!joined)
        return fail_no_memory(why);
    memcpy(joined + query->joined_size, part->data, part->len);
    query->joined = joined;
    query->joined_size += part->len;
    return 0;
}

static int receive_reply(struct query *query, Gpuarb__Reply **reply, struct reason *why)
{
    query->joined_size = 0;
    for (;;) {
        int r = receive_packet(query, reply, why);

        if (r < 0 || (*reply)->body_case != GPUARB__REPLY__BODY_FRAGMENT)
            return r;
        r = join(query, &(*reply)->fragment->data, why);
        if (r < 0)
            return r;
        if ((*reply)->fragment->last)
            return decode(query, query->joined, query->joined_size, reply, why);
    }
}

static int call(struct query *query, const Gpuarb__Request *request,
                Gpuarb__Reply__BodyCase expected, Gpuarb__Reply **reply, struct reason *why)
{
    int r;

    /* If sending fails the daemon has hung up, and what it said last is the better explanation. */
    packet_send(query->socket, query->packet, gpuarb__request__pack(request, query->packet), -1);
    r = receive_reply(query, reply, why);
    if (r < 0)
        return r;
    if ((*reply)->body_case == GPUARB__REPLY__BODY_ERROR)
        return fail(why, -EPERM, "gpuarbd refused: %s", (*reply)->error->reason);
    if ((*reply)->body_case != expected)
        return fail(why, -EPROTO, "gpuarbd's reply is not what was asked for");
    return 0;
}

/* The request must fit in a packet. */
static int ask_on(int connection, Gpuarb__Request *request, Gpuarb__Reply__BodyCase expected,
                  struct arena *arena, Gpuarb__Reply **reply, struct reason *why)
{
    struct query query = { connection, clock_now() + TIMEOUT_S * SEC, .arena = arena };
    int r;

    request->tag = 1;
    r = call(&query, request, expected, reply, why);
    free(query.joined);
    return r;
}

int query_connect(const char *socket, struct reason *why)
{
    Gpuarb__Hello hello = GPUARB__HELLO__INIT;
    Gpuarb__Request request = GPUARB__REQUEST__INIT;
    struct arena arena = { 0 };
    Gpuarb__Reply *reply;
    int connection = socket_connect(socket, why), r;

    if (connection < 0)
        return connection;
    hello.version = PROTOCOL_VERSION;
    request.body_case = GPUARB__REQUEST__BODY_HELLO;
    request.hello = &hello;
    r = ask_on(connection, &request, GPUARB__REPLY__BODY_WELCOME, &arena, &reply, why);
    arena_free(&arena);
    if (r < 0)
        close(connection);
    return r < 0 ? r : connection;
}

/* On a connection of its own. */
static int ask(const char *socket, Gpuarb__Request *request, Gpuarb__Reply__BodyCase expected,
               struct arena *arena, Gpuarb__Reply **reply, struct reason *why)
{
    int connection = query_connect(socket, why), r;

    if (connection < 0)
        return connection;
    r = ask_on(connection, request, expected, arena, reply, why);
    close(connection);
    return r;
}

int query_status(const char *socket, struct arena *arena, const Gpuarb__Status **status,
                 struct reason *why)
{
    Gpuarb__Empty empty = GPUARB__EMPTY__INIT;
    Gpuarb__Request request = GPUARB__REQUEST__INIT;
    Gpuarb__Reply *reply;
    int r;

    request.body_case = GPUARB__REQUEST__BODY_STATUS;
    request.status = &empty;
    r = ask(socket, &request, GPUARB__REPLY__BODY_STATUS, arena, &reply, why);
    if (r == 0)
        *status = reply->status;
    return r;
}

int query_adjust(const char *socket, Gpuarb__Adjust *adjust, struct arena *arena,
                 const Gpuarb__Adjusted **adjusted, struct reason *why)
{
    Gpuarb__Request request = GPUARB__REQUEST__INIT;
    Gpuarb__Reply *reply;
    int r;

    request.body_case = GPUARB__REQUEST__BODY_ADJUST;
    request.adjust = adjust;
    r = ask(socket, &request, GPUARB__REPLY__BODY_ADJUSTED, arena, &reply, why);
    if (r == 0)
        *adjusted = reply->adjusted;
    return r;
}

int query_reload(const char *socket, struct arena *arena, const Gpuarb__Reloaded **reloaded,
                 struct reason *why)
{
    Gpuarb__Empty empty = GPUARB__EMPTY__INIT;
    Gpuarb__Request request = GPUARB__REQUEST__INIT;
    Gpuarb__Reply *reply;
    int r;

    request.body_case = GPUARB__REQUEST__BODY_RELOAD;
    request.reload = &empty;
    r = ask(socket, &request, GPUARB__REPLY__BODY_RELOADED, arena, &reply, why);
    if (r == 0)
        *reloaded = reply->reloaded;
    return r;
}

int query_recording(int connection, Gpuarb__ReadRecord *read, struct arena *arena,
                    const Gpuarb__Recording **recording, struct reason *why)
{
    Gpuarb__Request request = GPUARB__REQUEST__INIT;
    Gpuarb__Reply *reply;
    int r;

    request.body_case = GPUARB__REQUEST__BODY_READ_RECORD;
    request.read_record = read;
    r = ask_on(connection, &request, GPUARB__REPLY__BODY_RECORDING, arena, &reply, why);
    if (r == 0)
        *recording = reply->recording;
    return r;
}
