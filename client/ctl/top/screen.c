#include "client/ctl/top/screen.h"

#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <wchar.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/util.h"

/*
 * ncurses has a handler like this for SIGINT and SIGTERM only, and that handler exits with
 * status 1. Ours lets the signal end the process, so that the shell sees what happened.
 */
static void restore_and_die(int number)
{
    endwin();
    raise(number);
}

bool screen_enter(void)
{
    static const int fatal[] = { SIGINT, SIGTERM, SIGHUP, SIGQUIT };
    const struct sigaction action = { .sa_handler = restore_and_die, .sa_flags = SA_RESETHAND };
    const char *kind;

    /* ncurses would prefer these to the real size, and would then ignore a resize. */
    unsetenv("LINES");
    unsetenv("COLUMNS");
    kind = getenv("TERM");
    if (!isatty(STDOUT_FILENO) || !kind || strcmp(kind, "dumb") == 0 ||
        !newterm(kind, stdout, stdin))
        return false;
    for (size_t i = 0; i < ARRAY_SIZE(fatal); i++)
        sigaction(fatal[i], &action, NULL);
    cbreak();
    noecho();
    keypad(stdscr, true);
    curs_set(0);
    return true;
}

void screen_leave(void)
{
    endwin();
}

int screen_rows(void)
{
    return LINES - 1;
}

/*
 * Draws as much of one line as fits. The cut is made between table cells where possible, because a
 * number that lost its last digits would be misread.
 */
static void draw_line(int row, const char *line, attr_t style)
{
    const char *at = line, *end = strchrnul(line, '\n'), *cell_end = NULL;
    int columns = COLS;

    while (at < end) {
        uint32_t code;
        size_t bytes = utf8_decode(at, (size_t)(end - at), &code);
        int width = bytes ? abs(wcwidth((wchar_t)code)) : 0;

        if (strncmp(at, "  ", 2) == 0)
            cell_end = at;
        if (!bytes || width > columns)
            break;
        at += bytes;
        columns -= width;
    }
    if (at < end && cell_end)
        at = cell_end;
    mvaddnstr(row, 0, line, (int)(at - line));
    mvchgat(row, 0, -1, style, 0, NULL);
}

static const char *next_line(const char *line)
{
    const char *end = strchrnul(line, '\n');

    return *end ? end + 1 : end;
}

void screen_draw(const char *text, int *first, const char *footer)
{
    int rows = screen_rows(), line_count = 0;
    const char *line = text;

    for (const char *each = text; *each; each = next_line(each))
        line_count++;
    *first = MAX(MIN(*first, line_count - rows), 0);
    for (int i = 0; i < *first; i++)
        line = next_line(line);
    erase();
    for (int row = 0; row < rows && *line; row++, line = next_line(line)) {
        bool heading = line - text >= 2 && line[-2] == '\n';

        draw_line(row, line, heading ? A_BOLD : A_NORMAL);
    }
    draw_line(rows, footer, A_REVERSE);
    refresh();
}

int screen_await_key(int64_t until_ns)
{
    /* At the end of a file or a pipe, getch() would return at once and the caller would spin. */
    if (!isatty(STDIN_FILENO)) {
        sleep_until(until_ns);
        return ERR;
    }
    /* The extra millisecond rounds up, so that the wait does not end just before until_ns. */
    timeout((int)MIN(MAX(until_ns - clock_now(), 0) / MSEC + 1, INT_MAX));
    return getch();
}
