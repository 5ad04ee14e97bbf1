/* `gpuarbctl top`, on a pseudo-terminal and off one. */
#include <fcntl.h>
#include <pty.h>
#include <signal.h>
#include <sys/prctl.h>
#include <unistd.h>
#include <utmp.h>

#include "tests/integration/ctl.h"
#include "tests/integration/session.h"

#define OTHER_SCREEN "\033[?1049h"
#define FIRST_SCREEN "\033[?1049l"

static struct {
    pid_t pid;
    int master, slave;
    char unread[1 << 16];
} top;

static void start_top(const char *socket, unsigned short rows, unsigned short columns)
{
    const char *program = build_path("bin/gpuarbctl");

    top.unread[0] = '\0';
    assert_int_equal(openpty(&top.master, &top.slave, NULL, NULL,
                             &(struct winsize){ .ws_row = rows, .ws_col = columns }),
                     0);
    fcntl(top.master, F_SETFL, O_NONBLOCK);
    setenv("TERM", "xterm", 1);
    top.pid = fork();
    if (top.pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        login_tty(top.slave);
        execl(program, program, "top", "--interval=20ms", "--sort=name", "--socket", socket, NULL);
        _exit(127);
    }
    assert_true(top.pid > 0);
}

/* Passes over the output as far as the text's end, if it has come. */
static bool has_shown(const char *text)
{
    size_t length = strlen(top.unread);
    ssize_t got = read(top.master, top.unread + length, sizeof(top.unread) - length - 1);
    const char *rest;

    length += (size_t)MAX(got, 0);
    top.unread[length] = '\0';
    rest = strstr(top.unread, text);
    if (rest)
        memmove(top.unread, rest + strlen(text), strlen(rest) - strlen(text) + 1);
    else if (length > 2048)
        memmove(top.unread, top.unread + length - 1024, 1025);
    return rest;
}

static void type(const char *keys)
{
    assert_int_equal(write(top.master, keys, strlen(keys)), strlen(keys));
}

static bool echoes(void)
{
    struct termios modes;

    assert_int_equal(tcgetattr(top.slave, &modes), 0);
    return modes.c_lflag & ECHO;
}

static void expect_end(int status)
{
    await_true(has_shown(FIRST_SCREEN));
    assert_int_equal(await_exit(top.pid), status);
    assert_true(echoes());
    close(top.master);
    close(top.slave);
}

TEST(it_follows_the_daemon_and_obeys_keys)
{
    gpuarb_queue camera, train = open_queue(me, CONTRACT(.name = "train"));
    gpuarb_job urgent, held;

    start_top(shared_daemon.socket, 24, 132);
    await_true(has_shown(OTHER_SCREEN));
    await_true(has_shown("sort (by name)"));
    assert_false(echoes());

    camera = open_queue(me, CONTRACT(.name = "camera", .priority = 9));
    urgent = close_gate(me, camera, 0);
    held = submit(me, train, STEPS(NOOP), NULL);
    await_true(has_shown("100% camera"));
    open_gate(me, 0);
    expect(me, urgent, GPUARB_OK);
    expect(me, held, GPUARB_OK);
    CTL(0, "pause", "train");
    await_true(has_shown(" paused "));

    type("s");
    await_true(has_shown("sort (by gpu)"));
    type("q");
    expect_end(0);
}

TEST(it_fits_the_terminal_and_scrolls)
{
    open_queue(me, CONTRACT(.name = "相机相机相机相机相机相机"));
    start_top(shared_daemon.socket, 3, 11);
    await_true(has_shown("\033[1H\033[2Kgpuarbd 0.1\033[2H"));
    type("\033[6~\033[6~\033[6~");
    await_true(has_shown("\033[2H\033[2K相机相机相\033[3H"));
    type("\033[A");
    await_true(has_shown("\033[1H\033[2K\033[1mQUEUE "));

    ioctl(top.master, TIOCSWINSZ, &(struct winsize){ .ws_row = 30, .ws_col = 200 });
    await_true(has_shown("CLIENT"));
    await_true(has_shown("\033[30H"));
    type("\003");
    expect_end(128 + SIGINT);
}

/* As a session's leader it cannot really be stopped, so it comes straight back. */
TEST(signals_give_the_terminal_back)
{
    start_top(shared_daemon.socket, 24, 80);
    await_true(has_shown("q quit"));
    type("\032");
    await_true(has_shown(FIRST_SCREEN));
    await_true(has_shown(OTHER_SCREEN));
    await_true(has_shown("q quit"));
    assert_false(echoes());
    kill(top.pid, SIGTERM);
    expect_end(128 + SIGTERM);
}

TEST(it_outlasts_the_daemon)
{
    struct daemon daemon;

    daemon_start(&daemon, NULL);
    start_top(daemon.socket, 24, 80);
    await_true(has_shown("No queues are open."));
    daemon_stop(&daemon);
    await_true(has_shown("Waiting for gpuarbd."));
    type("sq");
    expect_end(0);
}

TEST(off_a_terminal_it_prints_frames)
{
    gpuarb_job job = close_gate(me, me->queue, 0);

    CTL(0, "top", "--count", "2", "--interval", "10ms");
    assert_null(strchr(printed.text, '\033'));
    assert_contains(printed.text, "]\n\ngpuarbd ");
    CTL(0, "top", "--count", "1", "--interval", "10ms", "--json");
    assert_true(number_at("span_ns") >= 10 * MSEC);
    assert_int_equal(number_at("queues.0.pending"), 1);
    assert_int_equal(number_at("queues.0.jobs"), 0);
    assert_true(cJSON_IsNull(value_at("queues.0.wait_mean_ns")));
    open_gate(me, 0);
    expect(me, job, GPUARB_OK);
}

TEST(mistakes_are_named)
{
    CTL(2, "top", "--interval", "1");
    assert_contains(printed.text, "--interval");
    CTL(2, "top", "--interval", "1us");
    assert_contains(printed.text, "at least 10.0 ms");
    CTL(2, "top", "--count", "-1");
    assert_contains(printed.text, "--count takes a number");
    CTL(2, "top", "--sort", "size");
    assert_contains(printed.text, "--sort takes gpu,");
    CTL(1, "top", "--socket", scratch_path("nobody"));
    assert_contains(printed.text, "Start gpuarbd");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SESSION_TEST(it_follows_the_daemon_and_obeys_keys),
        SESSION_TEST(it_fits_the_terminal_and_scrolls),
        cmocka_unit_test(signals_give_the_terminal_back),
        cmocka_unit_test(it_outlasts_the_daemon),
        SESSION_TEST(off_a_terminal_it_prints_frames),
        cmocka_unit_test(mistakes_are_named),
    };

    return run_on_cpu(tests, NULL);
}
