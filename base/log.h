/* The daemon's log: one line a message, on standard error, with its level if that is the journal.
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
 * Between these two a thread does the writing, so that logging never blocks. Lines for which it has
 * no room are dropped, and counted in the log. Stopping waits a second at most for the rest.
 */
int log_start_writer(struct reason *why);
void log_stop_writer(void);

void log_set_level(enum log_level level);

/* How much one place in the source has said lately. */
struct log_site {
    _Atomic int64_t window_ends_ns;
    atomic_ulong lines;
};

/* Above the debug level a site gets 100 lines in 10 s. Its next line counts those left out. */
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
