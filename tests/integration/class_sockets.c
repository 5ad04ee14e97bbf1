/* The socket of each class: what it gives, who can reach it, and what outlives a restart. */
#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proto/packet.h"
#include "tests/integration/ctl.h"
#include "tests/integration/raw.h"
#include "tests/integration/session.h"

enum {
    GUEST_UID = 60002,
};

#define CONFIG(classes)                                                                            \
    "{\"cpu\": {\"cus\": 4, \"memory\": \"1GiB\"}, \"classes\": {" classes "},"                    \
    " \"rules\": [{\"user\": \"*\", \"admin\": true, \"max_priority\": 90}]}"
#define USUAL CONFIG("\"serving\": {\"priority\": 50}, \"batch\": {\"priority\": -10}")
#define SOCKET_OF(class_name) scratch_path("socket.classes/" class_name "/gpuarbd.sock")

static struct session connect_through(const char *socket)
{
    struct session session = { 0 };

    assert_ok(gpuarb_connect(&(struct gpuarb_options)GPUARB_INIT(gpuarb_options, .socket = socket),
                             &session.client));
    session.queue = open_queue(&session, NULL);
    return session;
}

static void assert_class(gpuarb_queue queue, const char *class_name, int priority)
{
    const Gpuarb__QueueStatus *status = queue_status(&shared_daemon, queue);

    assert_string_equal(status->class_name, class_name);
    assert_int_equal(status->asked->priority, priority);
}

static void reload(int expected, const char *config)
{
    rewrite_config(&shared_daemon, config);
    CTL(expected, "reload");
}

TEST(the_socket_gives_its_class_and_nothing_that_a_users_rule_allows)
{
    struct session session;

    daemon_status(&shared_daemon); /* the main socket opens before the others */
    session = connect_through(SOCKET_OF("batch"));
    assert_class(session.queue, "batch", -10);
    assert_refused(try_queue(session.client, CONTRACT(.priority = -9)), -EPERM, "stops at -10");
    assert_refused(try_queue(session.client, CONTRACT(.flags = GPUARB_BUSY_POLL)), -EPERM, "rule");
    CTL(1, "reload", "--socket", SOCKET_OF("batch"));
    assert_contains(printed.text, "only an administrator");
    CTL(0, "status", "--json");
    assert_string_equal(string_at("classes.1.socket_folder"), scratch_path("socket.classes/batch"));
    gpuarb_disconnect(session.client);
}

TEST(a_variable_gets_no_other_class_through_the_socket)
{
    Gpuarb__Hello *hello =
        MESSAGE(Hello, hello, .version = PROTOCOL_VERSION, .terms = "class=serving");
    struct reason why;
    int socket = socket_connect(SOCKET_OF("batch"), &why);
    const Gpuarb__Granted *granted;

    assert_true(socket >= 0);
    fcntl(socket, F_SETFL, 0);
    raw_call(socket, &REQUEST(HELLO, hello, hello), -1);
    granted =
        raw_call(socket, &REQUEST(OPEN_QUEUE, open_queue, MESSAGE(Contract, contract, .name = "q")),
                 -1)
            ->queue;
    assert_contains(granted->warning, "cannot be had through the socket of class \"batch\"");
    assert_class((gpuarb_queue){ granted->queue }, "batch", -10);
    close(socket);
}

TEST(an_ordinary_user_cannot_reach_it_by_its_path)
{
    struct reason why;
    int main_socket, class_socket;

    assert_int_equal(chmod(scratch_path("socket.classes"), 0777), 0);
    daemon_restart(&shared_daemon, SIGTERM);
    daemon_status(&shared_daemon);
    if (geteuid() != 0 || seteuid(GUEST_UID) < 0)
        skip();
    main_socket = socket_connect(shared_daemon.socket, &why);
    class_socket = socket_connect(SOCKET_OF("serving"), &why);
    assert_int_equal(seteuid(0), 0);
    assert_true(main_socket >= 0);
    assert_int_equal(class_socket, -EACCES);
    close(main_socket);
}

/* A descriptor holds on to a folder just as a mount does. */
TEST(a_mounted_folder_outlives_restarts_and_its_class)
{
    int folder = open(scratch_path("socket.classes/serving"), O_PATH | O_CLOEXEC);
    struct session session;
    char socket[64];

    snprintf(socket, sizeof(socket), "/proc/self/fd/%d/gpuarbd.sock", folder);
    daemon_restart(&shared_daemon, SIGKILL);
    daemon_restart(&shared_daemon, SIGTERM);
    daemon_status(&shared_daemon);
    session = connect_through(socket);
    assert_class(session.queue, "serving", 50);

    reload(0, CONFIG(""));
    assert_int_equal(access(socket, F_OK), -1);
    assert_class(session.queue, "", 0);
    assert_refused(try_queue(session.client, CONTRACT(.priority = 1)), -EPERM, "stops at 0");

    reload(0, USUAL);
    assert_int_equal(access(socket, F_OK), 0);
    assert_class(session.queue, "serving", 50);
    gpuarb_disconnect(session.client);
    close(folder);
}

TEST(slots_must_fit_in_the_devices_memory)
{
#define SLOTS(count) "\"a\": {\"memory\": \"256MiB\", \"slots\": " #count "},"
#define HALF "\"b\": {\"memory\": \"512MiB\", \"slots\": 1}"
    reload(1, CONFIG(SLOTS(3) HALF));
    assert_contains(printed.text, "slots need 1.25 GiB of memory, but device 0 has 1.00 GiB");
    reload(0, CONFIG(SLOTS(2) HALF));
    reload(0, USUAL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_socket_gives_its_class_and_nothing_that_a_users_rule_allows),
        cmocka_unit_test(a_variable_gets_no_other_class_through_the_socket),
        cmocka_unit_test(an_ordinary_user_cannot_reach_it_by_its_path),
        cmocka_unit_test(a_mounted_folder_outlives_restarts_and_its_class),
        cmocka_unit_test(slots_must_fit_in_the_devices_memory),
    };

    return run_on_cpu(tests, USUAL);
}
