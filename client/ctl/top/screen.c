#include "client/ctl/top/screen.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>
#include <wchar.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/util.h"

#define CSI "\033["
#define TAKE_OVER CSI "?1049h" CSI "?25l" CSI "?7l" /* other screen, no cursor, no wrapping */
#define GIVE_BACK CSI "m" CSI "?7h" CSI "?25h" CSI "?1049l"
#define CLEAR_LINE CSI "2K"
#define BOLD CSI "1m"
#define REVERSE CSI "7m"
#define NORMAL CSI "m"

static const int handled[] = { SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP, SIGWINCH };

static struct termios as_found;
static bool has_keyboard;

static void switch_to(const char *controls, const struct termios *modes)
{
    if (write(STDOUT_FILENO, controls, strlen(controls)) >= 0 && has_keyboard)
        tcsetattr(STDIN_FILENO, TCSANOW, modes);
}

static void take_over(void)
{
    struct termios key_by_key = as_found;

    key_by_key.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
    key_by_key.c_cc[VMIN] = 1;
    key_by_key.c_cc[VTIME] = 0;
    switch_to(TAKE_OVER, &key_by_key);
}

static void on_signal(int number);

static void handle(int number)
{
    sigaction(number, &(struct sigaction){ .sa_handler = on_signal, .sa_flags = SA_RESTART }, NULL);
}

/* Any of them also ends the wait for a key, which is all that a change of size needs. */
static void on_signal(int number)
{
    int saved_errno = errno;
    sigset_t this_one;

    if (number == SIGWINCH)
        return;
    switch_to(GIVE_BACK, &as_found);
    signal(number, SIG_DFL);
    sigemptyset(&this_one);
    sigaddset(&this_one, number);
    sigprocmask(SIG_UNBLOCK, &this_one, NULL);
    raise(number); /* returns only after a suspension */
    handle(number);
    take_over();
    errno = saved_errno;
}

bool screen_is_available(void)
{
    const char *kind = getenv("TERM");

    return isatty(STDOUT_FILENO) && kind && *kind && strcmp(kind, "dumb") != 0;
}

void screen_enter(void)
{
    static char whole_screen[1 << 16];

    setvbuf(stdout, whole_screen, _IOFBF, sizeof(whole_screen)); /* against flicker */
    has_keyboard = tcgetattr(STDIN_FILENO, &as_found) == 0;
    for (size_t i = 0; i < ARRAY_SIZE(handled); i++)
        handle(handled[i]);
    take_over();
}

void screen_leave(void)
{
    switch_to(GIVE_BACK, &as_found);
    for (size_t i = 0; i < ARRAY_SIZE(handled); i++)
        signal(handled[i], SIG_DFL);
}

static struct winsize measure(void)
{
    struct winsize size;

    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) < 0 || size.ws_row == 0 || size.ws_col == 0)
        return (struct winsize){ .ws_row = 24, .ws_col = 80 };
    return size;
}

int screen_rows(void)
{
    return measure().ws_row - 1;
}

/* Prints the cells of one line that fit, and returns the columns left. Half a figure would lie. */
static int print_clipped(const char *line, int columns)
{
    const char *at = line, *end = strchrnul(line, '\n'), *cut = NULL;
    int left_at_cut = 0;

    while (at < end) {
        uint32_t code;
        size_t bytes = utf8_decode(at, (size_t)(end - at), &code);
        int width = bytes ? abs(wcwidth((wchar_t)code)) : 0;

        if (strncmp(at, "  ", 2) == 0) {
            cut = at;
            left_at_cut = columns;
        }
        if (!bytes || width > columns)
            break;
        at += bytes;
        columns -= width;
    }
    if (at < end && cut) {
        at = cut;
        columns = left_at_cut;
    }
    fwrite(line, 1, (size_t)(at - line), stdout);
    return columns;
}

static const char *next_line(const char *line)
{
    const char *end = strchrnul(line, '\n');

    return *end ? end + 1 : end;
}

void screen_draw(const char *text, int *first, const char *footer)
{
    struct winsize size = measure();
    int rows = size.ws_row - 1, lines = 0;
    const char *line = text;

    for (const char *each = text; *each; each = next_line(each))
        lines++;
    *first = MAX(MIN(*first, lines - rows), 0);
    for (int i = 0; i < *first; i++)
        line = next_line(line);
    for (int row = 1; row <= rows; row++, line = next_line(line)) {
        bool heading = line - text >= 2 && line[-2] == '\n';

        printf(CSI "%dH" CLEAR_LINE "%s", row, heading ? BOLD : "");
        print_clipped(line, size.ws_col);
        fputs(heading ? NORMAL : "", stdout);
    }
    printf(CSI "%dH" REVERSE, size.ws_row);
    printf("%*s" NORMAL, print_clipped(footer, size.ws_col), "");
    fflush(stdout);
}

/* The rest of a key's sequence comes with its first byte, or not at all. */
static int read_byte(int64_t until_ns)
{
    struct pollfd keyboard = { .fd = has_keyboard ? STDIN_FILENO : -1, .events = POLLIN };
    struct timespec wait = to_timespec(MAX(until_ns - clock_now(), 0));
    unsigned char byte;

    if (ppoll(&keyboard, 1, &wait, NULL) <= 0)
        return KEY_NONE;
    if (read(STDIN_FILENO, &byte, 1) == 1)
        return byte;
    has_keyboard = false;
    return KEY_NONE;
}

int screen_await_key(int64_t until_ns)
{
    int key = read_byte(until_ns);

    if (key != '\033' || read_byte(0) == KEY_NONE)
        return key;
    switch (read_byte(0)) {
    case 'A':
        return KEY_UP;
    case 'B':
        return KEY_DOWN;
    case '5':
        return KEY_PAGE_UP;
    case '6':
        return KEY_PAGE_DOWN;
    default:
        return KEY_NONE;
    }
}
