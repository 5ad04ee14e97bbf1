#include "client/lib/channel.h"

#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/memfd.h"
#include "base/spin.h"
#include "proto/envelope.h"

/* A ring does not show that its writer has died, so a polling reader checks the socket too. */
#define HANG_UP_CHECK_NS (10 * MSEC)

bool wait_limits_spin(const struct wait_limits *limits, int64_t now)
{
    static _Thread_local struct spinner spinner;

    return now < limits->spin_until && spinner_pause(&spinner, now);
}

int channel_take_fd(struct client_channel *channel)
{
    return channel->fds.count ? channel->fds.fds[--channel->fds.count] : -1;
}

static void close_untaken_fds(struct client_channel *channel)
{
    while (channel->fds.count)
        close(channel_take_fd(channel));
}

void channel_close(struct client_channel *channel)
{
    close_untaken_fds(channel);
    if (channel->socket >= 0)
        close(channel->socket);
    ring_pair_close(&channel->rings);
    arena_free(&channel->arena);
    reply_fragments_clear(&channel->fragments);
}

/* Sends a request whose body is an Empty. Both the sender and the receiver may call this. */
static int send_empty(int socket, uint64_t tag, Gpuarb__Request__BodyCase body, int fd)
{
    Gpuarb__Empty empty = GPUARB__EMPTY__INIT;
    Gpuarb__Request request = GPUARB__REQUEST__INIT;
    uint8_t packet[16];

    request.tag = tag;
    request.body_case = body;
    request.kick = &empty;
    return packet_send(socket, packet, gpuarb__request__pack(&request, packet), fd);
}

static int kick(const struct client_channel *channel)
{
    int r = send_empty(channel->socket, 0, GPUARB__REQUEST__BODY_KICK, -1);

    return r == -EAGAIN ? 0 : r; /* a full socket wakes the daemon just as well */
}

static int explain_send(int result, struct reason *why)
{
    if (result == 0 || result == -EAGAIN)
        return result;
    errno = result == -ECONNRESET ? EPIPE : -result;
    return fail_errno(why, "cannot send to gpuarbd");
}

static int send_in_memfd(const struct client_channel *channel, const Gpuarb__Request *request,
                         size_t size, struct reason *why)
{
    uint8_t *encoded;
    int fd, r;

    if (size > REQUEST_MAX)
        return fail(why, -E2BIG, "the request takes %zu bytes; the limit is %d", size, REQUEST_MAX);
    encoded = malloc(size);
    if (!encoded)
        return fail_no_memory(why);
    fd = memfd_of_bytes("gpuarb-request", encoded, gpuarb__request__pack(request, encoded), why);
    free(encoded);
    if (fd < 0)
        return fd;
    r = send_empty(channel->socket, request->tag, GPUARB__REQUEST__BODY_IN_MEMFD, fd);
    close(fd);
    return explain_send(r, why);
}

int channel_send(struct client_channel *channel, const Gpuarb__Request *request, int fd,
                 struct reason *why)
{
    struct envelope envelope;
    size_t size = protobuf_c_message_get_packed_size(envelope_of(&request->base, &envelope));
    int r;

    if (size > PACKET_MAX) /* no request this large has a descriptor of its own */
        return send_in_memfd(channel, request, size, why);
    protobuf_c_message_pack(&envelope.base, channel->outgoing);
    if (!channel->writes_ring || fd >= 0)
        return explain_send(packet_send(channel->socket, channel->outgoing, size, fd), why);
    r = ring_write(&channel->rings.out, channel->outgoing, size);
    if (r == 0 && ring_take_sleeping_reader(&channel->rings.out))
        r = kick(channel);
    return explain_send(r, why);
}

static ssize_t read_ring(struct client_channel *channel)
{
    ssize_t size = ring_read(&channel->rings.in, channel->incoming);

    if (size > 0 && ring_take_sleeping_writer(&channel->rings.in))
        kick(channel); /* if the daemon has gone, a later read says so */
    return size;
}

/* A busy ring could otherwise keep the receiver from ever reading the socket. */
static bool socket_goes_first(struct client_channel *channel)
{
    return atomic_load_explicit(&channel->socket_waiters, memory_order_relaxed) &&
           packet_wait(channel->socket, POLLIN, 0) == 0;
}

static ssize_t read_packet(struct client_channel *channel, bool socket_too)
{
    ssize_t size;

    close_untaken_fds(channel);
    if (channel->reads_ring && !socket_goes_first(channel)) {
        size = read_ring(channel);
        if (size != -EAGAIN || !socket_too)
            return size;
    }
    size = packet_receive(channel->socket, channel->incoming, PACKET_MAX, &channel->fds);
    if (size == -EPIPE && channel->reads_ring && ring_readable(&channel->rings.in))
        /* Read the last replies first; the hang-up will still be there. */
        return read_ring(channel);
    return size > PACKET_MAX ? -EPROTO : size;
}

bool channel_arm(struct client_channel *channel)
{
    return !channel->reads_ring || ring_reader_sleep(&channel->rings.in);
}

static void disarm(struct client_channel *channel)
{
    if (channel->reads_ring)
        ring_reader_wake(&channel->rings.in);
}

/* Times out only after checking the socket, so that even a timeout of 0 detects a hang-up. */
static ssize_t await_packet(struct client_channel *channel, const struct wait_limits *limits)
{
    int64_t next_check = 0;
    bool socket_too = false;

    for (;;) {
        ssize_t size;
        int64_t now;

        disarm(channel);
        size = read_packet(channel, socket_too);
        if (size != -EAGAIN)
            return size;
        now = clock_now();
        if (socket_too || !next_check)
            next_check = now + HANG_UP_CHECK_NS;
        if (now >= limits->until && (socket_too || !channel->reads_ring))
            return -ETIMEDOUT;
        if (wait_limits_spin(limits, now)) {
            socket_too = now >= next_check;
            continue;
        }
        if (now < limits->until && channel_arm(channel))
            packet_wait(channel->socket, POLLIN, limits->until);
        socket_too = true;
    }
}

static int decode(struct client_channel *channel, const void *data, size_t size,
                  Gpuarb__Reply **reply)
{
    arena_reset(&channel->arena);
    *reply = (Gpuarb__Reply *)wire_decode(&gpuarb__reply__descriptor, &channel->arena, data, size);
    if (*reply)
        return 0;
    return channel->arena.ran_out ? -ENOMEM : -EPROTO;
}

/* Returns 1 after the last fragment, with the whole reply in *reply. Returns 0 before that. */
static int add_fragment(struct client_channel *channel, Gpuarb__Reply **reply)
{
    const Gpuarb__Fragment *fragment = (*reply)->fragment;
    int r = reply_fragments_add(&channel->fragments, fragment->data.data, fragment->data.len);

    if (r < 0 || !fragment->last)
        return r;
    r = decode(channel, channel->fragments.bytes, channel->fragments.size, reply);
    reply_fragments_clear(&channel->fragments);
    return r < 0 ? r : 1;
}

/* Returns 1 if the next packet completes a reply. */
static int receive_packet(struct client_channel *channel, const struct wait_limits *limits,
                          Gpuarb__Reply **reply)
{
    ssize_t size = await_packet(channel, limits);
    int r = size < 0 ? (int)size : decode(channel, channel->incoming, (size_t)size, reply);

    if (r < 0)
        return r;
    if ((*reply)->body_case == GPUARB__REPLY__BODY_FRAGMENT)
        return add_fragment(channel, reply);
    return (*reply)->body_case != GPUARB__REPLY__BODY_KICK;
}

int channel_receive(struct client_channel *channel, const struct wait_limits *limits,
                    Gpuarb__Reply **reply, struct reason *why)
{
    int r;

    do
        r = receive_packet(channel, limits, reply);
    while (r == 0);
    if (r > 0 || r == -ETIMEDOUT)
        return MIN(r, 0);
    if (r == -EPIPE)
        return fail(why, r, "gpuarbd went away");
    errno = -r;
    return fail_errno(why, "cannot read gpuarbd's reply");
}
