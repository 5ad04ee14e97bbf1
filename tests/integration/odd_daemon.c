/*
 * Tests the library against replies that gpuarbd never sends. The test acts as the daemon. A
 * connection's tags count from 1, so the test can send each reply before the request is made.
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "proto/packet.h"
#include "tests/integration/raw.h"
#include "tests/integration/session.h"

#define REPLY(number, kind, member, message)                                                       \
    MESSAGE(Reply, reply, .tag = (number), .body_case = GPUARB__REPLY__BODY_##kind,                \
            .member = (message))
#define RECEIPT(...)                                                                               \
    REPLY(0, RECEIPT, receipt,                                                                     \
          MESSAGE(Receipt, receipt, .outcome = GPUARB__OUTCOME__OUTCOME_OK, __VA_ARGS__))

static gpuarb_client *client;
static int listener, peer;

static void say(const Gpuarb__Reply *reply)
{
    uint8_t packet[256];

    packet_send(peer, packet, gpuarb__reply__pack(reply, packet), -1);
}

static void *accept_and_say(void *reply)
{
    peer = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    say(reply);
    if (((Gpuarb__Reply *)reply)->tag == 0)
        shutdown(peer, SHUT_RDWR);
    return NULL;
}

static int connect_and_hear(Gpuarb__Reply *reply)
{
    char folder[] = "/tmp/gpuarb-test-XXXXXX";
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    struct gpuarb_options options = GPUARB_INIT(gpuarb_options, .socket = address.sun_path);
    pthread_t thread;
    int r;

    assert_non_null(mkdtemp(folder));
    snprintf(address.sun_path, sizeof(address.sun_path), "%s/socket", folder);
    listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (listener < 0 || bind(listener, (struct sockaddr *)&address, sizeof(address)) < 0 ||
        listen(listener, 1) < 0)
        fail_msg("cannot listen at %s", address.sun_path);
    assert_int_equal(pthread_create(&thread, NULL, accept_and_say, reply), 0);
    r = gpuarb_connect(&options, &client);
    pthread_join(thread, NULL);
    close(listener);
    unlink(address.sun_path);
    rmdir(folder);
    return r;
}

static int welcome(uint32_t version, int64_t now_ns)
{
    return connect_and_hear(REPLY(1, WELCOME, welcome,
                                  MESSAGE(Welcome, welcome, .version = version, .now_ns = now_ns)));
}

static void submit_first_job(void)
{
    say(REPLY(2, DONE, done, EMPTY));
    assert_ok(gpuarb_submit(client, (gpuarb_queue){ 1 }, STEPS(NOOP), NULL, NULL));
}

static int hang_up(void **state)
{
    (void)state;
    gpuarb_disconnect(client);
    return close(peer);
}

TEST(another_protocol_version_is_refused)
{
    assert_refused(welcome(2, 0), -EPROTONOSUPPORT, "protocol 2");
    assert_null(client);
}

TEST(a_daemon_that_turns_us_away_is_quoted)
{
    Gpuarb__Error *error = MESSAGE(Error, error, .code = EDQUOT, .reason = "too many of you");

    assert_refused(connect_and_hear(REPLY(0, ERROR, error, error)), -EDQUOT, "too many of you");
}

TEST(instants_move_to_our_clock_and_zeros_stay)
{
    struct gpuarb_receipt receipt = { .size = sizeof(receipt) };
    int64_t before = clock_now(), theirs = before + 1000 * SEC;

    assert_ok(welcome(1, theirs));
    submit_first_job();
    say(RECEIPT(.job = 1, .release_ns = theirs, .end_ns = theirs + 5, .held_ns = 7));
    assert_ok(gpuarb_wait(client, 1, TIMEOUT_NS, &receipt));
    assert_in_range(receipt.release_ns, before, clock_now());
    assert_int_equal(receipt.end_ns, receipt.release_ns + 5);
    assert_int_equal(receipt.start_ns, 0);
    assert_int_equal(receipt.held_ns, 7);
}

TEST(a_second_receipt_ends_the_connection)
{
    assert_ok(welcome(1, 0));
    submit_first_job();
    say(RECEIPT(.job = 1));
    say(RECEIPT(.job = 1));
    assert_ok(gpuarb_wait(client, GPUARB_ANY_JOB, TIMEOUT_NS, NULL));
    assert_refused(gpuarb_wait(client, GPUARB_ANY_JOB, TIMEOUT_NS, NULL), -EPIPE, "not pending");
}

TEST(last_words_are_read_even_if_a_send_finds_the_hang_up)
{
    assert_ok(welcome(1, 0));
    submit_first_job();
    say(RECEIPT(.job = 1));
    say(REPLY(0, ERROR, error, MESSAGE(Error, error, .code = EPROTO, .reason = "farewell")));
    shutdown(peer, SHUT_RDWR);
    assert_refused(gpuarb_trim(client, (gpuarb_queue){ 1 }, 0), -EPIPE, "farewell");
    assert_ok(gpuarb_wait(client, 1, 0, NULL));
}

TEST(wrong_replies_are_errors_and_newer_ones_are_passed_over)
{
    const uint8_t newer[] = { 0x9a, 0x06, 0 };
    gpuarb_queue queue = { 1 };

    assert_ok(welcome(1, 0));
    raw_send_bytes(peer, newer, sizeof(newer), -1);
    say(REPLY(2, DONE, done, EMPTY));
    assert_refused(gpuarb_queue_open(client, NULL, &queue, NULL), -EPROTO, "answered");
    say(REPLY(3, ERROR, error, MESSAGE(Error, error, .code = 0, .reason = "no code")));
    assert_refused(gpuarb_trim(client, queue, 0), -EIO, "no code");
    raw_send_bytes(peer, "\x42\x7f", 2, -1);
    assert_refused(gpuarb_trim(client, queue, 0), -EPIPE, "cannot read");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(another_protocol_version_is_refused, hang_up),
        cmocka_unit_test_teardown(a_daemon_that_turns_us_away_is_quoted, hang_up),
        cmocka_unit_test_teardown(instants_move_to_our_clock_and_zeros_stay, hang_up),
        cmocka_unit_test_teardown(a_second_receipt_ends_the_connection, hang_up),
        cmocka_unit_test_teardown(last_words_are_read_even_if_a_send_finds_the_hang_up, hang_up),
        cmocka_unit_test_teardown(wrong_replies_are_errors_and_newer_ones_are_passed_over, hang_up),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
