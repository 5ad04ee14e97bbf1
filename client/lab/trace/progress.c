#include "client/lab/trace/progress.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/spin.h"
#include "base/thread.h"
#include "base/units.h"

#define REDRAW_NS (200 * MSEC)
#define ERASE "\r\x1b[K"

enum {
    BAR_CELLS = 30,
    NOT_COUNTED = -1,
};

static struct {
    unsigned depth;
    bool has_thread;
    pthread_t thread;
    const char *_Atomic name;
    atomic_int percent;
    atomic_bool due;
    atomic_uint ended;
} line;

static bool can_draw(void)
{
    const char *terminal = getenv("TERM");

    return isatty(STDERR_FILENO) && !(terminal && strcmp(terminal, "dumb") == 0);
}

/* The text must fit on one line, because a carriage return cannot erase a wrapped line. */
static int terminal_width(void)
{
    struct winsize size;

    return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col ? size.ws_col - 1 : 79;
}

static void draw(int64_t elapsed_ns)
{
    char cells[BAR_CELLS + 1] = "", bar[BAR_CELLS + 24] = "", text[160];
    int percent = line.percent;

    if (percent != NOT_COUNTED) {
        memset(cells, '#', (size_t)percent * BAR_CELLS / 100);
        snprintf(bar, sizeof(bar), " [%-*s] %3d%%", BAR_CELLS, cells, percent);
    }
    snprintf(text, sizeof(text), "%s%s  %s", line.name, bar, format_duration(elapsed_ns).text);
    fprintf(stderr, ERASE "%.*s", terminal_width(), text);
}

static void *redraw(void *unused)
{
    int64_t began_ns = clock_now(), next_ns = began_ns + REDRAW_NS;
    bool shown = false;

    for (; !line.ended; futex_wait(&line.ended, 0, next_ns)) {
        if (clock_now() < next_ns)
            continue;
        draw(clock_now() - began_ns);
        shown = line.due = true;
        next_ns = clock_now() + REDRAW_NS;
    }
    if (shown)
        fputs(ERASE, stderr);
    return unused;
}

void progress_begin(const char *name)
{
    if (line.depth++ > 0 || !can_draw())
        return;
    progress_rename(name);
    line.ended = false;
    line.due = line.has_thread = background_thread_start(&line.thread, redraw, NULL) == 0;
}

void progress_begin_writing(FILE *out)
{
    if (isatty(fileno(out)))
        line.depth++;
    else
        progress_begin("writing");
}

void progress_end(void)
{
    if (--line.depth > 0 || !line.has_thread)
        return;
    line.ended = true;
    futex_wake(&line.ended);
    pthread_join(line.thread, NULL);
    line.due = line.has_thread = false;
}

void progress_rename(const char *name)
{
    if (line.depth != 1)
        return;
    line.name = name;
    line.percent = NOT_COUNTED;
}

bool progress_is_due(void)
{
    return line.depth == 1 && line.due;
}

void progress_set(int64_t done, int64_t total)
{
    if (total <= 0 || !progress_is_due())
        return;
    line.percent = (int)mul_div(CLAMP(done, 0, total), 100, total);
    line.due = false;
}

int64_t progress_file_size(int fd)
{
    struct stat file;

    return fstat(fd, &file) == 0 && S_ISREG(file.st_mode) ? file.st_size : 0;
}
