/* Tests clients that break the protocol. After each test, the session `me` must still work. */
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/hash.h"
#include "base/memfd.h"
#include "proto/packet.h"
#include "tests/integration/raw.h"
#include "tests/integration/session.h"

static struct reason why;

static void expect_error(const Gpuarb__Reply *reply, int code, const char *words)
{
    if (!reply || reply->body_case != GPUARB__REPLY__BODY_ERROR)
        fail_msg("no error came to say \"%s\"", words);
    assert_contains(reply->error->reason, words);
    assert_int_equal(reply->error->code, code);
}

static void expect_last_error(int socket, int code, const char *words)
{
    expect_error(raw_receive(socket), code, words);
    assert_null(raw_receive(socket));
    close(socket);
}

static void expect_still_served(int socket)
{
    assert_int_equal(raw_call(socket, &REQUEST(STATUS, status, EMPTY), -1)->body_case,
                     GPUARB__REPLY__BODY_STATUS);
    close(socket);
}

static uint64_t raw_queue(int socket)
{
    Gpuarb__Contract *contract = MESSAGE(Contract, contract, .name = "raw");
    const Gpuarb__Reply *reply = raw_call(socket, &REQUEST(OPEN_QUEUE, open_queue, contract), -1);

    assert_int_equal(reply->body_case, GPUARB__REPLY__BODY_QUEUE);
    return reply->queue->queue;
}

static int check_and_close(void **state)
{
    assert_working(me);
    return session_teardown(state);
}

TEST(the_handshake_settles_on_the_older_version)
{
    Gpuarb__Request hello = REQUEST(HELLO, hello, MESSAGE(Hello, hello, .version = 1000));
    int socket = raw_connect(&shared_daemon);
    int64_t before = clock_now();
    const Gpuarb__Welcome *welcome = raw_call(socket, &hello, -1)->welcome;

    assert_int_equal(welcome->version, PROTOCOL_VERSION);
    assert_string_equal(welcome->daemon_version, gpuarb_version());
    assert_in_range(welcome->now_ns, before, clock_now());
    assert_int_equal(welcome->n_devices, 1);
    expect_error(raw_call(socket, &hello, -1), EPROTO, "ello");
    close(socket);
}

TEST(nothing_goes_without_a_handshake)
{
    Gpuarb__Request hello = REQUEST(HELLO, hello, MESSAGE(Hello, hello, .version = 0));
    int socket = raw_connect(&shared_daemon);

    raw_send(socket, &hello, -1);
    expect_error(raw_receive(socket), EPROTONOSUPPORT, "version");
    close(socket);

    socket = raw_connect(&shared_daemon);
    raw_send(socket, &REQUEST(STATUS, status, EMPTY), -1);
    expect_error(raw_receive(socket), EPROTO, "ello");
    close(socket);
}

TEST(a_malformed_packet_ends_the_connection)
{
    int socket = raw_greet(&shared_daemon);

    raw_send_bytes(socket, "\x42\x7f", 2, -1);
    expect_last_error(socket, EBADMSG, "malformed");
}

TEST(an_oversized_packet_ends_the_connection)
{
    static const char packet[PACKET_MAX + 1];
    int socket = raw_greet(&shared_daemon);

    raw_send_bytes(socket, packet, sizeof(packet), -1);
    expect_last_error(socket, EMSGSIZE, "64 KiB");
}

TEST(unknown_fields_and_empty_requests_are_refused_by_name)
{
    const uint8_t in_contract[] = { 0x08, 1, 0x1a, 3, 0x98, 0x06, 1 }, only_tag[] = { 0x08, 2 };
    int socket = raw_greet(&shared_daemon);

    raw_send_bytes(socket, in_contract, sizeof(in_contract), -1);
    expect_error(raw_receive(socket), ENOTSUP, "Contract has field 99");
    raw_send_bytes(socket, only_tag, sizeof(only_tag), -1);
    expect_error(raw_receive(socket), EINVAL, "request");
    expect_still_served(socket);
}

TEST(a_pending_jobs_number_is_not_taken_again)
{
    int socket = raw_greet(&shared_daemon);
    Gpuarb__Step *step =
        MESSAGE(Step, step, .kind_case = GPUARB__STEP__KIND_LAUNCH,
                .launch = MESSAGE(Launch, launch, .kernel = "noop", .elements = 1));
    Gpuarb__Job *job = MESSAGE(Job, job, .number = 0);
    Gpuarb__Request submit = REQUEST(SUBMIT, submit,
                                     MESSAGE(Submit, submit, .queue = raw_queue(socket), .job = job,
                                             .n_steps = 1, .steps = &step));

    expect_error(raw_call(socket, &submit, -1), EINVAL, "number");
    start_blocker(me, me->queue, 0);
    job->number = 5;
    assert_int_equal(raw_call(socket, &submit, -1)->body_case, GPUARB__REPLY__BODY_DONE);
    expect_error(raw_call(socket, &submit, -1), EEXIST, "number 5");
    release_blocker(me, 0);
    assert_int_equal(raw_receive(socket)->receipt->outcome, GPUARB__OUTCOME__OUTCOME_OK);
    expect_still_served(socket);
}

/* Sends the request with the descriptor, which it closes. */
static void refuse_with(int socket, Gpuarb__Request *request, int fd, int code, const char *words)
{
    expect_error(raw_call(socket, request, fd), code, words);
    if (fd >= 0)
        close(fd);
}

static int unsealed_memfd(void)
{
    int fd = memfd_create("unsealed", MFD_CLOEXEC);

    assert_int_equal(ftruncate(fd, 4096), 0);
    return fd;
}

TEST(shared_memory_must_be_a_sealed_memfd_of_the_right_size)
{
    int socket = raw_greet(&shared_daemon);
    uint64_t queue = raw_queue(socket);
    Gpuarb__Request pin = REQUEST(
        ALLOCATE, allocate, MESSAGE(Allocate, allocate, .queue = queue, .bytes = 8192, .host = 1));
    Gpuarb__Request load =
        REQUEST(LOAD_MODULE, load_module, MESSAGE(LoadModule, load_module, .queue = queue));
    Gpuarb__Request attach = REQUEST(ATTACH_RINGS, attach_rings, EMPTY);
    Gpuarb__Request large = REQUEST(IN_MEMFD, in_memfd, EMPTY);

    refuse_with(socket, &pin, -1, EBADF, "one descriptor");
    refuse_with(socket, &pin, open(shared_daemon.folder, O_RDONLY), EBADF, "not a memfd");
    refuse_with(socket, &pin, unsealed_memfd(), EBADF, "F_SEAL_SHRINK");
    refuse_with(socket, &pin, memfd_of_size("small", 4096, &why), ERANGE, "4096");
    refuse_with(socket, &load, memfd_of_size("writable", 4096, &why), EBADF, "F_SEAL_WRITE");
    refuse_with(socket, &attach, unsealed_memfd(), EBADF, "F_SEAL_SHRINK");
    refuse_with(socket, &attach, memfd_of_size("small", 4096, &why), EINVAL, "4096");
    refuse_with(socket, &large, unsealed_memfd(), EBADF, "F_SEAL_SHRINK");
    refuse_with(socket, &large, memfd_of_size("huge", REQUEST_MAX + 1, &why), EMSGSIZE, "16 MiB");
    expect_still_served(socket);
}

TEST(a_corrupt_ring_ends_the_connection)
{
    struct ring_pair rings;
    int socket = raw_greet(&shared_daemon), fd = ring_pair_create(&rings, &why);

    assert_int_equal(raw_call(socket, &REQUEST(ATTACH_RINGS, attach_rings, EMPTY), fd)->body_case,
                     GPUARB__REPLY__BODY_DONE);
    close(fd);
    atomic_store(&rings.out.shared->written, 3 * RING_BYTES);
    /* A kick, in case the daemon is not polling the ring. */
    packet_send(socket, "\x7a\x00", 2, -1);
    expect_last_error(socket, EPROTO, "ring");
    ring_pair_close(&rings);
}

TEST(a_client_that_floods_and_never_reads_holds_up_only_itself)
{
    const uint8_t release_nothing[] = { 0x08, 1, 0x3a, 0 };
    int socket = raw_greet(&shared_daemon);
    long before = resident_kib(shared_daemon.pid);
    size_t sent = 0;

    while (packet_wait(socket, POLLOUT, clock_now() + 200 * MSEC) == 0) {
        assert_int_equal(packet_send(socket, release_nothing, sizeof(release_nothing), -1), 0);
        assert_in_range(++sent, 1, 200000);
    }
    assert_working(me);
    assert_true(resident_kib(shared_daemon.pid) - before < 32 * 1024);
    while (sent--)
        expect_error(raw_receive(socket), ESTALE, "handle");
    expect_still_served(socket);
}

TEST(a_stray_descriptor_is_refused_and_closed)
{
    int socket = raw_greet(&shared_daemon), ends[2];

    assert_int_equal(pipe2(ends, O_CLOEXEC), 0);
    refuse_with(socket, &REQUEST(STATUS, status, EMPTY), ends[1], EBADF, "no descriptor");
    assert_int_equal(packet_wait(ends[0], POLLIN, clock_now() + TIMEOUT_NS), 0); /* a hang-up */
    close(ends[0]);
    expect_still_served(socket);
}

/* Changes one byte of a valid request. The daemon must answer, if only with a fatal error. */
TEST(damaged_requests_are_survived)
{
    Gpuarb__Place *place = MESSAGE(Place, place, .offset = 8);
    Gpuarb__Step *step =
        MESSAGE(Step, step, .kind_case = GPUARB__STEP__KIND_FILL,
                .fill = MESSAGE(Fill, fill, .target = place, .bytes = 8, .value = 1));
    Gpuarb__Submit *submit = MESSAGE(Submit, submit, .n_steps = 1, .steps = &step,
                                     .job = MESSAGE(Job, job, .number = 1, .cus = 1));
    uint64_t seed = 1;

    for (int round = 0; round < 300; round++) {
        int socket = raw_greet(&shared_daemon);
        Gpuarb__Allocate *allocate = MESSAGE(Allocate, allocate, .bytes = 64);
        uint8_t packet[128];
        size_t size;

        submit->queue = allocate->queue = raw_queue(socket);
        place->buffer = raw_call(socket, &REQUEST(ALLOCATE, allocate, allocate), -1)->handle;
        size = gpuarb__request__pack(&REQUEST(SUBMIT, submit, submit), packet);
        packet[1 + random_below(&seed, size - 1)] = (uint8_t)random_below(&seed, 128);
        raw_send_bytes(socket, packet, size, -1);
        assert_non_null(raw_receive(socket));
        close(socket);
    }
}

#define PROTOCOL_TEST(name) cmocka_unit_test_setup_teardown(name, session_setup, check_and_close)

int main(void)
{
    const struct CMUnitTest tests[] = {
        PROTOCOL_TEST(the_handshake_settles_on_the_older_version),
        PROTOCOL_TEST(nothing_goes_without_a_handshake),
        PROTOCOL_TEST(a_malformed_packet_ends_the_connection),
        PROTOCOL_TEST(an_oversized_packet_ends_the_connection),
        PROTOCOL_TEST(unknown_fields_and_empty_requests_are_refused_by_name),
        PROTOCOL_TEST(a_pending_jobs_number_is_not_taken_again),
        PROTOCOL_TEST(shared_memory_must_be_a_sealed_memfd_of_the_right_size),
        PROTOCOL_TEST(a_corrupt_ring_ends_the_connection),
        PROTOCOL_TEST(a_client_that_floods_and_never_reads_holds_up_only_itself),
        PROTOCOL_TEST(a_stray_descriptor_is_refused_and_closed),
        PROTOCOL_TEST(damaged_requests_are_survived),
    };

    return run_on_cpu(tests, NULL);
}
