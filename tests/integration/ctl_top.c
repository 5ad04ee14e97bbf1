/* `gpuarbctl top`, on a pseudo-terminal and off one. */
#include <fcntl.h>
#include <pty.h>
#include <signal.h>
#include <unistd.h>
#include <utmp.h>
#include <vterm.h>

#include "tests/integration/ctl.h"
#include "tests/integration/session.h"

#define OTHER_SCREEN "\033[?1049h"
#define FIRST_SCREEN "\033[?1049l"

static struct {
    pid_t pid;
    int master, slave;
    char unread[1 << 16];
    VTerm *terminal; /* ncurses sends only what changed, so an emulator keeps the whole screen */
} top;

static void start_top(const char *socket, unsigned short rows, unsigned short columns)
{
    const char *program = build_path("bin/gpuarbctl");

    top.unread[0] = '\0';
    top.terminal = vterm_new(rows, columns);
    vterm_set_utf8(top.terminal, true);
    vterm_screen_reset(vterm_obtain_screen(top.terminal), true);
    assert_int_equal(openpty(&top.master, &top.slave, NULL, NULL,
                             &(struct winsize){ .ws_row = rows, .ws_col = columns }),
                     0);
    fcntl(top.master, F_SETFL, O_NONBLOCK);
    setenv("TERM", "xterm", 1);
    top.pid = fork_dependant(SIGKILL);
    if (top.pid == 0) {
        login_tty(top.slave);
        execl(program, program, "top", "--interval=20ms", "--sort=name", "--socket", socket, NULL);
        _exit(127);
    }
    assert_true(top.pid > 0);
}

/* Gives new output to the emulator, and appends it to top.unread. */
static void read_output(void)
{
    size_t length = strlen(top.unread);
    ssize_t got;

    if (length > sizeof(top.unread) / 2) {
        memmove(top.unread, top.unread + length - 1024, 1025);
        length = 1024;
    }
    got = read(top.master, top.unread + length, sizeof(top.unread) - length - 1);
    if (got > 0) {
        vterm_input_write(top.terminal, top.unread + length, (size_t)got);
        top.unread[length + (size_t)got] = '\0';
    }
}

/* Whether top has sent this control sequence. If so, the output up to its end is dropped. */
static bool has_sent(const char *sequence)
{
    const char *found;

    read_output();
    found = strstr(top.unread, sequence);
    if (found)
        memmove(top.unread, found + strlen(sequence), strlen(found) - strlen(sequence) + 1);
    return found;
}

/* Whether the text is on the screen now. Each row of the screen is enclosed in newlines. */
static bool shows(const char *text)
{
    char screen[1 << 15] = "\n";
    size_t length = 1;
    int rows, columns;

    read_output();
    vterm_get_size(top.terminal, &rows, &columns);
    for (int row = 0; row < rows; row++) {
        VTermRect area = { .start_row = row, .end_row = row + 1, .end_col = columns };

        length += vterm_screen_get_text(vterm_obtain_screen(top.terminal), screen + length,
                                        sizeof(screen) - length - 2, area);
        while (screen[length - 1] == ' ')
            length--;
        screen[length++] = '\n';
    }
    screen[length] = '\0';
    return strstr(screen, text);
}

static VTermScreenCellAttrs style_of_row(int row)
{
    VTermScreenCell cell;

    read_output();
    vterm_screen_get_cell(vterm_obtain_screen(top.terminal), (VTermPos){ .row = row }, &cell);
    return cell.attrs;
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
    await_true(has_sent(FIRST_SCREEN));
    assert_int_equal(await_exit(top.pid), status);
    assert_true(echoes());
    close(top.master);
    close(top.slave);
    vterm_free(top.terminal);
}

TEST(it_follows_the_daemon_and_obeys_keys)
{
    gpuarb_queue camera, train = open_queue(me, CONTRACT(.name = "train"));
    gpuarb_job urgent, held;

    start_top(shared_daemon.socket, 24, 132);
    await_true(has_sent(OTHER_SCREEN));
    await_true(shows("sort (by name)"));
    assert_false(echoes());

    camera = open_queue(me, CONTRACT(.name = "camera", .priority = 9));
    urgent = start_blocker(me, camera, 0);
    held = submit(me, train, STEPS(NOOP), NULL);
    await_true(shows("100% camera"));
    release_blocker(me, 0);
    expect(me, urgent, GPUARB_OK);
    expect(me, held, GPUARB_OK);
    CTL(0, "pause", "train");
    await_true(shows(" paused"));

    type("s");
    await_true(shows("sort (by gpu)"));
    type("q");
    expect_end(0);
}

TEST(it_fits_the_terminal_and_scrolls)
{
    open_queue(me, CONTRACT(.name = "相机相机相机相机相机相机"));
    start_top(shared_daemon.socket, 3, 11);
    await_true(shows("\ngpuarbd 0.2\n"));
    type("\033[6~\033[6~\033[6~");
    await_true(shows("\n相机相机相\n q quit"));
    type("\033OA");
    await_true(shows("\nQUEUE") && style_of_row(0).bold);

    vterm_set_size(top.terminal, 30, 200);
    ioctl(top.master, TIOCSWINSZ, &(struct winsize){ .ws_row = 30, .ws_col = 200 });
    await_true(shows("CLIENT"));
    await_true(style_of_row(29).reverse);
    type("\003");
    expect_end(128 + SIGINT);
}

/* The kernel does not stop an orphaned process group, so after Ctrl-Z top resumes at once. */
TEST(signals_give_the_terminal_back)
{
    start_top(shared_daemon.socket, 24, 80);
    await_true(shows("q quit"));
    type("\032");
    await_true(has_sent(FIRST_SCREEN));
    await_true(has_sent(OTHER_SCREEN));
    await_true(shows("q quit"));
    assert_false(echoes());
    kill(top.pid, SIGTERM);
    expect_end(128 + SIGTERM);
}

TEST(it_outlasts_the_daemon)
{
    struct daemon daemon;

    daemon_start(&daemon, NULL);
    start_top(daemon.socket, 24, 80);
    await_true(shows("No queues are open."));
    daemon_stop(&daemon);
    await_true(shows("Waiting for gpuarbd."));
    type("sq");
    expect_end(0);
}

TEST(off_a_terminal_it_prints_frames)
{
    gpuarb_job job = start_blocker(me, me->queue, 0);

    CTL(0, "top", "--count", "2", "--interval", "10ms");
    assert_null(strchr(printed.text, '\033'));
    assert_contains(printed.text, "]\n\ngpuarbd ");
    CTL(0, "top", "--count", "1", "--interval", "10ms", "--json");
    assert_true(number_at("span_ns") >= 10 * MSEC);
    assert_int_equal(number_at("queues.0.pending"), 1);
    assert_int_equal(number_at("queues.0.jobs"), 0);
    assert_true(cJSON_IsNull(value_at("queues.0.wait_mean_ns")));
    release_blocker(me, 0);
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
