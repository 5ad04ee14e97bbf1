/* Reads the CSV formats: rocprof's and Nsight Systems' kernel traces, and Azure's arrivals. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/text.h"
#include "client/lab/import/header.h"
#include "client/lab/import/number.h"
#include "client/lab/import/timeline.h"

#define SIXTEEN_DIGITS INT64_C(1000000000000000) /* a spreadsheet keeps only 15 digits */
#define ROUNDED "its timestamps were rounded away, as spreadsheets do"

enum {
    PREAMBLE_LINES_MAX = 100000, /* the profiled program's output may precede the header */
};

struct csv_file {
    struct conversion *conversion;
    struct input *input;
    struct csv_header header;
    bool in_table;
    bool report_skipped; /* Nsight printed "SKIPPED", as it does for an empty report */
    uint64_t other_lines, rows;

    struct timeline timeline;
    struct sorter arrivals;

    /* These members detect timestamps that a spreadsheet has rounded. */
    struct activity last;
    uint64_t simultaneous, ending_in_zeros;
    bool finer_than_seconds;

    struct csv_row row;
};

/* Returns an empty span if the file has no such column. */
static struct text_span cell(const struct csv_file *file, enum csv_field field)
{
    const struct csv_column *column = &file->header.columns[field];

    return column->present ? file->row.cells[column->index] : (struct text_span){ "", 0 };
}

static int read_number(const struct csv_file *file, enum csv_field field, int64_t *value,
                       struct reason *why)
{
    const struct csv_column *column = &file->header.columns[field];
    struct text_span text = cell(file, field);
    struct number number = { 0 };
    int r = number_read_cell(text, column->unit, file->header.delimiter, &number);

    *value = number.value;
    if (r == 0 && !(number.rounded && field <= FIELD_LAUNCH))
        return 0;
    if (r == 0)
        return fail(why, -EINVAL, ROUNDED " (%s is %s): import the profiler's own file",
                    column->title.text, span_text(text).text);
    return fail(why, r, "%s is %s, which %s", column->title.text,
                text_quote(span_text(text).text).text,
                r == -EDOM     ? "could have decimals or thousands: save it without separators"
                : r == -ERANGE ? "is too large"
                               : "is not a number");
}

/* Python, R and pandas write a missing value as None, NA and NaN. */
static bool is_blank(const struct csv_file *file, enum csv_field field)
{
    struct text_span text = cell(file, field);

    return !text.length || span_is(text, "None") || span_is(text, "NA") || span_is(text, "NaN");
}

/* Leaves *value unchanged if the cell is blank. */
static int read_optional(const struct csv_file *file, enum csv_field field, int64_t *value,
                         struct reason *why)
{
    return is_blank(file, field) ? 0 : read_number(file, field, value, why);
}

/* rocprof's grid counts threads, and Nsight's counts blocks. */
static int read_threads(const struct csv_file *file, int64_t *count, struct reason *why)
{
    double threads = !is_blank(file, FIELD_GRID_X);
    int r = 0;

    for (enum csv_field field = FIELD_GRID_X; r == 0 && field <= FIELD_BLOCK_Z; field++) {
        int64_t factor = 1;

        r = read_optional(file, field, &factor, why);
        threads *= (double)factor;
    }
    *count = (int64_t)CLAMP(threads, 0, 0x1p62);
    return r;
}

static int read_times(const struct csv_file *file, struct activity *activity, struct reason *why)
{
    const struct csv_column *columns = file->header.columns;
    bool has_end = columns[FIELD_END].present;
    int r = read_number(file, FIELD_START, &activity->start_ns, why);

    if (r == 0)
        r = read_number(file, has_end ? FIELD_END : FIELD_DURATION, &activity->duration_ns, why);
    if (r == 0 && has_end)
        activity->duration_ns -= activity->start_ns;
    if (r == 0)
        r = read_optional(file, FIELD_LAUNCH, &activity->launch_ns, why);
    if (activity->launch_ns == 0)
        activity->launch_ns = NO_TIME;
    return r;
}

/*
 * Reads a copy or a fill, with a name such as "[CUDA memcpy Host-to-Device]" or "[CUDA memset]".
 * Returns 1, or 0 for a copy within the host, which is left out.
 */
static int read_transfer(const struct csv_file *file, const char *name, struct activity *activity,
                         struct reason *why)
{
    int r = 0;

    activity->kind = TRACE_FILL;
    activity->size = 0;
    if (!strcasestr(name, "memset") &&
        !timeline_copy_kind(cell(file, FIELD_NAME), &activity->kind)) {
        import_omit(file->conversion, 1, "copies within the host");
        return 0;
    }
    if (!is_blank(file, FIELD_BYTES)) {
        r = read_number(file, FIELD_BYTES, &activity->size, why);
        activity->size = MAX(activity->size, 1); /* Nsight rounds a small size to 0.000 MB */
    }
    return r < 0 ? r : 1;
}

/* Returns the id in a cell such as "NVIDIA H100 (0)". For Nsight, also records the name. */
static int64_t read_device(struct csv_file *file)
{
    int64_t id = number_in_label(cell(file, FIELD_DEVICE));
    struct span_text name = span_text(cell(file, FIELD_DEVICE));
    char *number = strrchr(name.text, '(');

    if (file->header.format == CSV_NSYS && number && number > name.text) {
        number[number[-1] == ' ' ? -1 : 0] = '\0';
        timeline_describe_device(&file->timeline, id, name.text, 0);
    }
    return id;
}

static bool is_transfer(const struct csv_file *file, const char *name)
{
    if (*name == '[' && (strcasestr(name, "memcpy") || strcasestr(name, "memset")))
        return true;
    return file->header.columns[FIELD_GRID_X].present && is_blank(file, FIELD_GRID_X) &&
           !is_blank(file, FIELD_BYTES);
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
        r = read_optional(file, FIELD_PROCESS, &key.process, why);
    if (r == 0)
        r = read_optional(file, FIELD_STREAM, &key.stream, why);
    if (r < 0)
        return r;
    csv_decode(cell(file, FIELD_NAME), name, sizeof(name));
    if (is_transfer(file, name)) {
        r = read_transfer(file, name, &activity, why);
        if (r <= 0)
            return r;
    }
    r = timeline_label(&file->timeline, &activity, key, name, why);
    if (r <= 0)
        return r;
    if (activity.stream == file->last.stream && activity.start_ns == file->last.start_ns) {
        if (cell(file, FIELD_COUNTER).length && activity.name == file->last.name) {
            import_omit(file->conversion, 1, "rows for further counters of a kernel");
            return 0;
        }
        file->simultaneous++;
    }
    file->ending_in_zeros += activity.start_ns >= SIXTEEN_DIGITS && activity.start_ns % 10 == 0 &&
                             activity.duration_ns % 10 == 0;
    file->last = activity;
    return timeline_add(&file->timeline, &activity, why);
}

static int add_arrival(struct csv_file *file, struct reason *why)
{
    struct text_span text = cell(file, FIELD_ARRIVAL);
    int64_t ns;

    if (number_read_date(text, &ns) < 0)
        return fail(why, -EINVAL,
                    "%s is %s, not a time like 2023-11-16 18:17:03.98: a spreadsheet may have "
                    "rewritten or rounded it",
                    file->header.columns[FIELD_ARRIVAL].title.text,
                    text_quote(span_text(text).text).text);
    file->simultaneous += ns == file->last.start_ns;
    file->finer_than_seconds |= ns % SEC != 0;
    file->last.start_ns = ns;
    return sorter_add(&file->arrivals, &ns, why);
}

static int add_row(struct csv_file *file, struct reason *why)
{
    const struct csv_row *row = &file->row;

    if (row->unclosed)
        return fail(why, -EINVAL, "a quote is never closed");
    if (row->count < file->header.count || row->filled > file->header.count)
        return fail(why, -EINVAL, "the row has %zu cells and the header %zu%s",
                    MAX(row->filled, MIN(row->count, file->header.count)), file->header.count,
                    row->next == file->input->end ? ": the file may be cut short" : "");
    return file->header.format == CSV_AZURE ? add_arrival(file, why) : add_activity(file, why);
}

/* Returns 1 if the line at input->at is a header, and leaves that line in file->row. */
static int try_header(struct csv_file *file, struct reason *why)
{
    enum csv_format before = file->header.format;

    for (const char *delimiter = ",;\t|"; *delimiter; delimiter++) {
        int r = csv_split(file->input, *delimiter, true, &file->row, why);

        if (r <= 0)
            return r;
        r = csv_header_read(&file->header, &file->row, *delimiter, why);
        if (r > 0 && file->header.count > CSV_CELLS_MAX)
            r = fail(why, -E2BIG, "there are more than %d columns", CSV_CELLS_MAX);
        if (r > 0 && before != CSV_UNKNOWN && before != file->header.format)
            r = fail(why, -EINVAL, "another format starts here: import one file at a time");
        if (r < 0)
            input_locate(file->input, file->row.start, why);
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
    struct span_text first = span_text(file->row.cells[0]);
    const struct csv_column *name = &file->header.columns[FIELD_NAME];

    if (*first.text == '#' ||
        (strcasecmp(first.text, "Total") == 0 && !(name->present && name->index == 0)))
        return true;
    return file->row.filled == 1 && !char_is_digit(*first.text) &&
           strncasecmp(first.text, "KERNEL_D", 8) != 0;
}

static int read_table_line(struct csv_file *file, struct reason *why)
{
    const struct csv_row *row = &file->row;
    struct reason refusal;
    int r = csv_split(file->input, file->header.delimiter, false, &file->row, why), header;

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
    header = try_header(file, why); /* several files may have been concatenated */
    if (header != 0)
        return header;
    *why = refusal;
    return r;
}

static int read_line_above_table(struct csv_file *file, struct reason *why)
{
    int r = try_header(file, why);

    file->in_table = r > 0;
    if (r != 0)
        return r;
    file->report_skipped |= strncmp(file->row.start, "SKIPPED: ", strlen("SKIPPED: ")) == 0;
    file->other_lines += file->row.start + strspn(file->row.start, " \t,;") < file->row.next;
    return file->row.start < file->input->end &&
           (file->header.format != CSV_UNKNOWN || file->other_lines < PREAMBLE_LINES_MAX);
}

static int write_arrivals(struct csv_file *file, struct reason *why)
{
    struct conversion *conversion = file->conversion;
    const struct trace_queue queue = { .name = "requests" };
    struct trace_step step;
    struct trace_series job = { .steps = &step, .step_count = 1 };
    int64_t first_ns = 0, ns = 0;
    int r = import_cost_step(conversion, queue.name, NULL, &step, why);

    if (r < 0)
        return r;
    if (conversion->settings.cost_count > 1)
        return fail(why, -EINVAL, "%s has no tasks, so --cost takes one time", file->input->name);
    job.queue = import_write_queue(conversion, queue, step.amount);
    import_add_note(conversion, "Every request has the same cost: its token counts were not used.");
    while ((r = sorter_take(&file->arrivals, &ns, why)) > 0) {
        if (conversion->totals.jobs == 0)
            first_ns = ns;
        job.release_ns = ns - first_ns;
        r = import_write_jobs(conversion, job, why);
        if (r < 0)
            return r;
    }
    return r;
}

static int write_trace(struct csv_file *file, struct reason *why)
{
    static const struct {
        const char *name, *title;
    } formats[] = {
        [CSV_ROCPROF] = { "rocprof", "a rocprof kernel trace" },
        [CSV_NSYS] = { "nsys", "an Nsight Systems GPU trace" },
        [CSV_AZURE] = { "azure", "an Azure arrival trace" },
    };
    struct conversion *conversion = file->conversion;
    enum csv_format format = file->header.format;

    if (format == CSV_UNKNOWN && file->report_skipped)
        return fail(why, -ENODATA, "%s has no GPU work: Nsight Systems skipped its report",
                    file->input->name);
    if (format == CSV_UNKNOWN)
        return fail(why, -ENOTSUP,
                    "%s is in no known format: it is not JSON, and no line is the CSV header of "
                    "rocprof's kernel trace, Azure's arrivals or " NSYS_ADVICE,
                    file->input->name);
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
    if (format == CSV_AZURE)
        return write_arrivals(file, why);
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
        file->input->at = file->row.next;
    if (r == 0)
        r = write_trace(file, why);
    sorter_free(&file->arrivals);
    timeline_free(&file->timeline);
    free(file);
    return r;
}
