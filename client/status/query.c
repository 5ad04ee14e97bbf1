#include "client/status/query.h"

#include <unistd.h>

#include "base/clock.h"
#include "client/common/protocol_client.h"

#define TIMEOUT_NS (10 * SEC)

/* A request's body, and the reply's body that should answer it. The request must fit in a packet.
 */
struct query {
    Gpuarb__Request__BodyCase kind;
    const ProtobufCMessage *body; /* NULL for an Empty */
    Gpuarb__Reply__BodyCase expected;
    const ProtobufCMessageDescriptor *answer_type;
    bool takes_long; /* the daemon limits how long it works on the request */
};

/* The daemon's own code is dropped, because callers take -ENOENT to mean that no daemon is there.
 */
static int explain(const struct protocol_client *client, int result, struct reason *why)
{
    return client->refused ? fail_in(why, -EPERM, "gpuarbd refused") : result;
}

int query_connect(const char *socket, struct reason *why)
{
    struct protocol_client client = { .until = clock_now() + TIMEOUT_NS };
    int r = protocol_connect(&client, socket, why);

    reply_fragments_clear(&client.fragments);
    return r < 0 ? explain(&client, r, why) : client.socket;
}

static int ask_on(int connection, const struct query *query, struct arena *arena,
                  const void **answer, struct reason *why)
{
    struct protocol_client client = {
        .socket = connection,
        .until = query->takes_long ? NEVER : clock_now() + TIMEOUT_NS,
    };
    size_t size = query->body ? protobuf_c_message_pack(query->body, client.packet) : 0;
    int r = protocol_call(&client, query->kind, client.packet + size, -1, query->expected, why);

    if (r == 0)
        *answer = wire_decode(query->answer_type, arena, client.answer.bytes, client.answer.value);
    reply_fragments_clear(&client.fragments);
    if (r < 0 || *answer)
        return explain(&client, r, why);
    if (arena->ran_out)
        return fail_no_memory(why);
    return fail(why, -EPROTO, "gpuarbd's reply is malformed or too large");
}

/* Asks on a new connection, and closes it. */
static int ask(const char *socket, const struct query *query, struct arena *arena,
               const void **answer, struct reason *why)
{
    int connection = query_connect(socket, why), r;

    if (connection < 0)
        return connection;
    r = ask_on(connection, query, arena, answer, why);
    close(connection);
    return r;
}

int query_status(const char *socket, struct arena *arena, const Gpuarb__Status **status,
                 struct reason *why)
{
    const struct query query = { GPUARB__REQUEST__BODY_STATUS, NULL, GPUARB__REPLY__BODY_STATUS,
                                 &gpuarb__status__descriptor, false };

    return ask(socket, &query, arena, (const void **)status, why);
}

int query_adjust(const char *socket, Gpuarb__Adjust *adjust, struct arena *arena,
                 const Gpuarb__Adjusted **adjusted, struct reason *why)
{
    const struct query query = { GPUARB__REQUEST__BODY_ADJUST, &adjust->base,
                                 GPUARB__REPLY__BODY_ADJUSTED, &gpuarb__adjusted__descriptor,
                                 adjust->action_case == GPUARB__ADJUST__ACTION_EVICT };

    return ask(socket, &query, arena, (const void **)adjusted, why);
}

int query_reload(const char *socket, struct arena *arena, const Gpuarb__Reloaded **reloaded,
                 struct reason *why)
{
    const struct query query = { GPUARB__REQUEST__BODY_RELOAD, NULL, GPUARB__REPLY__BODY_RELOADED,
                                 &gpuarb__reloaded__descriptor, false };

    return ask(socket, &query, arena, (const void **)reloaded, why);
}

int query_usage(const char *socket, Gpuarb__ReadUsage *read, struct arena *arena,
                const Gpuarb__Usage **usage, struct reason *why)
{
    const struct query query = { GPUARB__REQUEST__BODY_READ_USAGE, &read->base,
                                 GPUARB__REPLY__BODY_USAGE, &gpuarb__usage__descriptor, false };

    return ask(socket, &query, arena, (const void **)usage, why);
}

int query_restart(const char *socket, Gpuarb__Restart *restart, struct arena *arena,
                  const Gpuarb__PendingRestart **pending, struct reason *why)
{
    const struct query query = { GPUARB__REQUEST__BODY_RESTART, &restart->base,
                                 restart->cancel ? GPUARB__REPLY__BODY_DONE
                                                 : GPUARB__REPLY__BODY_RESTART,
                                 &gpuarb__pending_restart__descriptor, false };
    int r = ask(socket, &query, arena, (const void **)pending, why);

    if (restart->cancel)
        *pending = NULL;
    return r;
}

int query_recording(int connection, Gpuarb__ReadRecord *read, struct arena *arena,
                    const Gpuarb__Recording **recording, struct reason *why)
{
    const struct query query = { GPUARB__REQUEST__BODY_READ_RECORD, &read->base,
                                 GPUARB__REPLY__BODY_RECORDING, &gpuarb__recording__descriptor,
                                 false };

    return ask_on(connection, &query, arena, (const void **)recording, why);
}
