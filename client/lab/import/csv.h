/* Splits the input into rows and cells, in place. Lines may end in LF, CRLF or CR. */
#pragma once

#include "client/lab/import/input.h"

enum {
    CSV_CELLS_MAX = 8192, /* rocprof adds a column for each counter */
};

struct csv_row {
    const char *start, *next;
    bool unclosed; /* it ended inside quotes */
    size_t count;  /* may be more than were kept */
    size_t filled; /* up to the last that is not empty */

    /* Without their outer blanks and quotes. An inner quote is still doubled. */
    struct text_span cells[CSV_CELLS_MAX];
};

/*
 * Splits the row at the input's place, which stays there. Returns 1, or 0 at the end. With
 * one_line, a line's end is the row's even inside quotes, as it must be for text that may not be
 * CSV.
 */
int csv_split(struct input *input, char delimiter, bool one_line, struct csv_row *row,
              struct reason *why);

/* Writes as much of a cell as fits, with its quotes single. */
void csv_decode(struct text_span cell, char *to, size_t size);
