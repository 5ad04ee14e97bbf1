/* Splits the input into rows and cells, in place. Lines may end in LF, CRLF or CR. */
#pragma once

#include "client/lab/import/input.h"

enum {
    CSV_CELLS_MAX = 8192, /* rocprof adds a column for each counter */
    CSV_RULED_MAX = 64,
};

struct csv_row {
    const char *start, *next;
    bool unclosed; /* the row ended inside quotes */
    size_t count;  /* the number of cells, which may exceed CSV_CELLS_MAX */
    size_t filled; /* the number of cells up to the last that is not empty */

    /* Where each column of an aligned table starts, by the dashes below its header. */
    size_t ruled, offsets[CSV_RULED_MAX];

    /* The cells lack their outer blanks and quotes. An inner quote is still doubled. */
    struct text_span cells[CSV_CELLS_MAX];
};

/*
 * Splits the row at input->at, and does not advance past it. Returns 1, or 0 at the end of the
 * file. With one_line, a line break ends the row even inside quotes, which is needed for text that
 * may not be CSV. The delimiter ' ' stands for the aligned columns that `nsys stats` prints.
 */
int csv_split(struct input *input, char delimiter, bool one_line, struct csv_row *row,
              struct reason *why);

/* Copies as much of a cell as fits, and turns each doubled quote into a single one. */
void csv_decode(struct text_span cell, char *to, size_t size);
