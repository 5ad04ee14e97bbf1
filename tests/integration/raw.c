#include "tests/integration/raw.h"

#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "proto/packet.h"

int raw_connect(const struct daemon *daemon)
{
    struct reason why;
    int socket = socket_connect(daemon->socket, &why);

    if (socket < 0)
        fail_msg("%s", why.text);
    return socket;
}

int raw_greet(const struct daemon *daemon)
{
    Gpuarb__Hello *hello = MESSAGE(Hello, hello, .version = PROTOCOL_VERSION);
    int socket = raw_connect(daemon);

    assert_int_equal(raw_call(socket, &REQUEST(HELLO, hello, hello), -1)->body_case,
                     GPUARB__REPLY__BODY_WELCOME);
    return socket;
}

int raw_connect_by_child(const struct daemon *daemon, pid_t *child)
{
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0), status = 0;
    struct sockaddr_un address;
    struct reason why;

    if (fd < 0 || socket_address(&address, daemon->socket, &why) < 0)
        fail_msg("cannot make a socket");
    *child = fork();
    if (*child == 0)
        _exit(connect(fd, (struct sockaddr *)&address, sizeof(address)) || raise(SIGSTOP));
    assert_int_equal(waitpid(*child, &status, WUNTRACED), *child);
    assert_true(WIFSTOPPED(status));
    return fd;
}

void raw_send_bytes(int socket, const void *packet, size_t size, int fd)
{
    assert_int_equal(packet_wait(socket, POLLOUT, clock_now() + TIMEOUT_NS), 0);
    assert_int_equal(packet_send(socket, packet, size, fd), 0);
}

void raw_send(int socket, const Gpuarb__Request *request, int fd)
{
    static uint8_t packet[PACKET_MAX];

    assert_in_range(gpuarb__request__get_packed_size(request), 1, PACKET_MAX);
    raw_send_bytes(socket, packet, gpuarb__request__pack(request, packet), fd);
}

static const Gpuarb__Reply *decode(const void *data, size_t size)
{
    static struct arena arena;
    const Gpuarb__Reply *reply;

    arena_reset(&arena);
    reply = (Gpuarb__Reply *)wire_decode(&gpuarb__reply__descriptor, &arena, data, size);
    if (!reply)
        fail_msg("a reply of %zu bytes does not decode", size);
    return reply;
}

static const Gpuarb__Reply *receive_packet(int socket)
{
    static uint8_t packet[PACKET_MAX];
    struct packet_fds fds;
    ssize_t size;

    assert_int_equal(packet_wait(socket, POLLIN, clock_now() + TIMEOUT_NS), 0);
    size = packet_receive(socket, packet, sizeof(packet), &fds);
    assert_int_equal(fds.count, 0); /* the daemon never sends descriptors */
    if (size == -EPIPE)
        return NULL;
    assert_in_range(size, 1, PACKET_MAX);
    return decode(packet, (size_t)size);
}

const Gpuarb__Reply *raw_receive(int socket)
{
    static uint8_t whole[REQUEST_MAX];
    size_t size = 0;

    for (const Gpuarb__Reply *reply; (reply = receive_packet(socket));) {
        if (reply->body_case == GPUARB__REPLY__BODY_KICK)
            continue;
        if (reply->body_case != GPUARB__REPLY__BODY_FRAGMENT)
            return reply;
        assert_in_range(reply->fragment->data.len, 1, sizeof(whole) - size);
        memcpy(whole + size, reply->fragment->data.data, reply->fragment->data.len);
        size += reply->fragment->data.len;
        if (reply->fragment->last)
            return decode(whole, size);
    }
    return NULL;
}

const Gpuarb__Reply *raw_call(int socket, Gpuarb__Request *request, int fd)
{
    static uint64_t last_tag;
    const Gpuarb__Reply *reply;

    request->tag = ++last_tag;
    raw_send(socket, request, fd);
    reply = raw_receive(socket);
    if (!reply)
        fail_msg("gpuarbd hung up");
    assert_int_equal(reply->tag, request->tag);
    return reply;
}

const Gpuarb__Status *daemon_status(const struct daemon *daemon)
{
    int socket = raw_greet(daemon);
    const Gpuarb__Reply *reply = raw_call(socket, &REQUEST(STATUS, status, EMPTY), -1);

    close(socket);
    assert_int_equal(reply->body_case, GPUARB__REPLY__BODY_STATUS);
    return reply->status;
}

const Gpuarb__QueueStatus *find_queue(const Gpuarb__Status *status, gpuarb_queue queue)
{
    for (size_t i = 0; i < status->n_queues; i++)
        if (status->queues[i]->granted->queue == queue.id)
            return status->queues[i];
    return NULL;
}

const Gpuarb__QueueStatus *queue_status(const struct daemon *daemon, gpuarb_queue queue)
{
    const Gpuarb__QueueStatus *found = find_queue(daemon_status(daemon), queue);

    if (!found)
        fail_msg("status has no queue %ju", (uintmax_t)queue.id);
    return found;
}

const Gpuarb__WorkerStatus *worker_status(const struct daemon *daemon, gpuarb_queue queue)
{
    const Gpuarb__Status *status = daemon_status(daemon);
    const Gpuarb__QueueStatus *found = find_queue(status, queue);

    for (size_t i = 0; found && i < status->n_workers; i++)
        if (status->workers[i]->id == found->worker)
            return status->workers[i];
    fail_msg("status has no worker for queue %ju", (uintmax_t)queue.id);
}

bool has_had_about(const struct daemon *daemon, gpuarb_queue one, int times, gpuarb_queue other)
{
    int64_t had = queue_status(daemon, one)->used_ns;
    int64_t due = queue_status(daemon, other)->used_ns * times;

    return due > 300 * MSEC && had > due - due / 4 && had < due + due / 4;
}
