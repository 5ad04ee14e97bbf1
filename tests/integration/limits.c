/*
 * Exceeds each documented limit at its default, and expects a refusal that names the limit. The
 * process under test has its memory capped, and the input is endless or larger than the cap, so a
 * refusal shows that the limit was checked before the input was read.
 */
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/memfd.h"
#include "tests/integration/raw.h"
#include "tests/integration/session.h"

/* There is no cap under a sanitizer, whose shadow memory would count against it. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define CAP RLIM_INFINITY
#define ULIMIT ":"
#else
#define CAP (256 * MIB)
#define ULIMIT "ulimit -d 131072"
#endif

static struct daemon own;
static struct session plain; /* a session without module, blockers or log */

static int start(void **state)
{
    struct rlimit files;

    (void)state;
    assert_int_equal(getrlimit(RLIMIT_NOFILE, &files), 0);
    files.rlim_cur = files.rlim_max;
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &files), 0);
    daemon_start(&own, "{\"cpu\": {\"cus\": 2}, "
                       "\"limits\": {\"device_memory\": \"1GiB\", \"pinned_memory\": \"1GiB\"}}");
    assert_int_equal(prlimit(own.pid, RLIMIT_DATA, &(struct rlimit){ CAP, CAP }, NULL), 0);
    plain = (struct session){ .client = connect_to(&own, 0) };
    plain.queue = open_queue(&plain, NULL);
    return 0;
}

static int stop(void **state)
{
    (void)state;
    assert_int_equal(daemon_status(&own)->pid, own.pid);
    gpuarb_disconnect(plain.client);
    daemon_stop(&own);
    return 0;
}

static int huge_memfd(uint64_t size)
{
    int fd = memfd_create("huge", MFD_CLOEXEC | MFD_ALLOW_SEALING);

    assert_int_equal(ftruncate(fd, (off_t)size), 0);
    assert_int_equal(fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE), 0);
    return fd;
}

/* Sends the request with the descriptor, which it closes, and expects an error with these words. */
static void expect_error(int socket, Gpuarb__Request *request, int fd, const char *words)
{
    const Gpuarb__Reply *reply = raw_call(socket, request, fd);

    assert_int_equal(reply->body_case, GPUARB__REPLY__BODY_ERROR);
    assert_contains(reply->error->reason, words);
    close(fd);
}

static uint64_t open_raw_queue(int socket)
{
    Gpuarb__Contract *contract = MESSAGE(Contract, contract, .name = "raw");

    return raw_call(socket, &REQUEST(OPEN_QUEUE, open_queue, contract), -1)->queue->queue;
}

static int memfd_of_request(const Gpuarb__Request *request)
{
    static uint8_t bytes[REQUEST_MAX];
    struct reason why;

    assert_in_range(gpuarb__request__get_packed_size(request), 1, sizeof(bytes));
    return memfd_of_bytes("large", bytes, gpuarb__request__pack(request, bytes), &why);
}

TEST(packets_requests_and_modules)
{
    static uint8_t packet[PACKET_MAX + 1];
    int socket = raw_greet(&own);
    Gpuarb__LoadModule *load = MESSAGE(LoadModule, load_module, .queue = open_raw_queue(socket));

    expect_error(socket, &REQUEST(IN_MEMFD, in_memfd, EMPTY), huge_memfd(64 * GIB), "16 MiB");
    expect_error(socket, &REQUEST(LOAD_MODULE, load_module, load), huge_memfd(MODULE_MAX + 1),
                 "512 MiB");
    raw_send_bytes(socket, packet, sizeof(packet), -1);
    assert_contains(raw_receive(socket)->error->reason, "64 KiB");
    close(socket);
}

/* An empty step takes two bytes on the wire, but about fifty once it is decoded. */
TEST(steps)
{
    static Gpuarb__Step *list[4000000];
    int socket = raw_greet(&own);
    Gpuarb__Step step = GPUARB__STEP__INIT;
    Gpuarb__Prepare *prepare =
        MESSAGE(Prepare, prepare, .queue = open_raw_queue(socket), .steps = list);
    Gpuarb__Request large = REQUEST(PREPARE, prepare, prepare);

    for (size_t i = 0; i < ARRAY_SIZE(list); i++)
        list[i] = &step;
    prepare->n_steps = STEPS_MAX + 1;
    expect_error(socket, &REQUEST(IN_MEMFD, in_memfd, EMPTY), memfd_of_request(&large), "16384");
    prepare->n_steps = ARRAY_SIZE(list);
    expect_error(socket, &REQUEST(IN_MEMFD, in_memfd, EMPTY), memfd_of_request(&large),
                 "oversized");
    close(socket);
}

TEST(connections_and_queues)
{
    struct gpuarb_options options = GPUARB_INIT(gpuarb_options, .socket = own.socket);
    gpuarb_client *client;
    gpuarb_queue queue;
    int sockets[512 - 1];

    for (size_t i = 0; i < ARRAY_SIZE(sockets); i++)
        sockets[i] = raw_greet(&own);
    assert_refused(gpuarb_connect(&options, &client), -EDQUOT, "512 connections");
    for (int i = 1; i < 4096; i++)
        open_queue(&plain, NULL);
    assert_refused(gpuarb_queue_open(plain.client, NULL, &queue, NULL), -EDQUOT, "4096 queues");
    for (size_t i = 0; i < ARRAY_SIZE(sockets); i++)
        close(sockets[i]);
    await_true(gpuarb_connect(&options, &client) == 0);
    gpuarb_disconnect(client);
}

TEST(waiting_jobs)
{
    Gpuarb__Adjust *pause =
        MESSAGE(Adjust, adjust, .which_case = GPUARB__ADJUST__WHICH_QUEUE, .queue = plain.queue.id,
                .action_case = GPUARB__ADJUST__ACTION_PAUSE, .pause = EMPTY);
    int socket = raw_greet(&own);
    gpuarb_prepared prepared;

    assert_ok(gpuarb_prepare(plain.client, plain.queue, STEPS(NOOP), &prepared));
    assert_int_equal(raw_call(socket, &REQUEST(ADJUST, adjust, pause), -1)->body_case,
                     GPUARB__REPLY__BODY_ADJUSTED);
    for (int i = 0; i < 65536; i++)
        assert_ok(gpuarb_start(plain.client, prepared, NULL, NULL));
    assert_refused(gpuarb_submit(plain.client, plain.queue, STEPS(NOOP), NULL, NULL), -EDQUOT,
                   "65536 jobs");
    close(socket);
}

TEST(device_and_pinned_memory)
{
    gpuarb_buffer buffer;
    void *data;

    assert_refused(gpuarb_device_alloc(plain.client, plain.queue, GIB + 1, &buffer), -EDQUOT,
                   "device_memory");
    assert_refused(gpuarb_host_alloc(plain.client, plain.queue, GIB + 1, &buffer, &data), -EDQUOT,
                   "pinned_memory");
}

TEST(descriptors)
{
    struct rlimit files;
    gpuarb_buffer buffer;
    void *data;

    if (getrlimit(RLIMIT_NOFILE, &files) < 0 || files.rlim_max < 8192)
        skip();
    for (int i = 0; i < 4096; i++)
        host_buffer(&plain, 1, &buffer);
    assert_refused(gpuarb_host_alloc(plain.client, plain.queue, 1, &buffer, &data), -EDQUOT,
                   "4096 descriptors");
}

/* Pipes the shell command `source` into `command`, which must fail with these words. */
static void expect_refusal(const char *source, const char *command, const char *words)
{
    struct output output;
    char script[512];

    snprintf(script, sizeof(script), "{ %s; } 2>/dev/null | { " ULIMIT "; exec \"$0\"/%s; }",
             source, command);
    RUN(&output, "sh", "-c", script, build_path("bin"));
    assert_contains(output.text, words);
    assert_int_equal(output.status, 1);
}

#define ENDLESS(text) "yes '" text "' | tr -d '\\n'"
#define DEEP "printf '{\"a\":'; yes [ | head -n 100000 | tr -d '\\n'"

TEST(configs)
{
    static const char check[] = "gpuarbd --check-config --config /dev/stdin";

    expect_refusal("yes ''", check, "1 MiB");
    expect_refusal(DEEP, check, "nested more than 64 deep");
}

TEST(traces)
{
    static const char replay[] = "gpuarbctl replay --simulate -";

    expect_refusal(ENDLESS("0123456789"), replay, "16 MiB");
    expect_refusal(DEEP, replay, "nested more than 64 deep");
    expect_refusal(
        "echo '{\"type\":\"header\",\"format\":\"gpuarb-trace\",\"version\":1}\n"
        "{\"type\":\"queue\",\"name\":\"q\"}\n"
        "{\"type\":\"job\",\"queue\":\"q\",\"count\":1e12,\"steps\":[{\"kernel_ns\":1}]}'",
        replay, "at most 20000000 jobs");
}

TEST(scenarios)
{
    static const char scenario[] = "gpuarbctl scenario -";

    expect_refusal("yes ''", scenario, "1 MiB");
    expect_refusal(DEEP, scenario, "nested more than 64 deep");
    expect_refusal("yes [ | head -n 65; yes ] | head -n 65", scenario, "nested more than 64 deep");
}

TEST(imports)
{
    static const char import[] = "gpuarbctl import - -o /dev/null";

    expect_refusal(ENDLESS("0123456789") " | gzip -1", import, "64 MiB");
    expect_refusal("printf '{\"traceEvents\":[{\"args\":'; yes [", import,
                   "nested more than 64 deep");
    expect_refusal("yes", import, "no known format");
}

#define CAPPED(name) cmocka_unit_test_setup_teardown(name, start, stop)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CAPPED(packets_requests_and_modules),
        CAPPED(steps),
        CAPPED(connections_and_queues),
        CAPPED(waiting_jobs),
        CAPPED(device_and_pinned_memory),
        CAPPED(descriptors),
        cmocka_unit_test(configs),
        cmocka_unit_test(traces),
        cmocka_unit_test(scenarios),
        cmocka_unit_test(imports),
    };

    return run_on_cpu(tests, NULL);
}
