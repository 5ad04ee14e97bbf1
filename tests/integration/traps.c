/* Tests the pitfalls listed in docs/internals/promises.md that no other test program covers. */
#include <dirent.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "tests/integration/raw.h"
#include "tests/integration/session.h"

static uint64_t open_raw_queue(int socket)
{
    return raw_call(socket, &REQUEST(OPEN_QUEUE, open_queue, MESSAGE(Contract, contract, .cus = 0)),
                    -1)
        ->queue->queue;
}

static int sealed_memory(uint64_t bytes)
{
    int fd = memfd_create("test", MFD_CLOEXEC | MFD_ALLOW_SEALING);

    assert_int_equal(ftruncate(fd, (off_t)bytes), 0);
    assert_int_equal(fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK), 0);
    return fd;
}

static const Gpuarb__Reply *pin(int socket, uint64_t queue, uint64_t bytes, int fd)
{
    Gpuarb__Allocate *allocate =
        MESSAGE(Allocate, allocate, .queue = queue, .bytes = bytes, .host = true);

    return raw_call(socket, &REQUEST(ALLOCATE, allocate, allocate), fd);
}

/* raw_receive() fails the test if any reply carries a descriptor. */
TEST(no_reply_carries_a_descriptor)
{
    int socket = raw_greet(&shared_daemon), memory = sealed_memory(MIB);
    uint64_t queue = open_raw_queue(socket);
    Gpuarb__Allocate *allocate = MESSAGE(Allocate, allocate, .queue = queue, .bytes = MIB);
    Gpuarb__ReadRecord *record = MESSAGE(ReadRecord, read_record, .last_ns = SEC);

    assert_int_equal(pin(socket, queue, MIB, memory)->body_case, GPUARB__REPLY__BODY_HANDLE);
    assert_int_equal(raw_call(socket, &REQUEST(ALLOCATE, allocate, allocate), -1)->body_case,
                     GPUARB__REPLY__BODY_HANDLE);
    assert_int_equal(raw_call(socket, &REQUEST(READ_RECORD, read_record, record), -1)->body_case,
                     GPUARB__REPLY__BODY_RECORDING);
    assert_int_equal(raw_call(socket, &REQUEST(STATUS, status, EMPTY), -1)->body_case,
                     GPUARB__REPLY__BODY_STATUS);
    close(memory);
    close(socket);
}

TEST(shared_memory_is_charged_whole_and_holes_in_it_harm_nobody)
{
    int socket = raw_greet(&shared_daemon), memory = sealed_memory(8 * MIB);
    gpuarb_queue queue = { open_raw_queue(socket) };
    uint64_t before = worker_status(&shared_daemon, queue)->pinned_bytes;
    Gpuarb__Place *place =
        MESSAGE(Place, place, .buffer = pin(socket, queue.id, 8, memory)->handle);
    Gpuarb__Step *step =
        MESSAGE(Step, step, .kind_case = GPUARB__STEP__KIND_FILL,
                .fill = MESSAGE(Fill, fill, .target = place, .bytes = 8, .value = 1));
    Gpuarb__Submit *fill = MESSAGE(Submit, submit, .queue = queue.id, .n_steps = 1, .steps = &step,
                                   .job = MESSAGE(Job, job, .number = 1));

    assert_int_equal(worker_status(&shared_daemon, queue)->pinned_bytes - before, 8 * MIB);
    assert_int_equal(fallocate(memory, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, 8 * MIB), 0);
    raw_call(socket, &REQUEST(SUBMIT, submit, fill), -1);
    assert_int_equal(raw_receive(socket)->receipt->outcome, GPUARB__OUTCOME__OUTCOME_OK);
    assert_int_equal(worker_status(&shared_daemon, queue)->restarts, 0);
    close(memory);
    close(socket);
}

/*
 * Returns a TCP connection to a listener of our own, with unsent data and SO_LINGER. Closing the
 * connection blocks for ten minutes, or until the listener is closed.
 */
static int lingering_socket(int *listener)
{
    static const char filler[1 << 16];
    struct sockaddr_in address = { AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
    socklen_t size = sizeof(address);
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

    *listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || *listener < 0)
        fail_msg("cannot make a TCP socket");
    if (bind(*listener, (struct sockaddr *)&address, size) < 0 || listen(*listener, 1) < 0 ||
        getsockname(*listener, (struct sockaddr *)&address, &size) < 0 ||
        connect(fd, (struct sockaddr *)&address, size) < 0)
        skip();
    while (send(fd, filler, sizeof(filler), MSG_DONTWAIT) > 0)
        continue;
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){ 1, 600 }, sizeof(struct linger));
    return fd;
}

/*
 * The daemon is stopped while the socket is passed, so the last, blocking close() is the daemon's.
 */
static void pass_lingering_socket(bool left_unread)
{
    int socket = raw_greet(&shared_daemon), listener, lingering = lingering_socket(&listener);

    freeze(shared_daemon.pid);
    if (left_unread)
        raw_send_bytes(socket, "\xff", 1, -1); /* a malformed packet ends the connection */
    raw_send(socket, &REQUEST(STATUS, status, EMPTY), lingering);
    close(lingering);
    assert_int_equal(kill(shared_daemon.pid, SIGCONT), 0);

    assert_int_equal(raw_receive(socket)->body_case, GPUARB__REPLY__BODY_ERROR);
    assert_working(me);
    close(raw_greet(&shared_daemon));
    close(listener);
    close(socket);
}

TEST(a_descriptor_that_is_slow_to_close_holds_up_nobody)
{
    pass_lingering_socket(false);
    pass_lingering_socket(true);
}

TEST(a_client_ends_with_its_process_though_a_child_holds_its_socket)
{
    Gpuarb__Hello *hello = MESSAGE(Hello, hello, .version = PROTOCOL_VERSION);
    pid_t connector;
    int fd = raw_connect_by_child(&shared_daemon, &connector); /* the socket outlives the child */
    gpuarb_queue queue;

    raw_call(fd, &REQUEST(HELLO, hello, hello), -1);
    queue.id = open_raw_queue(fd);

    assert_int_equal(kill(connector, SIGKILL), 0);
    assert_null(raw_receive(fd));
    assert_null(find_queue(daemon_status(&shared_daemon), queue));
    await_exit(connector);
    close(fd);
}

TEST(a_module_that_crashes_the_loader_is_refused_and_not_tried_again)
{
    uint32_t restarts = worker_status(&shared_daemon, me->queue)->restarts;
    gpuarb_module module;

    assert_refused(
        gpuarb_module_load_file(me->client, me->queue, build_path("kernels/crashing.so"), &module),
        -EIO, "the worker was lost");
    assert_working(me);
    assert_int_equal(worker_status(&shared_daemon, me->queue)->restarts, restarts + 1);
}

/* Counts the process's descriptors for whose /proc path picks() returns true. */
static unsigned count_picked_descriptors(pid_t pid, bool (*picks)(const char *path))
{
    char path[NAME_MAX + 32];
    int length = snprintf(path, sizeof(path), "/proc/%d/fd/", pid);
    DIR *folder = opendir(path);
    unsigned count = 0;

    if (!folder)
        fail_msg("cannot open %s", path);
    for (const struct dirent *entry; (entry = readdir(folder));) {
        snprintf(path + length, sizeof(path) - (size_t)length, "%s", entry->d_name);
        count += entry->d_name[0] != '.' && picks(path);
    }
    closedir(folder);
    return count;
}

static bool is_socket(const char *path)
{
    struct stat file;

    return stat(path, &file) == 0 && S_ISSOCK(file.st_mode);
}

static bool is_network_socket(const char *path)
{
    char protocol[32] = "";

    return getxattr(path, "system.sockprotoname", protocol, sizeof(protocol) - 1) > 0 &&
           strncmp(protocol, "UNIX", 4) != 0;
}

TEST(nothing_listens_on_a_network)
{
    unsigned before = count_picked_descriptors(getpid(), is_network_socket);
    int probe = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    bool can_tell = count_picked_descriptors(getpid(), is_network_socket) > before;

    close(probe);
    if (!can_tell || before) /* the daemon would have inherited our network sockets */
        skip();
    assert_working(me);
    assert_int_equal(count_picked_descriptors(shared_daemon.pid, is_network_socket), 0);
    if (geteuid() == 0) /* only root may list a worker's descriptors */
        assert_int_equal(
            count_picked_descriptors((pid_t)worker_status(&shared_daemon, me->queue)->pid,
                                     is_network_socket),
            0);
}

/* The kernel makes root the owner of a process's /proc files while the process is not dumpable. */
static bool looks_like_roots(pid_t pid)
{
    struct stat file;
    char path[64];

    snprintf(path, sizeof(path), "/proc/%d/mem", pid);
    assert_int_equal(stat(path, &file), 0);
    return file.st_uid == 0 && file.st_gid == 0;
}

TEST(a_worker_is_closed_to_its_own_user_and_has_no_socket_but_its_own)
{
    struct session session, bystander;
    struct daemon daemon;
    gid_t gid = getgid();
    pid_t worker;

    if (geteuid() == 0 && setregid(60010, 60010) < 0)
        skip();
    daemon_start(&daemon, NULL);
    assert_int_equal(setregid(gid, gid), 0);
    session_open(&bystander, &daemon, 0);
    session_open(&session, &daemon, GPUARB_ISOLATED);
    worker = (pid_t)worker_status(&daemon, session.queue)->pid;
    assert_false(looks_like_roots(daemon.pid));
    assert_true(looks_like_roots(worker));
    if (geteuid() == 0)
        assert_int_equal(count_picked_descriptors(worker, is_socket), 1);
    session_close(&session);
    session_close(&bystander);
    daemon_stop(&daemon);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_reply_carries_a_descriptor),
        cmocka_unit_test(shared_memory_is_charged_whole_and_holes_in_it_harm_nobody),
        SESSION_TEST(a_descriptor_that_is_slow_to_close_holds_up_nobody),
        cmocka_unit_test(a_client_ends_with_its_process_though_a_child_holds_its_socket),
        SESSION_TEST(a_module_that_crashes_the_loader_is_refused_and_not_tried_again),
        SESSION_TEST(nothing_listens_on_a_network),
        cmocka_unit_test(a_worker_is_closed_to_its_own_user_and_has_no_socket_but_its_own),
    };

    return run_on_cpu(tests, NULL);
}
