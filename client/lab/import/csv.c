#include "client/lab/import/csv.h"

static bool ends_line(char c)
{
    return c == '\n' || c == '\r';
}

static bool is_padding(char c, char delimiter)
{
    return c == ' ' || (c == '\t' && delimiter != '\t');
}

/*
 * Starts just after an opening quote. Returns the position of the closing quote, or else that of
 * the end of the line or the input.
 */
static const char *skip_quoted(const char *at, const char *end, bool one_line)
{
    for (; at < end && !(one_line && ends_line(*at)); at++)
        if (*at == '"' && *++at != '"')
            return at - 1;
    return at;
}

static void add_cell(struct csv_row *row, const char *start, const char *stop, char delimiter)
{
    while (start < stop && is_padding(*start, delimiter))
        start++;
    while (stop > start && is_padding(stop[-1], delimiter))
        stop--;
    if (row->count < CSV_CELLS_MAX)
        row->cells[row->count] = (struct text_span){ start, (size_t)(stop - start) };
    row->count++;
    if (stop > start)
        row->filled = row->count;
}

/* Adds one cell to the row. Returns the position of the delimiter or line end that follows it. */
static const char *split_cell(const char *at, const char *end, char delimiter, bool one_line,
                              struct csv_row *row)
{
    const char *start, *stop = NULL;

    while (is_padding(*at, delimiter))
        at++;
    start = at;
    if (*at == '"') {
        at = stop = skip_quoted(++start, end, one_line);
        row->unclosed |= *stop != '"';
    }
    while (at < end && *at != delimiter && !ends_line(*at))
        at++;
    /* Text after the closing quote belongs to the cell. */
    if (!stop || (at > stop && stop + 1 + strspn(stop + 1, " \t") < at))
        stop = at;
    add_cell(row, start, stop, delimiter);
    return at;
}

/*
 * Splits a line of an aligned table, and returns its end. Two blanks separate the titles of a
 * header. A row can have empty cells, so it is cut where the dashes below the header start.
 */
static const char *split_aligned(const char *line, const char *end, bool is_header,
                                 struct csv_row *row)
{
    const char *at = line + strspn(line, " "), *stop = at;

    while (stop < end && !ends_line(*stop))
        stop++;
    if (!is_header && *at == '-' && at + strspn(at, "- ") == stop) {
        row->ruled = 0;
        for (; at < stop && row->ruled < CSV_RULED_MAX; at++)
            if (*at == '-' && (at == line || at[-1] == ' '))
                row->offsets[row->ruled++] = (size_t)(at - line);
        return stop;
    }
    for (const char *next; at < stop; at = next) {
        if (is_header || !row->ruled) {
            at += strspn(at, " ");
            next = memmem(at, (size_t)(stop - at), "  ", 2);
        } else {
            size_t offset = row->count + 1 < row->ruled ? row->offsets[row->count + 1] : SIZE_MAX;

            next = offset < (size_t)(stop - line) ? MAX(line + offset, at) : NULL;
        }
        next = next ? next : stop;
        add_cell(row, at, next, ' ');
    }
    return stop;
}

int csv_split(struct input *input, char delimiter, bool one_line, struct csv_row *row,
              struct reason *why)
{
    for (;;) {
        const char *at = input->at + strspn(input->at, "\r\n");
        int r;

        input->at = row->start = at;
        row->count = row->filled = 0;
        row->unclosed = false;
        if (delimiter == ' ')
            at = split_aligned(at, input->end, one_line, row);
        else
            while (*(at = split_cell(at, input->end, delimiter, one_line, row)) == delimiter)
                at++;
        row->next = at;
        if (at < input->end || input->ended)
            return row->start < input->end;
        r = input_more(input, why);
        if (r < 0)
            return r;
    }
}

void csv_decode(struct text_span cell, char *to, size_t size)
{
    const char *last = to + size - 1;

    for (size_t i = 0; i < cell.length && to < last; i++) {
        *to++ = cell.text[i];
        i += cell.text[i] == '"' && i + 1 < cell.length && cell.text[i + 1] == '"';
    }
    *to = '\0';
}
