#include "daemon/connection/transport.h"

#include <stdlib.h>

#include "base/closer.h"
#include "base/spin.h"
#include "base/text.h"
#include "daemon/state/device.h"
#include "proto/envelope.h"
#include "proto/packet.h"

#define BACKLOG_BYTES (256 * KIB)
#define TENANT_TURN_NS (100 * USEC)
#define BRIEF_TENANT_TURN_NS (3 * USEC)
#define FIRST_RETRY_NS (100 * USEC)
#define LAST_RETRY_NS (100 * MSEC)

enum {
    CLIENT_REQUESTS_PER_TURN = 16
};

bool client_is_backlogged(const struct client *client)
{
    return client->outbox.bytes > BACKLOG_BYTES;
}

static bool is_read(const struct client *client)
{
    return !client->leaving && !client->pauses && !client_is_backlogged(client);
}

/*
 * More requests will probably follow, so the client's ring is polled for a while. The client then
 * need not wake the daemon through the socket.
 */
static void note_activity(struct client *client)
{
    client->active_ns = client->daemon->active_ns = clock_now();
    if (list_linked(&client->in_polled))
        return;
    if (client->rings.memory)
        ring_reader_wake(&client->rings.in);
    if (client->rings.memory || client->socket_readable)
        list_append(&client->daemon->polled, &client->in_polled);
}

/* Sending */

static bool add_reply(const struct client *client, struct outbox *outbox,
                      const ProtobufCMessage *reply, size_t size)
{
    void *packet = outbox_add(outbox, size, client->rings.memory);

    if (packet)
        protobuf_c_message_pack(reply, packet);
    return packet;
}

bool client_add_fragment(const struct client *client, struct outbox *outbox, uint8_t *data,
                         size_t size, bool last)
{
    Gpuarb__Fragment fragment = GPUARB__FRAGMENT__INIT;
    const Gpuarb__Reply *reply = REPLY(0, FRAGMENT, .fragment = &fragment);

    fragment.data.len = size;
    fragment.data.data = data;
    fragment.last = last;
    return add_reply(client, outbox, &reply->base, gpuarb__reply__get_packed_size(reply));
}

static bool add_in_fragments(struct client *client, const Gpuarb__Reply *whole, size_t size)
{
    uint8_t *packed = malloc(size);
    bool added = packed;

    if (packed)
        gpuarb__reply__pack(whole, packed);
    for (size_t at = 0; added && at < size; at += FRAGMENT_BYTES)
        added = client_add_fragment(client, &client->outbox, packed + at,
                                    MIN(FRAGMENT_BYTES, size - at), at + FRAGMENT_BYTES >= size);
    free(packed);
    return added;
}

static bool takes_replies(const struct client *client)
{
    return !client->dropped && client->fd >= 0;
}

static void flush_later(struct client *client)
{
    list_move_to_end(&client->daemon->unflushed, &client->in_unflushed);
    note_activity(client);
}

void client_send_packets(struct client *client, struct outbox *packets)
{
    if (!takes_replies(client))
        return;
    outbox_take(&client->outbox, packets);
    flush_later(client);
}

void client_send(struct client *client, const Gpuarb__Reply *reply)
{
    struct envelope envelope;
    size_t size;

    if (!takes_replies(client))
        return;
    size = protobuf_c_message_get_packed_size(envelope_of(&reply->base, &envelope));
    client->broken |= size <= PACKET_MAX ? !add_reply(client, &client->outbox, &envelope.base, size)
                                         : !add_in_fragments(client, reply, size);
    flush_later(client);
}

/* If the ring is full or corrupt, the reply stays in the outbox, and flush() deals with that. */
void client_send_at_once(struct client *client, const Gpuarb__Reply *reply)
{
    bool is_next = client->rings.memory && list_empty(&client->outbox.packets);

    client_send(client, reply);
    if (is_next && takes_replies(client) && !client->broken && !client_is_backlogged(client)) {
        outbox_flush(&client->outbox, client->fd, &client->rings.out);
        client->sent_early = true;
    }
}

Gpuarb__Error client_describe_error(int error, struct reason *why)
{
    Gpuarb__Error message = GPUARB__ERROR__INIT;

    message.code = (uint32_t)-error;
    message.reason = text_make_plain(why->text); /* protobuf strings must be UTF-8 */
    return message;
}

void client_send_error(struct client *client, uint64_t tag, int error, const struct reason *why)
{
    struct reason plain = *why;
    Gpuarb__Error message = client_describe_error(error, &plain);

    client_send(client, REPLY(tag, ERROR, .error = &message));
}

void client_send_done(struct client *client, uint64_t tag)
{
    Gpuarb__Empty empty = GPUARB__EMPTY__INIT;

    client_send(client, REPLY(tag, DONE, .done = &empty));
}

/* Bypasses the outbox. The reply is lost if the socket is full. */
static void send_short_reply(int socket, const Gpuarb__Reply *reply)
{
    uint8_t packet[2 * sizeof(struct reason)];

    packet_send(socket, packet, gpuarb__reply__pack(reply, packet), -1);
}

void client_reject(int socket, int error, const struct reason *why)
{
    if (error) {
        struct reason plain = *why;
        Gpuarb__Error message = client_describe_error(error, &plain);

        log_debug("closing a connection: %s", why->text);
        send_short_reply(socket, REPLY(0, ERROR, .error = &message));
    }
    shutdown(socket, SHUT_RDWR);
    close_later(socket);
}

/*
 * Wakes the client to read its ring. A kick may be lost, since a full socket wakes the client too.
 */
static void kick(const struct client *client)
{
    Gpuarb__Empty empty = GPUARB__EMPTY__INIT;

    send_short_reply(client->fd, REPLY(0, KICK, .kick = &empty));
}

/* Receiving */

/*
 * How long one tenant's requests may take in one turn of the loop. Long turns give throughput. But
 * an urgent job waits for other tenants' turns twice, before its release and before its receipt, so
 * turns are short whenever some queue outranks another.
 */
static int64_t turn_length(const struct daemon *daemon)
{
    if (daemon->tenants.next == daemon->tenants.prev)
        return TENANT_TURN_NS;
    for (size_t i = 0; i < daemon->device_count; i++)
        if (arbiter_has_ranks(&daemon->devices[i].arbiter))
            return BRIEF_TENANT_TURN_NS;
    return TENANT_TURN_NS;
}

static bool has_time_left(struct client *client)
{
    struct tenant *tenant = client->tenant;

    if (tenant->turn != client->daemon->turn) {
        tenant->turn = client->daemon->turn;
        tenant->turn_left_ns = turn_length(client->daemon);
    }
    return tenant->turn_left_ns > 0;
}

static bool may_read(struct client *client, unsigned so_far)
{
    return is_read(client) && so_far < CLIENT_REQUESTS_PER_TURN && has_time_left(client);
}

/* A process can close a thousand connections at once, so drops take the tenant's time too. */
static void drop_in_turn(struct client *client, int error, const struct reason *why)
{
    int64_t start_ns = clock_now();

    client_drop(client, error, why);
    client->tenant->turn_left_ns -= clock_now() - start_ns;
}

void client_note_hang_up(struct client *client)
{
    if (has_time_left(client))
        drop_in_turn(client, 0, NULL);
    else
        client_drop_later(client);
}

static void handle(struct client *client, const void *packet, size_t size, struct packet_fds *fds)
{
    int64_t start_ns;

    note_activity(client);
    start_ns = client->active_ns;
    client->daemon->client_ops->request(client, packet, size, fds);
    client->tenant->turn_left_ns -= clock_now() - start_ns;
}

static void read_ring(struct client *client)
{
    struct ring *ring = &client->rings.in;

    for (unsigned count = 0; may_read(client, count); count++) {
        ssize_t size = ring_read(ring, client->daemon->packet);

        if (size == -EAGAIN)
            break;
        if (size < 0)
            client_drop(client, -EPROTO, &(struct reason){ "the request ring is corrupt" });
        else
            handle(client, client->daemon->packet, (size_t)size, NULL);
        if (!client->dropped && ring_take_sleeping_writer(ring))
            kick(client);
    }
}

/*
 * Requests that were in the ring when a packet arrived on the socket must be handled before that
 * packet, which can take several turns. This notes the ring's write position, and returns true once
 * the ring has been read that far.
 */
static bool ring_has_caught_up(struct client *client)
{
    const struct ring *ring = &client->rings.in;

    if (!client->rings.memory)
        return true;
    if (!client->ring_is_behind)
        client->ring_mark = ring_written(ring);
    client->ring_is_behind =
        ring_readable(ring) && (int32_t)(client->ring_mark - ring->position) > 0;
    return !client->ring_is_behind;
}

static bool read_packet(struct client *client)
{
    struct packet_fds fds;
    ssize_t size = packet_receive(client->fd, client->daemon->packet, PACKET_MAX, &fds);

    if (size > PACKET_MAX)
        client_drop(client, -EMSGSIZE,
                    &(struct reason){ "a packet takes at most 64 KiB; send more in a memfd" });
    else if (size > 0)
        handle(client, client->daemon->packet, (size_t)size, &fds);
    else if (size != -EAGAIN)
        drop_in_turn(client, -EPROTO, &(struct reason){ "an empty packet is not a request" });
    for (size_t i = 0; i < fds.count; i++)
        close_later(fds.fds[i]);
    return size > 0;
}

/*
 * A client with rings has one packet read at a time, because only the first packet is known to have
 * arrived before ring_has_caught_up() noted the ring's position.
 */
static void read_socket(struct client *client)
{
    if (!ring_has_caught_up(client))
        return;
    client->socket_readable = false; /* libuv sets this again if packets remain */
    for (unsigned count = 0; may_read(client, count) && read_packet(client); count++)
        if (client->rings.memory)
            return;
}

static void on_socket(uv_poll_t *poll, int status, int events)
{
    struct client *client = poll->data;

    /* The packet may be a kick to say that the reply ring has room. */
    if (!list_empty(&client->outbox.packets))
        list_move_to_end(&client->daemon->unflushed, &client->in_unflushed);
    client->socket_readable = events & UV_READABLE;
    if (client->socket_readable)
        note_activity(client);
    else if (status < 0 || (events & UV_DISCONNECT))
        client_note_hang_up(client);
}

void client_watch_socket(struct client *client)
{
    int events = UV_DISCONNECT | (is_read(client) ? UV_READABLE : 0) |
                 (client->socket_full ? UV_WRITABLE : 0);

    if (events != client->events)
        uv_poll_start(&client->poll, events, on_socket);
    client->events = events;
}

void client_pause(struct client *client, bool paused)
{
    if (client->dropped)
        return;
    client->pauses += paused ? 1 : -1U;
    client_watch_socket(client);
    note_activity(client);
}

/* Functions for the event loop */

static bool has_input(const struct client *client)
{
    return client->socket_readable || (client->rings.memory && ring_readable(&client->rings.in));
}

static bool stop_polling(struct client *client)
{
    if (is_read(client) && (client->socket_readable ||
                            (client->rings.memory && !ring_reader_sleep(&client->rings.in))))
        return false;
    list_remove(&client->in_polled);
    return true;
}

static bool expects_more(const struct client *client, int64_t now)
{
    return client->rings.memory &&
           (client->polled_queues || now - client->active_ns <= SPIN_WINDOW_NS);
}

/*
 * Clients that were served move to the back of the list, so that clients whose tenant ran out of
 * time come first in the next turn.
 */
void clients_poll(struct daemon *daemon)
{
    int64_t now = clock_now();
    struct list served;

    list_init(&served);
    list_for_each_safe (client, &daemon->polled, struct client, in_polled) {
        if (has_input(client) && may_read(client, 0)) {
            list_move_to_end(&served, &client->in_polled);
            if (client->socket_readable)
                read_socket(client);
            if (client->rings.memory)
                read_ring(client);
        } else if (!expects_more(client, now)) {
            stop_polling(client);
        }
    }
    list_for_each_safe (client, &served, struct client, in_polled)
        list_move_to_end(&daemon->polled, &client->in_polled);
}

bool clients_sleep(struct daemon *daemon)
{
    list_for_each_safe (client, &daemon->polled, struct client, in_polled)
        if (!stop_polling(client))
            return false;
    return true;
}

static void charge_unread(struct client *client)
{
    quota_refund(client->tenant, QUOTA_JOB_MEMORY, client->unread_bytes);
    client->unread_bytes = client->outbox.bytes;
    quota_charge(client->tenant, QUOTA_JOB_MEMORY, client->unread_bytes);
}

static int flush(struct client *client, int64_t *wake_ns)
{
    size_t before = client->outbox.bytes;
    int r =
        client->broken ? -ENOMEM : outbox_flush(&client->outbox, client->fd, &client->rings.out);

    if (r < 0)
        return r;
    if (client->outbox.bytes < before || client->sent_early) {
        client->sent_early = false;
        if (client->rings.memory && ring_take_sleeping_reader(&client->rings.out))
            kick(client);
        note_activity(client);
    }
    if (before > BACKLOG_BYTES && !client_is_backlogged(client))
        client->daemon->client_ops->resumed(client);
    charge_unread(client);
    client->socket_full = r == SOCKET_FULL;
    client_watch_socket(client);

    if (r == RING_FULL && client_is_backlogged(client)) {
        /*
         * A backlogged client's socket is not read, so its kick would be missed. Retry on a timer
         * instead, backing off.
         */
        int64_t now = clock_now();

        *wake_ns =
            MIN(*wake_ns, now + CLAMP(now - client->active_ns, FIRST_RETRY_NS, LAST_RETRY_NS));
    } else {
        list_remove(&client->in_unflushed);
    }
    return 0;
}

bool clients_flush(struct daemon *daemon, int64_t *wake_ns)
{
    bool dropped = false;

    list_for_each_safe (client, &daemon->unflushed, struct client, in_unflushed) {
        int r = flush(client, wake_ns);

        if (r == -EPROTO)
            client_drop(client, r, &(struct reason){ "the reply ring is corrupt" });
        else if (r < 0)
            client_drop(client, r, &(struct reason){ "gpuarbd could not send a reply" });
        dropped |= r < 0;
    }
    return dropped;
}
