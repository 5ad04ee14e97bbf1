/* Text that came from a user, on its way to a message or a terminal. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Like isdigit(), but takes a plain char and needs no table. */
static inline bool char_is_digit(char c)
{
    return c >= '0' && c <= '9';
}

/* Decodes the first character of a string, and returns its bytes: 0 if they are not UTF-8. */
size_t utf8_decode(const char *text, size_t size, uint32_t *code);

/* Whether it is UTF-8 with nothing that steers a terminal: no control or direction character. */
bool text_is_plain(const char *text);

/* Makes it so, in place, by turning each offending byte into '?'. Returns text. */
char *text_make_plain(char *text);

/* The length of its longest start that has at most so many bytes and splits no character. */
size_t text_length_within(const char *text, size_t most);

/* A plain copy in double quotes, cut short if long. By value, to be an argument of printf. */
struct quoted {
    char text[72];
};
struct quoted text_quote(const char *text);

/* Finds what a misspelt word was meant to be. Set word, consider each candidate, read best. */
struct guess {
    const char *word;
    const char *best; /* NULL while nothing is close */
    size_t distance;
};
void guess_consider(struct guess *guess, const char *candidate);
