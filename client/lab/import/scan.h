/*
 * Walks JSON in place, without building it. It bears with what PyTorch's profiler writes and strict
 * parsers refuse: inf and nan, raw bytes in strings, and a comma before a closing bracket.
 *
 * Each call returns a negative errno with at on the fault: -E2BIG for nesting, and otherwise
 * -EINVAL. A fault at the end of the text may only mean that there is more to read.
 */
#pragma once

#include "client/lab/import/input.h"

struct scan {
    const char *at, *end;
    int depth;
    bool after_value;
};

/* For the inside of a value that scan_value() has accepted. */
struct scan scan_of(struct text_span value);

/* The next character that is not blank, or 0 at the end. */
char scan_peek(struct scan *scan);

/* Steps into an object or an array, by its opening bracket. */
int scan_enter(struct scan *scan, char bracket);

/* Each returns 1 before a value, or steps out and returns 0. */
int scan_member(struct scan *scan, struct text_span *key);
int scan_element(struct scan *scan);

/* Passes any value. A string's span lacks its quotes, and keeps its escapes. */
int scan_value(struct scan *scan, struct text_span *value);

/* A member of an object that scan_value() has accepted; absent if that is no object. */
struct text_span scan_find(struct text_span object, const char *key);

/* Writes as much of a string as fits, without its escapes. */
void scan_decode(struct text_span string, char *to, size_t size);

/* Words for a fault, with its place. Returns code. */
int scan_explain(const struct scan *scan, const struct input *input, int code, struct reason *why);

/*
 * Runs a parser from the input's place, again and again until it has had enough text, and then
 * moves the input past what it took. Returns what the parser does; *faulted says if that is an
 * error.
 */
int scan_input(struct scan *scan, struct input *input, int (*parse)(struct scan *, void *),
               void *result, bool *malformed, struct reason *why);
