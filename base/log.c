#include "base/log.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/thread.h"

#define WINDOW_NS (10 * SEC)

enum {
    LINES_PER_WINDOW = 100,
    TEXT_MAX = 1024,
    LOG_LINE_MAX = TEXT_MAX + 32, /* below PIPE_BUF, so that a write to the pipe is atomic */
};

static _Atomic enum log_level max_level = LOG_LEVEL_INFO;
static bool to_journal;

/* The two ends of the pipe that carries lines to the writer thread. */
static int to_writer = -1;
static FILE *from_loggers;
static pthread_t writer;
static atomic_ulong dropped;

static size_t format_line(char line[LOG_LINE_MAX], enum log_level level, const char *text)
{
    static const char *const priorities[] = { "<3>", "<4>", "<6>", "<7>" };
    const char *prefix = level == LOG_LEVEL_WARNING ? "gpuarbd: warning: " : "gpuarbd: ";

    return (size_t)snprintf(line, LOG_LINE_MAX, "%s%.*s\n", to_journal ? priorities[level] : prefix,
                            TEXT_MAX, text);
}

static void write_line(const char *line, size_t size)
{
    while (size > 0) {
        ssize_t written = write(STDERR_FILENO, line, size);

        if (written >= 0) {
            line += written;
            size -= (size_t)written;
        } else if (errno == EAGAIN) {
            poll(&(struct pollfd){ .fd = STDERR_FILENO, .events = POLLOUT }, 1, -1);
        } else if (errno != EINTR) {
            return;
        }
    }
}

static void *write_all(void *unused)
{
    char line[LOG_LINE_MAX], text[80];

    while (fgets(line, sizeof(line), from_loggers)) {
        unsigned long count;

        write_line(line, strlen(line));
        count = atomic_exchange(&dropped, 0);
        if (count) {
            snprintf(text, sizeof(text), "the log's reader is slow; lines dropped: %lu", count);
            write_line(line, format_line(line, LOG_LEVEL_WARNING, text));
        }
    }
    fclose(from_loggers);
    return unused;
}

/* $JOURNAL_STREAM is inherited even if standard error was redirected, so compare the inodes. */
static bool stderr_is_journal(void)
{
    const char *stream = getenv("JOURNAL_STREAM");
    struct stat status;
    char ours[48];

    if (!stream || fstat(STDERR_FILENO, &status) < 0)
        return false;
    snprintf(ours, sizeof(ours), "%ju:%ju", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
    return strcmp(stream, ours) == 0;
}

int log_start_writer(struct reason *why)
{
    int ends[2];

    to_journal = stderr_is_journal();
    if (pipe2(ends, O_CLOEXEC) < 0 || fcntl(ends[1], F_SETFL, O_NONBLOCK) < 0)
        return fail_errno(why, "cannot create a pipe");
    from_loggers = fdopen(ends[0], "r");
    errno = from_loggers ? background_thread_start(&writer, write_all, NULL) : ENOMEM;
    if (errno)
        return fail_errno(why, "cannot start a thread");
    to_writer = ends[1];
    return 0;
}

void log_stop_writer(void)
{
    struct timespec until;

    if (to_writer < 0)
        return;
    close(to_writer);
    to_writer = -1;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_sec++;
    pthread_timedjoin_np(writer, NULL, &until);
}

void log_set_level(enum log_level level)
{
    max_level = level;
}

static void emit(enum log_level level, const char *text)
{
    char line[LOG_LINE_MAX];
    size_t size = format_line(line, level, text);

    if (to_writer < 0)
        write_line(line, size);
    else if (write(to_writer, line, size) < 0)
        atomic_fetch_add(&dropped, 1);
}

static bool is_within_rate(struct log_site *site, enum log_level level)
{
    int64_t now = clock_now();
    unsigned long lines;
    char text[80];

    if (now >= site->window_ends_ns) {
        site->window_ends_ns = now + WINDOW_NS;
        lines = atomic_exchange(&site->lines, 0);
        if (lines > LINES_PER_WINDOW) {
            snprintf(text, sizeof(text), "lines like the next that were left out: %lu",
                     lines - LINES_PER_WINDOW);
            emit(level, text);
        }
    }
    lines = site->lines++;
    if (lines == LINES_PER_WINDOW)
        emit(level, "one kind of line comes too often, and is left out for a few seconds");
    return lines < LINES_PER_WINDOW;
}

void log_message(struct log_site *site, enum log_level level, const char *format, ...)
{
    char text[TEXT_MAX];
    va_list args;

    if (level > max_level || (level < LOG_LEVEL_DEBUG && !is_within_rate(site, level)))
        return;
    va_start(args, format);
    vsnprintf(text, sizeof(text), format, args);
    va_end(args);
    emit(level, text_make_plain(text));
}
