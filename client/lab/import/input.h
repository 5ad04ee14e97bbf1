/*
 * A window that slides over a file, which may be gzipped and may be UTF-16. A reader parses what
 * lies between at and end. When a record runs into the end, it asks for more and starts that
 * record again.
 */
#pragma once

#include <iconv.h>
#include <stdbool.h>
#include <string.h>
#include <zlib.h>

#include "base/reason.h"

enum {
    INPUT_RECORD_MAX = 64 << 20,
};

/* Part of the window, so it lasts until the next input_more(). */
struct text_span {
    const char *text; /* NULL: absent */
    size_t length;
};

#define span_is(span, literal)                                                                     \
    ((span).length == sizeof(literal) - 1 && memcmp((span).text, literal, sizeof(literal) - 1) == 0)

/* Compares a span with a word, ignoring case. */
static inline bool span_matches(struct text_span span, const char *word)
{
    return span.length == strlen(word) && strncasecmp(span.text, word, span.length) == 0;
}

/* The start of a span as a string. By value, to be an argument. */
struct span_text {
    char text[80];
};
struct span_text span_text(struct text_span span);

struct input {
    const char *name;
    const char *at, *end; /* UTF-8 as far as we know; *end is NUL */
    bool ended;           /* end is the file's */

    gzFile file;
    char *window;
    size_t capacity;
    size_t lines_before; /* that ended before the window */
    char newline;
    struct utf16 *utf16;
};

/* Takes over the descriptor, and reads the first window. Close it whatever comes back. */
int input_open(struct input *input, int fd, const char *name, struct reason *why);
void input_close(struct input *input);

/* Drops what lies before at, and reads on. */
int input_more(struct input *input, struct reason *why);

/* Puts "name:line" before the cause, for a place in the window. */
void input_locate(const struct input *input, const char *place, struct reason *why);

#define fail_at(input, place, why, code, ...)                                                      \
    (reason_set(why, __VA_ARGS__), input_locate(input, place, why), (code))
