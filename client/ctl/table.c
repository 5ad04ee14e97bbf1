#include "client/ctl/table.h"

#include <assert.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

#include "base/text.h"

enum {
    COLUMNS_MAX = 32,
    GAP = 2,
};

static bool make_room(struct table *table)
{
    size_t capacity = 2 * table->capacity + 64;
    char **cells;

    if (table->cell_count < table->capacity)
        return true;
    cells = reallocarray(table->cells, capacity, sizeof(*cells));
    if (cells) {
        table->cells = cells;
        table->capacity = capacity;
    }
    return cells;
}

/*
 * Advances *text past one character, and returns the character's width in terminal cells. The text
 * has been through text_make_plain(), so it is valid UTF-8.
 */
static int take_character(const char **text)
{
    uint32_t code;

    *text += utf8_decode(*text, strnlen(*text, sizeof(code)), &code);
    return abs(wcwidth((wchar_t)code)); /* a character unknown to the locale (-1) counts as 1 */
}

static int text_width(const char *text)
{
    int width = 0;

    while (*text)
        width += take_character(&text);
    return width;
}

/*
 * Replaces the middle of text that is too wide with '~'. Both ends are kept, because similar names
 * often differ only at the end.
 */
static char *shorten(char *text, int max_width)
{
    int end_width = (max_width - 1) / 2, width = max_width ? text_width(text) : 0, taken = 0;
    const char *at = text;
    size_t head = 0;

    if (width <= max_width)
        return text;
    while (width - taken > end_width) {
        taken += take_character(&at);
        if (taken <= end_width)
            head = (size_t)(at - text);
    }
    text[head] = '~';
    memmove(text + head + 1, at, strlen(at) + 1);
    return text;
}

void table_add(struct table *table, const char *format, ...)
{
    int max_width = table->columns[table->cell_count % table->column_count].max_width;
    va_list args;
    char *cell;

    va_start(args, format);
    if (make_room(table) && vasprintf(&cell, format, args) >= 0)
        table->cells[table->cell_count++] = shorten(text_make_plain(cell), max_width);
    else
        table->out_of_memory = true;
    va_end(args);
}

/* Returns 0 for an optional column that is left out. */
static int column_width(const struct table *table, size_t column)
{
    int widest = 0;

    for (size_t i = column; i < table->cell_count; i += table->column_count)
        widest = MAX(widest, text_width(table->cells[i]));
    if (widest == 0 && table->columns[column].optional)
        return 0;
    return MAX(MAX(widest, 1), text_width(table->columns[column].heading));
}

/* *spaces counts the spaces to print before the next text, so no line has trailing spaces. */
static void print_cell(FILE *out, int *spaces, const char *text, int width, bool right)
{
    int padding = width - text_width(text);

    if (right)
        *spaces += padding;
    if (*text) {
        fprintf(out, "%*s%s", MAX(*spaces, 0), "", text);
        *spaces = 0;
    }
    *spaces += GAP + (right ? 0 : padding);
}

static bool same_group(const struct column *a, const struct column *b)
{
    return a->group && b->group && strcmp(a->group, b->group) == 0;
}

/* Prints the line above the headings, with "--- GROUP ---" across each group's columns. */
static void print_groups(const struct table *table, const int *widths, FILE *out)
{
    static const char rule[] = "------------------------------------------------";
    const struct column *columns = table->columns;
    bool any = false;
    int spaces = 0;

    for (size_t first = 0, end; first < table->column_count; first = end) {
        char text[160] = "";
        int width = -GAP, dashes;

        end = first;
        do
            width += widths[end] ? widths[end] + GAP : 0;
        while (++end < table->column_count && same_group(&columns[first], &columns[end]));
        if (width < 0)
            continue;
        if (columns[first].group) {
            dashes = MAX(width - text_width(columns[first].group) - 2, 0);
            snprintf(text, sizeof(text), "%.*s %s %.*s", dashes / 2, rule, columns[first].group,
                     dashes - dashes / 2, rule);
            any = true;
        }
        print_cell(out, &spaces, text, width, false);
    }
    if (any)
        fputc('\n', out);
}

/* Prints one row, or the headings if cells is NULL. */
static void print_row(const struct table *table, const int *widths, char *const *cells, FILE *out)
{
    int spaces = 0;

    for (size_t i = 0; i < table->column_count; i++) {
        const char *text = table->columns[i].heading;

        if (cells)
            text = *cells[i] ? cells[i] : "-";
        if (widths[i])
            print_cell(out, &spaces, text, widths[i], table->columns[i].right);
    }
    fputc('\n', out);
}

static void print_rows(const struct table *table, FILE *out)
{
    int widths[COLUMNS_MAX];

    assert(table->column_count > 0 && table->column_count <= COLUMNS_MAX);
    assert(table->cell_count % table->column_count == 0);
    for (size_t i = 0; i < table->column_count; i++)
        widths[i] = column_width(table, i);
    print_groups(table, widths, out);
    print_row(table, widths, NULL, out);
    for (size_t i = 0; i < table->cell_count; i += table->column_count)
        print_row(table, widths, table->cells + i, out);
}

int table_print(struct table *table, FILE *out, struct reason *why)
{
    if (!table->out_of_memory)
        print_rows(table, out);
    while (table->cell_count > 0)
        free(table->cells[--table->cell_count]);
    free(table->cells);
    table->cells = NULL;
    table->capacity = 0;
    return table->out_of_memory ? fail_no_memory(why) : 0;
}

int table_print_section(struct table *table, FILE *out, struct reason *why)
{
    if (table->cell_count == 0 && !table->out_of_memory)
        return 0;
    fputc('\n', out);
    return table_print(table, out, why);
}
