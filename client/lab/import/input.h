/*
 * A sliding window over a file, which may be gzipped and may be UTF-16. A reader parses the text
 * between at and end. When a record runs past the end, the reader calls input_more() and parses
 * that record again.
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

/* A piece of text in the window. It is valid until the next input_more(). */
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

/* A NUL-terminated copy of a span's start. It is returned by value, to serve as an argument. */
struct span_text {
    char text[80];
};
struct span_text span_text(struct text_span span);

struct input {
    const char *name;
    const char *at, *end; /* assumed to be UTF-8; *end is NUL */
    bool ended;           /* end is the end of the file */

    gzFile file;
    int64_t size; /* of the file as it is stored; 0 if that is not known */
    char *window;
    size_t capacity;
    size_t lines_before; /* the number of lines that ended before the window */
    char newline;
    struct utf16 *utf16;
};

/* Takes ownership of fd, and reads the first window. Close the input even after a failure. */
int input_open(struct input *input, int fd, const char *name, struct reason *why);
void input_close(struct input *input);

/* Discards the text before input->at, and reads more. */
int input_more(struct input *input, struct reason *why);

/* Prefixes why with "name:line", for a position in the window. */
void input_locate(const struct input *input, const char *place, struct reason *why);

#define fail_at(input, place, why, code, ...)                                                      \
    (reason_set(why, __VA_ARGS__), input_locate(input, place, why), (code))
