/* Makes untrusted text safe to show in a message or on a terminal. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Like isdigit(), but takes a plain char and needs no table. */
static inline bool char_is_digit(char c)
{
    return c >= '0' && c <= '9';
}

/* Decodes the text's first character. Returns its length in bytes, or 0 if it is not UTF-8. */
size_t utf8_decode(const char *text, size_t size, uint32_t *code);

/* Text is plain if it is valid UTF-8 without control or bidirectional formatting characters. */
bool text_is_plain(const char *text);

/* Makes the text plain, in place, by replacing each offending byte with '?'. Returns text. */
char *text_make_plain(char *text);

/* Returns the length of the longest prefix of at most `most` bytes that splits no character. */
size_t text_length_within(const char *text, size_t most);

/*
 * text_quote() returns a plain copy of the text in double quotes, shortened if it is long. The
 * result is returned by value, so that text_quote(x).text can be an argument of printf().
 */
struct quoted {
    char text[72];
};
struct quoted text_quote(const char *text);

/*
 * Finds the candidate closest to a misspelt word. Set word, call guess_consider() for each
 * candidate, and then read best.
 */
struct guess {
    const char *word;
    const char *best; /* NULL while nothing is close */
    size_t distance;
};
void guess_consider(struct guess *guess, const char *candidate);
