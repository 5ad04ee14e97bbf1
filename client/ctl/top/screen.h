/* The full-screen display, on ncurses. The terminal is restored even after a signal or Ctrl-Z. */
#pragma once

#include <curses.h>
#include <stdbool.h>
#include <stdint.h>

/*
 * Returns false, and leaves the terminal alone, unless standard output is a terminal that ncurses
 * knows.
 */
bool screen_enter(void);
void screen_leave(void);

/* How many lines of text fit above the footer. */
int screen_rows(void);

/*
 * Shows plain text from line *first on, after clamping *first to the text. Lines that are too wide
 * are cut off. A line that follows a blank line is a heading, and is shown in bold.
 */
void screen_draw(const char *text, int *first, const char *footer);

/* Returns a character or a KEY_ code of ncurses, or ERR if no key came by until_ns. */
int screen_await_key(int64_t until_ns);
