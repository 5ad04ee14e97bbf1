/* Reads the CSV formats: rocprof's and Nsight Systems' kernel traces, and lists of arrivals. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/text.h"
#include "base/units.h"
#include "client/lab/import/arrivals.h"
#include "client/lab/import/table.h"
#include "client/lab/import/timeline.h"

#define SIXTEEN_DIGITS INT64_C(1000000000000000) /* a spreadsheet keeps only 15 digits */

enum {
    PREAMBLE_LINES_MAX = 100000, /* the profiled program's output may precede the header */
};

struct csv_file {
    struct conversion *conversion;
    struct input *input;
    bool in_table;
    uint64_t other_lines, rows;

    struct timeline timeline;
    struct sorter arrivals;

    /* These members detect timestamps that a spreadsheet has rounded. */
    struct activity last;
    uint64_t simultaneous, ending_in_zeros;
    bool finer_than_seconds;

    struct csv_table table;
};

/* rocprof's grid counts threads, and Nsight's counts blocks. */
static int read_threads(struct csv_file *file, int64_t *count, struct reason *why)
{
    double threads = !table_is_blank(&file->table, FIELD_GRID_X);
    int r = 0;

    for (enum csv_field field = FIELD_GRID_X; r == 0 && field <= FIELD_BLOCK_Z; field++) {
        int64_t factor = 1;

        r = table_read_optional(&file->table, field, &factor, why);
        threads *= (double)factor;
    }
    *count = (int64_t)CLAMP(threads, 0, 0x1p62);
    return r;
}

/* A row without a start or an end keeps times of 0, which the timeline counts as never timed. */
static int read_times(struct csv_file *file, struct activity *activity, struct reason *why)
{
    struct csv_table *table = &file->table;
    enum csv_field last = table_duration_field(table);
    int64_t end_ns = 0, complete_ns = 0;
    int r;

    if (table_is_blank(table, FIELD_START) || table_is_blank(table, last))
        return 0;
    r = table_read_number(table, FIELD_START, &activity->start_ns, why);
    if (r == 0)
        r = table_read_number(table, last, &end_ns, why);
    if (r == 0)
        r = table_read_optional(table, FIELD_LAUNCH, &activity->launch_ns, why);
    if (r == 0)
        r = table_read_optional(table, FIELD_COMPLETE, &complete_ns, why);
    activity->duration_ns = last == FIELD_END ? end_ns - activity->start_ns : end_ns;
    if (activity->launch_ns == 0)
        activity->launch_ns = NO_TIME;
    if (complete_ns && activity->start_ns)
        timeline_note_completion(&file->timeline, activity, complete_ns);
    return r;
}

/*
 * Reads a copy or a fill, with a name such as "[CUDA memcpy Host-to-Device]" or "[CUDA memset]".
 * Returns 1, or 0 for a copy within the host, which is left out.
 */
static int read_transfer(struct csv_file *file, const char *name, struct activity *activity,
                         struct reason *why)
{
    int r = 0;

    activity->kind = TRACE_FILL;
    activity->size = 0;
    if (!strcasestr(name, "memset") &&
        !timeline_copy_kind(table_cell(&file->table, FIELD_NAME), &activity->kind)) {
        import_omit(file->conversion, 1, "copies within the host");
        return 0;
    }
    if (!table_is_blank(&file->table, FIELD_BYTES)) {
        r = table_read_number(&file->table, FIELD_BYTES, &activity->size, why);
        activity->size = MAX(activity->size, 1); /* Nsight rounds a small size to 0.000 MB */
    }
    return r < 0 ? r : 1;
}

/* Returns the id in a cell such as "NVIDIA H100 (0)". For Nsight, also records the name. */
static int64_t read_device(struct csv_file *file)
{
    int64_t id = number_in_label(table_cell(&file->table, FIELD_DEVICE));
    struct span_text name = span_text(table_cell(&file->table, FIELD_DEVICE));
    char *number = strrchr(name.text, '(');

    if (file->table.header.format == CSV_NSYS && number && number > name.text) {
        number[number[-1] == ' ' ? -1 : 0] = '\0';
        timeline_describe_device(&file->timeline, id, name.text, 0);
    }
    return id;
}

static bool is_transfer(const struct csv_file *file, const char *name)
{
    if (*name == '[' && (strcasestr(name, "memcpy") || strcasestr(name, "memset")))
        return true;
    return file->table.header.columns[FIELD_GRID_X].present &&
           table_is_blank(&file->table, FIELD_GRID_X) && !table_is_blank(&file->table, FIELD_BYTES);
}

static int add_activity(struct csv_file *file, struct reason *why)
{
    struct activity activity = { TRACE_KERNEL, .launch_ns = NO_TIME };
    struct stream_key key = { .device = read_device(file) };
    char name[KERNEL_NAME_MAX + 2];
    int r = read_times(file, &activity, why);

    if (r == 0)
        r = read_threads(file, &activity.size, why);
    if (r == 0)
        r = table_read_optional(&file->table, FIELD_PROCESS, &key.process, why);
    if (r == 0)
        r = table_read_optional(&file->table, FIELD_STREAM, &key.stream, why);
    if (r < 0)
        return r;
    csv_decode(table_cell(&file->table, FIELD_NAME), name, sizeof(name));
    if (is_transfer(file, name)) {
        r = read_transfer(file, name, &activity, why);
        if (r <= 0)
            return r;
    }
    r = timeline_label(&file->timeline, &activity, key, name, why);
    if (r <= 0)
        return r;
    if (activity.stream == file->last.stream && activity.start_ns == file->last.start_ns) {
        if (table_cell(&file->table, FIELD_COUNTER).length && activity.name == file->last.name) {
            import_omit(file->conversion, 1, "rows for further counters of a kernel");
            return 0;
        }
        file->simultaneous++;
    }
    file->ending_in_zeros += activity.start_ns >= SIXTEEN_DIGITS && activity.start_ns % 10 == 0 &&
                             activity.duration_ns % 10 == 0;
    file->last = activity;
    file->table.work_ns += (double)activity.duration_ns;
    file->table.work_count++;
    return timeline_add(&file->timeline, &activity, why);
}

static int add_arrival(struct csv_file *file, struct reason *why)
{
    struct text_span text = table_cell(&file->table, FIELD_ARRIVAL);
    int64_t ns;

    if (file->table.header.format == CSV_BURSTGPT) {
        int r = table_read_number(&file->table, FIELD_ARRIVAL, &ns, why);

        return r < 0 ? r : sorter_add(&file->arrivals, &ns, why);
    }
    if (number_read_date(text, &ns) < 0)
        return fail(why, -EINVAL,
                    "%s is %s, not a time like 2023-11-16 18:17:03.98: a spreadsheet may have "
                    "rewritten or rounded it",
                    file->table.header.columns[FIELD_ARRIVAL].title.text,
                    text_quote(span_text(text).text).text);
    file->simultaneous += ns == file->last.start_ns;
    file->finer_than_seconds |= ns % SEC != 0;
    file->last.start_ns = ns;
    return sorter_add(&file->arrivals, &ns, why);
}

static int add_row(struct csv_file *file, struct reason *why)
{
    const struct csv_row *row = &file->table.row;

    if (row->unclosed)
        return fail(why, -EINVAL, "a quote is never closed");
    if (row->count < file->table.header.count || row->filled > file->table.header.count)
        return fail(why, -EINVAL, "the row has %zu cells and the header %zu%s",
                    MAX(row->filled, MIN(row->count, file->table.header.count)),
                    file->table.header.count,
                    row->next == file->input->end ? ": the file may be cut short" : "");
    return file->table.header.format >= CSV_AZURE ? add_arrival(file, why)
                                                  : add_activity(file, why);
}

/* Returns 1 if the line at input->at is a header, and leaves that line in file->table.row. */
static int try_header(struct csv_file *file, struct reason *why)
{
    enum csv_format before = file->table.header.format;

    for (const char *delimiter = ",;\t| "; *delimiter; delimiter++) {
        int r = csv_split(file->input, *delimiter, true, &file->table.row, why);

        if (r <= 0)
            return r;
        r = table_begin(&file->table, *delimiter, why);
        if (r > 0 && before != CSV_UNKNOWN && before != file->table.header.format)
            r = fail(why, -EINVAL, "another format starts here: import one file at a time");
        if (r < 0)
            input_locate(file->input, file->table.row.start, why);
        if (r != 0)
            return r;
    }
    return 0;
}

/*
 * Recognises a line that is not data: a comment, a spreadsheet's totals, or a single cell of text.
 * A single number is more likely a truncated row, and must be refused.
 */
static bool is_other_text(const struct csv_file *file)
{
    struct span_text first = span_text(file->table.row.cells[0]);
    const struct csv_column *name = &file->table.header.columns[FIELD_NAME];

    if (*first.text == '#' ||
        (strcasecmp(first.text, "Total") == 0 && !(name->present && name->index == 0)))
        return true;
    return file->table.row.filled == 1 && !char_is_digit(*first.text) &&
           strncasecmp(first.text, "KERNEL_D", 8) != 0;
}

/* Whether a line that is not a row of the table starts another of Nsight's reports. */
static bool starts_report(const struct csv_table *table)
{
    const struct csv_row *row = &table->row;
    bool has_unit = false;

    if (table->header.delimiter == ' ')
        return !char_is_digit(row->start[strspn(row->start, " ")]);
    for (size_t i = 0; i < MIN(row->filled, CSV_CELLS_MAX); i++) {
        if (char_is_digit(*row->cells[i].text))
            return false;
        has_unit |= memmem(row->cells[i].text, row->cells[i].length, " (", 2) != NULL;
    }
    return has_unit;
}

static int read_table_line(struct csv_file *file, struct reason *why)
{
    const struct csv_row *row = &file->table.row;
    struct reason refusal;
    bool ends_table;
    int r = csv_split(file->input, file->table.header.delimiter, false, &file->table.row, why),
        header;

    if (r <= 0 || row->filled == 0)
        return r;
    if (is_other_text(file) && !row->unclosed) {
        /* Nsight prints this before each report, and the next report may have other columns. */
        file->in_table = strncmp(row->cells[0].text, "Processing [", 12) != 0;
        file->other_lines++;
        return 1;
    }
    r = add_row(file, &refusal);
    if (r == 0) {
        file->rows++;
        return 1;
    }
    input_locate(file->input, row->start, &refusal);
    ends_table = file->table.header.format == CSV_NSYS && starts_report(&file->table);
    header = try_header(file, why); /* several files may have been concatenated */
    if (header != 0)
        return header;
    *why = refusal;
    file->in_table = !ends_table;
    file->other_lines += ends_table;
    return ends_table ? 1 : r;
}

static int read_line_above_table(struct csv_file *file, struct reason *why)
{
    int r = try_header(file, why);

    file->in_table = r > 0;
    if (r != 0)
        return r;
    file->other_lines +=
        file->table.row.start + strspn(file->table.row.start, " \t,;") < file->table.row.next;
    return file->table.row.start < file->input->end &&
           (file->table.header.format != CSV_UNKNOWN || file->other_lines < PREAMBLE_LINES_MAX);
}

static int write_trace(struct csv_file *file, struct reason *why)
{
    static const struct {
        const char *name, *title;
    } formats[] = {
        [CSV_ROCPROF] = { "rocprof", "a rocprof kernel trace" },
        [CSV_NSYS] = { "nsys", "an Nsight Systems GPU trace" },
        [CSV_AZURE] = { "azure", "an Azure arrival trace" },
        [CSV_BURSTGPT] = { "burstgpt", "a BurstGPT arrival trace" },
    };
    struct conversion *conversion = file->conversion;
    enum csv_format format = file->table.header.format;

    if (format == CSV_UNKNOWN)
        return fail(why, -ENOTSUP,
                    "%s is in no known format: it is not JSON, and no line is the CSV header of "
                    "rocprof's kernel trace, Azure's or BurstGPT's arrivals, or " NSYS_ADVICE,
                    file->input->name);
    if (table_end(&file->table, why) < 0)
        return fail_in(why, -EINVAL, "%s", file->input->name);
    if (file->table.resolution_ns > USEC)
        import_add_note(conversion, "Its times are rounded to %s.",
                        format_duration(file->table.resolution_ns).text);
    file->timeline.resolution_ns = file->table.resolution_ns;
    if (file->simultaneous > file->rows / 2 && !file->finer_than_seconds)
        return fail(why, -EINVAL,
                    "%s: " ROUNDED ": %" PRIu64 " of %" PRIu64
                    " rows have the time of the row above",
                    file->input->name, file->simultaneous, file->rows);
    if (file->rows > 2 && file->ending_in_zeros == file->rows)
        import_add_note(conversion,
                        "Every timestamp ends in 0, as when a spreadsheet has kept only 15 "
                        "digits: the profiler's own file may have more exact times.");
    conversion->format = formats[format].name;
    conversion->format_title = formats[format].title;
    import_omit(conversion, file->other_lines, "lines outside the table");
    if (format >= CSV_AZURE)
        return arrivals_write(conversion, &file->arrivals, why);
    if (format == CSV_ROCPROF)
        file->timeline.stream_noun = "queue";
    return timeline_write(&file->timeline, "its table has no kernel, copy or fill", why);
}

int import_read_csv(struct conversion *conversion, struct reason *why)
{
    struct csv_file *file = calloc(1, sizeof(*file));
    int r;

    if (!file)
        return fail_no_memory(why);
    file->conversion = conversion;
    file->input = &conversion->input;
    file->arrivals = (struct sorter)SORTER_OF(int64_t, compare_times);
    timeline_init(&file->timeline, conversion);
    while ((r = file->in_table ? read_table_line(file, why) : read_line_above_table(file, why)) > 0)
        file->input->at = file->table.row.next;
    if (r == 0)
        r = write_trace(file, why);
    sorter_free(&file->arrivals);
    timeline_free(&file->timeline);
    free(file);
    return r;
}
