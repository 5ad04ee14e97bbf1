/* Detects a file's format from its content, and gives advice for formats that cannot be read. */
#include "client/lab/import/arrivals.h"

/* clang-format off */
#define MAGIC(bytes) { bytes, sizeof(bytes) - 1 }
/* clang-format on */

static const struct {
    struct text_span magic;
    const char *advice;
} foreign_formats[] = {
    { MAGIC("SQLite format 3"), "an SQLite database: get CSV from `rocpd convert --output-format "
                                "csv` or " NSYS_ADVICE },
    { MAGIC("NVIDIA Tegra Profiler Report"),
      "an Nsight Systems report: get CSV from " NSYS_ADVICE },
    { MAGIC("PK\3\4"), "a zip archive or a spreadsheet: unpack it, or save it as CSV" },
    { MAGIC("\xd0\xcf\x11\xe0"), "a spreadsheet: save it as CSV" },
    { MAGIC("\x28\xb5\x2f\xfd"), "compressed by zstd: unpack it first" },
    { MAGIC("\xfd"
            "7zXZ"),
      "compressed by xz: unpack it first" },
    { MAGIC("BZh9"), "compressed by bzip2: unpack it first" },
    { MAGIC("\x1f\x8b"), "gzipped twice: unpack it first" },
    { MAGIC("version https://git-lfs"), "a Git LFS pointer: fetch the file with `git lfs pull`" },
};

#define ROCPROF_ADVICE "`rocprofv3 --kernel-trace --output-format csv`"
#define NSYS_PROFILE_ADVICE "profile with `nsys profile`, and get CSV from " NSYS_ADVICE

/* Text by which to name a file in which no GPU work was found. The first match counts. */
static const struct {
    const char *text, *advice;
} unread_formats[] = {
    { "does not contain GPU trace data", "a report of Nsight Systems that has no GPU work" },
    { "\"CorrId\":", "Nsight Systems' JSON: get CSV from " NSYS_ADVICE },
    { "\"Start (ns)\":", "Nsight Systems' JSON: get CSV from " NSYS_ADVICE },
    { "\"BeginNs\":", "rocprof's results.json: import the results.csv that rocprof wrote with it" },
    { "\"/device:GPU", "a trace of the XLA profiler of JAX or TensorFlow: " NSYS_PROFILE_ADVICE },
    { "\"kernel_details\"",
      "a trace of the XLA profiler of JAX or TensorFlow: " NSYS_PROFILE_ADVICE },
    { "== Profiling result:", "nvprof's output: " NSYS_PROFILE_ADVICE },
    { "Grid X", "nvprof's output: " NSYS_PROFILE_ADVICE },
    { "==PROF==", "Nsight Compute's output: " NSYS_PROFILE_ADVICE },
    { "Metric Unit", "Nsight Compute's output: " NSYS_PROFILE_ADVICE },
    { "TotalDurationNs", "a summary by rocprof, with no start times: use " ROCPROF_ADVICE },
    { "Total Time (", "a summary by Nsight Systems, with no start times: use " NSYS_ADVICE },
};

static const char *name_unread_format(const char *text)
{
    for (size_t i = 0; i < ARRAY_SIZE(unread_formats); i++)
        if (strstr(text, unread_formats[i].text))
            return unread_formats[i].advice;
    return NULL;
}

static const char *skip_blanks(const char *text)
{
    return text + strspn(text, " \t\r\n");
}

static const char *skip_line(const char *text)
{
    return skip_blanks(text + strcspn(text, "\r\n"));
}

/* A '[' alone does not show JSON, because a log line may start with "[1/3] Generating". */
static bool starts_json(const char *text)
{
    const char *inside = *text == '[' ? skip_blanks(text + 1) : text;

    return *inside == '{' || (inside != text && *inside == ']');
}

/*
 * Returns where the JSON starts, or NULL. If text other than comments precedes the JSON, it must
 * contain a key that we know, because a program may have printed JSON of its own above a CSV table.
 */
static const char *find_json(const char *text)
{
    for (text = skip_blanks(text); *text == '#' || strncmp(text, "//", 2) == 0;)
        text = skip_line(text);
    if (starts_json(text))
        return text;
    while (*text && !starts_json(text))
        text = skip_line(text);
    return strstr(text, "\"traceEvents\"") || strstr(text, "\"tasks\"") ? text : NULL;
}

static int read_text(struct conversion *conversion, const char *json, struct reason *why)
{
    if (!json)
        return import_read_csv(conversion, why);
    conversion->input.at = json;
    if (*json == '{' && memmem(json, strcspn(json, "}"), "\"input_length\"", 14))
        return arrivals_read_mooncake(conversion, why);
    return import_read_json(conversion, why);
}

static int read_by_content(struct conversion *conversion, struct reason *why)
{
    struct input *input = &conversion->input;
    const char *unread = name_unread_format(input->at);
    size_t size = (size_t)(input->end - input->at);
    int r;

    for (size_t i = 0; i < ARRAY_SIZE(foreign_formats); i++) {
        struct text_span magic = foreign_formats[i].magic;

        if (size >= magic.length && memcmp(input->at, magic.text, magic.length) == 0)
            return fail(why, -ENOTSUP, "%s is %s", input->name, foreign_formats[i].advice);
    }
    if (input->ended && skip_blanks(input->at) == input->end)
        return fail(why, -EINVAL, "%s is empty", input->name);
    if (memchr(input->at, '\0', MIN(size, 512)))
        return fail(
            why, -ENOTSUP,
            "%s has NUL bytes, so it is not text: import reads JSON and CSV, plain or gzipped",
            input->name);
    r = read_text(conversion, find_json(input->at), why);
    if (unread && (r == -ENOTSUP || (r == -ENODATA && !conversion->settings.has_device)))
        return fail(why, -ENOTSUP, "%s is %s", input->name, unread);
    return r;
}

int import_convert(struct conversion *conversion, int fd, const char *name, FILE *out,
                   struct reason *why)
{
    int r = input_open(&conversion->input, fd, name, why);

    trace_writer_start(&conversion->writer, out, &(struct trace_header){ .origin = "import" });
    if (r == 0)
        r = read_by_content(conversion, why);
    input_close(&conversion->input);
    if (r == 0 && conversion->totals.jobs == 0)
        r = fail(why, -ENODATA, "%s has no GPU work: nothing arrives in it", name);
    if (r == 0)
        return trace_writer_close(&conversion->writer, why);
    trace_writer_abandon(&conversion->writer);
    return r;
}
