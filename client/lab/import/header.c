#include "client/lab/import/header.h"

#include <ctype.h>

#include "base/clock.h"
#include "base/text.h"

/*
 * The names of each format's columns, as simplify() gives them: in lower case, with only letters
 * and digits, and without a unit.
 */
static const struct column_alias {
    enum csv_format format;
    enum csv_field field;
    const char *names[3];
} aliases[] = {
    { CSV_ROCPROF, FIELD_NAME, { "kernelname" } },
    { CSV_ROCPROF, FIELD_START, { "beginns", "starttimestamp" } },
    { CSV_ROCPROF, FIELD_END, { "endns", "endtimestamp" } },
    { CSV_ROCPROF, FIELD_DURATION, { "durationns", "duration" } },
    { CSV_ROCPROF, FIELD_LAUNCH, { "dispatchns" } },
    { CSV_ROCPROF, FIELD_COMPLETE, { "completens" } },
    { CSV_ROCPROF, FIELD_DEVICE, { "gpuid", "agentid" } },
    { CSV_ROCPROF, FIELD_PROCESS, { "pid", "processid" } },
    { CSV_ROCPROF, FIELD_STREAM, { "queueid" } },
    { CSV_ROCPROF, FIELD_GRID_X, { "grd", "gridsize", "gridsizex" } },
    { CSV_ROCPROF, FIELD_GRID_Y, { "gridsizey" } },
    { CSV_ROCPROF, FIELD_GRID_Z, { "gridsizez" } },
    { CSV_ROCPROF, FIELD_COUNTER, { "countername" } },

    { CSV_NSYS, FIELD_NAME, { "name" } },
    { CSV_NSYS, FIELD_START, { "start", "startns" } },
    { CSV_NSYS, FIELD_DURATION, { "duration", "durationns" } },
    { CSV_NSYS, FIELD_BYTES, { "bytes", "bytesmb" } },
    { CSV_NSYS, FIELD_DEVICE, { "device" } },
    { CSV_NSYS, FIELD_STREAM, { "strm" } },
    { CSV_NSYS, FIELD_GRID_X, { "grdx" } },
    { CSV_NSYS, FIELD_GRID_Y, { "grdy" } },
    { CSV_NSYS, FIELD_GRID_Z, { "grdz" } },
    { CSV_NSYS, FIELD_BLOCK_X, { "blkx" } },
    { CSV_NSYS, FIELD_BLOCK_Y, { "blky" } },
    { CSV_NSYS, FIELD_BLOCK_Z, { "blkz" } },

    { CSV_AZURE, FIELD_ARRIVAL, { "timestamp" } },
    { CSV_AZURE, FIELD_TOKENS, { "contexttokens", "generatedtokens" } },

    { CSV_BURSTGPT, FIELD_ARRIVAL, { "timestamp" } },
    { CSV_BURSTGPT, FIELD_TOKENS, { "requesttokens", "responsetokens" } },
};

static struct span_text simplify(struct text_span title)
{
    struct span_text name = span_text(title);
    char *to = name.text;

    for (const char *from = name.text; *from && *from != '('; from++)
        if (isascii(*from) && isalnum(*from))
            *to++ = (char)tolower(*from);
    *to = '\0';
    return name;
}

static const struct column_alias *find_alias(enum csv_format format, const char *name)
{
    for (const struct column_alias *s = aliases; s < aliases + ARRAY_SIZE(aliases); s++)
        for (size_t i = 0; s->format == format && i < ARRAY_SIZE(s->names) && s->names[i]; i++)
            if (strcmp(s->names[i], name) == 0)
                return s;
    return NULL;
}

/* Reads the unit from a title such as "Start (ns)", "Duration(usec)" or "Bytes (MiB)". */
static int read_unit(struct csv_column *column, enum csv_field field, struct reason *why)
{
    static const struct {
        const char *name;
        int64_t size;
    } units[] = {
        { "ns", 1 },         { "nsec", 1 },       { "us", 1000 },        { "usec", 1000 },
        { "\u00b5s", 1000 }, { "\u03bcs", 1000 }, { "\xb5s", 1000 },     { "ms", 1000000 },
        { "msec", 1000000 }, { "s", 1000000000 }, { "sec", 1000000000 }, { "B", 1 },
        { "KB", 1000 },      { "MB", 1000000 },   { "GB", 1000000000 },  { "KiB", 1 << 10 },
        { "MiB", 1 << 20 },  { "GiB", 1 << 30 },
    };
    const char *title = column->title.text, *unit = strchr(title, '(');

    column->unit = field == FIELD_BYTES && strcasestr(title, "mb") ? 1000000 : 1;
    if (field == FIELD_ARRIVAL)
        column->unit = SEC;
    if (!unit || field > FIELD_BYTES)
        return 0;
    for (size_t i = 0; i < ARRAY_SIZE(units); i++) {
        size_t length = strlen(units[i].name);

        if (strncasecmp(unit + 1, units[i].name, length) == 0 && unit[1 + length] == ')' &&
            (field == FIELD_BYTES) == (units[i].name[length - 1] == 'B')) {
            column->unit = units[i].size;
            return 0;
        }
    }
    return fail(why, -EINVAL, "the unit of column %s is not known", text_quote(title).text);
}

/*
 * Returns the number of recognised columns. If a time or size column appears twice, sets *twice to
 * that field, and otherwise to FIELDS.
 */
static size_t match_columns(struct csv_header *header, const struct csv_row *row,
                            enum csv_field *twice)
{
    size_t known = 0;

    *twice = FIELDS;
    for (size_t i = 0; i < MIN(row->filled, CSV_CELLS_MAX); i++) {
        const struct column_alias *found = find_alias(header->format, simplify(row->cells[i]).text);

        if (found && !header->columns[found->field].present) {
            header->columns[found->field] =
                (struct csv_column){ true, i, .title = span_text(row->cells[i]) };
            known++;
        } else if (found && found->field <= FIELD_BYTES) {
            *twice = found->field;
        }
    }
    return known;
}

/* Nsight's other reports also have a start, a duration and a name, but no stream or grid. */
static bool is_recognised(const struct csv_header *header, size_t known)
{
    const struct csv_column *columns = header->columns;

    if (header->format == CSV_ROCPROF)
        return columns[FIELD_NAME].present && known >= 3;
    if (header->format == CSV_NSYS)
        return (columns[FIELD_STREAM].present || columns[FIELD_GRID_X].present) && known >= 4;
    return known == 2;
}

static int check_columns(struct csv_header *header, enum csv_field twice, struct reason *why)
{
    struct csv_column *columns = header->columns;
    int r = 0;

    if (twice != FIELDS)
        return fail(why, -EINVAL, "there are two columns like %s: remove one",
                    text_quote(columns[twice].title.text).text);
    if (header->format == CSV_ROCPROF &&
        !(columns[FIELD_START].present &&
          (columns[FIELD_END].present || columns[FIELD_DURATION].present)))
        return fail(why, -EINVAL,
                    "rocprof's start or end timestamps are missing: profile with `rocprof "
                    "--timestamp on` or `rocprofv3 --kernel-trace`");
    if (header->format == CSV_NSYS &&
        !(columns[FIELD_START].present && columns[FIELD_DURATION].present &&
          columns[FIELD_NAME].present))
        return fail(why, -EINVAL, "Nsight's Start, Duration or Name column is missing");
    for (enum csv_field field = 0; r == 0 && field < FIELDS; field++)
        if (header->format != CSV_AZURE) /* its times are dates */
            r = read_unit(&columns[field], field, why);
    return r < 0 ? r : 1;
}

int csv_header_read(struct csv_header *header, const struct csv_row *row, char delimiter,
                    struct reason *why)
{
    for (enum csv_format format = CSV_ROCPROF; row->filled > 1 && format <= CSV_BURSTGPT;
         format++) {
        struct csv_header found = { format, delimiter, .count = row->filled };
        enum csv_field twice;

        if (is_recognised(&found, match_columns(&found, row, &twice))) {
            *header = found;
            return check_columns(header, twice, why);
        }
    }
    return 0;
}
