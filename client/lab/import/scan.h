/*
 * Scans JSON in place, without building a tree. The scanner accepts what PyTorch's profiler writes
 * and strict parsers refuse: inf and nan, raw bytes in strings, and a comma before a closing
 * bracket.
 *
 * On an error, a function leaves scan->at on the offending text, and returns -E2BIG for too deep a
 * nesting or else -EINVAL. An error at the end of the text may only mean that more must be read.
 */
#pragma once

#include "client/lab/import/input.h"

struct scan {
    const char *at, *end;
    int depth;
    bool after_value;
};

/* Returns a scanner for the contents of a value that scan_value() has accepted. */
struct scan scan_of(struct text_span value);

/* Skips blanks. Returns the next character, or 0 at the end. */
char scan_peek(struct scan *scan);

/* Consumes the opening bracket of an object or an array. */
int scan_enter(struct scan *scan, char bracket);

/* These functions return 1 if a value follows, or consume the closing bracket and return 0. */
int scan_member(struct scan *scan, struct text_span *key);
int scan_element(struct scan *scan);

/* Consumes any value. The span of a string lacks the quotes, and keeps the escapes. */
int scan_value(struct scan *scan, struct text_span *value);

/*
 * Finds a member of an object that scan_value() has accepted, ignoring the key's case. Returns an
 * absent span if there is no such member, or the value is not an object.
 */
struct text_span scan_find(struct text_span object, const char *key);

/* Copies as much of a string as fits, and decodes its escapes. */
void scan_decode(struct text_span string, char *to, size_t size);

/* Describes a scanning error and its line in why. Returns code. */
int scan_explain(const struct scan *scan, const struct input *input, int code, struct reason *why);

/*
 * Runs parse() from input->at. While parse() fails at the end of the window, reads more and runs it
 * again. On success, advances the input past the parsed text. Returns the result of parse(), or an
 * error in reading; *malformed is true only for an error of parse().
 */
int scan_input(struct scan *scan, struct input *input, int (*parse)(struct scan *, void *),
               void *result, bool *malformed, struct reason *why);
