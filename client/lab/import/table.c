#include "client/lab/import/table.h"

#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"

#define NO_SEPARATORS "save it without thousands separators"

int table_begin(struct csv_table *table, char delimiter, struct reason *why)
{
    struct csv_header header;
    int r = csv_header_read(&header, &table->row, delimiter, why);

    if (r <= 0)
        return r;
    if (header.count > CSV_CELLS_MAX)
        return fail(why, -E2BIG, "there are more than %d columns", CSV_CELLS_MAX);
    r = table_end(table, why);
    table->header = header;
    table->work_ns = 0;
    table->work_count = table->row.ruled = 0;
    for (enum csv_field field = 0; field < FIELDS; field++)
        table->formats[field] =
            (struct number_format){ header.columns[field].unit, .delimiter = delimiter };
    return r < 0 ? r : 1;
}

int table_end(struct csv_table *table, struct reason *why)
{
    const struct csv_column *columns = table->header.columns;
    enum csv_field last = table_duration_field(table);
    const struct number_format *duration = &table->formats[last];

    for (enum csv_field field = 0; field < FIELDS; field++) {
        const struct number_format *format = &table->formats[field];

        if (format->in_doubt)
            return fail(why, -EDOM,
                        "%s is %s, which could have decimals or thousands: " NO_SEPARATORS,
                        columns[field].title.text, text_quote(format->example.text).text);
        if (field <= FIELD_DURATION)
            table->resolution_ns = MAX(table->resolution_ns, format->resolution);
    }
    /* Whole numbers may be exact, but a fixed count of decimals shows that times were rounded. */
    if (duration->resolution > USEC && duration->resolution < duration->unit &&
        20 * (double)duration->resolution * (double)table->work_count > table->work_ns)
        return fail(why, -EINVAL,
                    "%s is rounded to %s, too coarse for work that takes %s on average: export it "
                    "in nanoseconds, as with `nsys stats --timeunit nsec`",
                    columns[last].title.text, format_duration(duration->resolution).text,
                    format_duration((int64_t)(table->work_ns / (double)table->work_count)).text);
    return 0;
}

struct text_span table_cell(const struct csv_table *table, enum csv_field field)
{
    const struct csv_column *column = &table->header.columns[field];

    return column->present ? table->row.cells[column->index] : (struct text_span){ "", 0 };
}

/* Python, R and pandas write a missing value as None, NA and NaN. */
bool table_is_blank(const struct csv_table *table, enum csv_field field)
{
    struct text_span text = table_cell(table, field);

    return !text.length || span_is(text, "None") || span_is(text, "NA") || span_is(text, "NaN");
}

int table_read_number(struct csv_table *table, enum csv_field field, int64_t *value,
                      struct reason *why)
{
    const char *title = table->header.columns[field].title.text;
    struct text_span text = table_cell(table, field);
    struct number number = { 0 };
    int r = number_read_cell(text, &table->formats[field], &number);

    *value = number.value;
    if (r == 0 && !(number.rounded && field <= FIELD_LAUNCH))
        return 0;
    if (r == 0)
        return fail(why, -EINVAL, ROUNDED " (%s is %s): import the profiler's own file", title,
                    span_text(text).text);
    if (r == -EDOM)
        return fail(why, r, "%s is %s, in another number format than %s above: " NO_SEPARATORS,
                    title, text_quote(span_text(text).text).text,
                    text_quote(table->formats[field].example.text).text);
    return fail(why, r, "%s is %s, which %s", title, text_quote(span_text(text).text).text,
                r == -ERANGE ? "is too large" : "is not a number");
}

int table_read_optional(struct csv_table *table, enum csv_field field, int64_t *value,
                        struct reason *why)
{
    return table_is_blank(table, field) ? 0 : table_read_number(table, field, value, why);
}
