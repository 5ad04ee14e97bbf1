/*
 * The daemon's log. Each message is one line on standard error. If standard error is the systemd
 * journal, the line starts with the message's priority.
 */
#pragma once

#include <stdatomic.h>

#include "base/reason.h"

enum log_level {
    LOG_LEVEL_ERROR,
    LOG_LEVEL_WARNING,
    LOG_LEVEL_INFO,
    LOG_LEVEL_DEBUG,
};

/*
 * Between these two calls a separate thread writes the log, so that logging never blocks. If that
 * thread falls behind, lines are dropped, and the log says how many. log_stop_writer() waits at
 * most a second for the remaining lines.
 */
int log_start_writer(struct reason *why);
void log_stop_writer(void);

void log_set_level(enum log_level level);

/* The rate limit's state for one call site. */
struct log_site {
    _Atomic int64_t window_ends_ns;
    atomic_ulong lines;
};

/*
 * Except at the debug level, each call site may log 100 lines in 10 s. The number of suppressed
 * lines is logged before the site's next line.
 */
PRINTF_LIKE(3, 4)
void log_message(struct log_site *site, enum log_level level, const char *format, ...);

#define log_at(level, ...)                                                                         \
    do {                                                                                           \
        static struct log_site site_;                                                              \
        log_message(&site_, level, __VA_ARGS__);                                                   \
    } while (0)

#define log_error(...) log_at(LOG_LEVEL_ERROR, __VA_ARGS__)
#define log_warning(...) log_at(LOG_LEVEL_WARNING, __VA_ARGS__)
#define log_info(...) log_at(LOG_LEVEL_INFO, __VA_ARGS__)
#define log_debug(...) log_at(LOG_LEVEL_DEBUG, __VA_ARGS__)
