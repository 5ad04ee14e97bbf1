#include "proto/packet.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "tests/test.h"

static int near, far;
static char buffer[8];

static void connect_pair(void)
{
    int ends[2];

    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends), 0);
    near = ends[0];
    far = ends[1];
}

TEST(a_packet_too_long_for_the_buffer_tells_its_size)
{
    connect_pair();
    assert_int_equal(packet_receive(far, buffer, sizeof(buffer), NULL), -EAGAIN);
    assert_int_equal(packet_wait(far, POLLIN, clock_now()), -ETIMEDOUT);
    assert_int_equal(packet_send(near, "0123456789", 10, -1), 0);
    assert_int_equal(packet_wait(far, POLLIN, NEVER), 0);
    assert_int_equal(packet_receive(far, buffer, sizeof(buffer), NULL), 10);
    assert_memory_equal(buffer, "01234567", sizeof(buffer));
    close(near);
    close(far);
}

TEST(a_descriptor_arrives_closed_on_exec)
{
    struct packet_fds fds;

    connect_pair();
    assert_int_equal(packet_send(near, "x", 1, near), 0);
    assert_int_equal(packet_receive(far, buffer, sizeof(buffer), &fds), 1);
    assert_int_equal(fds.count, 1);
    assert_false(fds.truncated);
    assert_int_equal(fcntl(fds.fds[0], F_GETFD), FD_CLOEXEC);
    close(fds.fds[0]);
    close(near);
    close(far);
}

TEST(last_words_arrive_from_a_peer_that_left_packets_unread)
{
    int r;

    connect_pair();
    do
        r = packet_send(near, "unread", 6, -1);
    while (r == 0);
    assert_int_equal(r, -EAGAIN);
    assert_int_equal(packet_send(far, "bye", 3, -1), 0);
    close(far);
    assert_int_equal(packet_receive(near, buffer, sizeof(buffer), NULL), 3);
    assert_int_equal(packet_receive(near, buffer, sizeof(buffer), NULL), -EPIPE);
    assert_int_equal(packet_send(near, "x", 1, -1), -EPIPE);
    close(near);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_packet_too_long_for_the_buffer_tells_its_size),
        cmocka_unit_test(a_descriptor_arrives_closed_on_exec),
        cmocka_unit_test(last_words_arrive_from_a_peer_that_left_packets_unread),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
