/* A terminal, taken over whole. It is given back as it was, even on a signal or a suspension. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Besides characters. */
enum key {
    KEY_NONE = 256, /* the time came, or the screen needs drawing again */
    KEY_UP,
    KEY_DOWN,
    KEY_PAGE_UP,
    KEY_PAGE_DOWN,
};

/* Whether standard output is a terminal that can be steered. */
bool screen_is_available(void);

void screen_enter(void);
void screen_leave(void);

/* How many lines of text fit above the footer. */
int screen_rows(void);

/*
 * Shows plain text from line *first on, which it keeps within the text, and cuts off what is too
 * wide. A line after a blank one is a heading.
 */
void screen_draw(const char *text, int *first, const char *footer);

int screen_await_key(int64_t until_ns);
