/* Splits a trace into lines, and passes each record to the function for its type. */
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "client/lab/trace/line.h"
#include "client/lab/trace/progress.h"
#include "client/lab/trace/records.h"

#define HEADER_EXAMPLE "{\"type\":\"header\",\"format\":\"gpuarb-trace\",\"version\":1}"
#define IMPORT_ADVICE "; `gpuarbctl import` reads other formats"

enum {
    CHUNK_BYTES = 64 << 10,
    PREAMBLE_LINES_MAX = 32, /* lines of other text allowed above the header */
};

struct reader {
    struct trace *trace;
    FILE *file;
    const char *name;
    bool has_header, has_end;
    unsigned preamble_lines;

    size_t line_number;
    char *line;
    size_t length;
    bool unterminated; /* the file ends within the line */
    bool after_cr;

    char *buffer;
    size_t next, filled, capacity;
    struct line_parser parser;
};

/* Prefixes "name:line" to the reason. A long name loses its start, to leave room for the cause. */
static void locate(const struct reader *reader, struct reason *why)
{
    size_t length = strlen(reader->name), cut = length > 80 ? length - 77 : 0;

    reason_prefix(why, "%s%s:%zu", cut ? "..." : "", reader->name + cut, reader->line_number);
}

/*
 * An unknown type may be a later version's or a typing mistake, so it earns a warning, not an
 * error.
 */
static void skip_unknown_record(struct reader *reader, const struct guess *type)
{
    struct reason *note = &reader->trace->first_unknown_record;

    if (reader->trace->unknown_records++ > 0)
        return;
    reason_set(note, "unknown record type %s", text_quote(type->word).text);
    if (type->best)
        reason_set(note, "%s: did you mean \"%s\"?", note->text, type->best);
    locate(reader, note);
}

static bool is_type(const char *given, const char *name)
{
    size_t length = strlen(name);

    given += strspn(given, " ");
    return strncasecmp(given, name, length) == 0 && !given[length + strspn(given + length, " ")];
}

static int read_record(struct reader *reader, const cJSON *record, struct reason *why)
{
    static const struct {
        const char *name;
        int (*read)(struct trace *trace, const cJSON *record, struct reason *why);
    } types[] = {
        { "job", trace_read_job },         { "blocks", trace_read_blocks },
        { "queue", trace_read_queue },     { "tenant", trace_read_tenant },
        { "run", trace_read_run },         { "device", trace_read_device },
        { "dropped", trace_read_dropped }, { "header", trace_read_header },
    };
    const char *type = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(record, "type"));
    bool is_header = type && is_type(type, "header");
    struct guess guess = { .word = type };

    if (!reader->has_header && !is_header)
        return fail(why, -EINVAL, "a trace starts with %s" IMPORT_ADVICE, HEADER_EXAMPLE);
    if (reader->has_header && is_header)
        return fail(why, -EINVAL, "a second header: a trace has one, on its first line");
    if (!type)
        return fail(why, -EINVAL, "a record is an object with a \"type\", such as \"job\"");
    reader->has_header = true;
    for (size_t i = 0; i < ARRAY_SIZE(types); i++)
        if (is_type(type, types[i].name))
            return types[i].read(reader->trace, record, why);
    if (is_type(type, "end")) {
        reader->has_end = true;
        return 0;
    }
    for (size_t i = 0; i < ARRAY_SIZE(types); i++)
        guess_consider(&guess, types[i].name);
    skip_unknown_record(reader, &guess);
    return 0;
}

/* Whether the line ends inside its object, or consists of the zeros that a crash can leave. */
static bool is_unfinished(const char *text)
{
    bool quoted = false;
    int depth = 0;

    if (*text != '{')
        return !*text;
    for (; *text; text++) {
        if (quoted && *text == '\\' && text[1])
            text++;
        else if (*text == '"')
            quoted = !quoted;
        else if (!quoted)
            depth += (*text == '{') - (*text == '}');
    }
    return depth > 0;
}

static void note_cut(struct reader *reader)
{
    reason_set(&reader->trace->cut, "the file is cut short here: what comes before is used");
    locate(reader, &reader->trace->cut);
}

/*
 * Whether the line is text around the trace that can be ignored: a title or a program's output
 * above the header, or the Markdown fence after a trace that was copied from a page.
 */
static bool is_surrounding_text(struct reader *reader, const char *text)
{
    if (reader->has_header)
        return strcmp(text, "```") == 0;
    return !strchr("{[", *text) && text_is_plain(text) &&
           reader->preamble_lines++ < PREAMBLE_LINES_MAX;
}

static int not_a_trace(struct reader *reader, struct reason *why)
{
    reader->line_number = 1;
    return fail(why, -EINVAL, "%s: a trace starts with %s%s",
                reader->preamble_lines ? "there is no header" : "the file is empty", HEADER_EXAMPLE,
                reader->preamble_lines ? IMPORT_ADVICE : "");
}

static int parse_line(struct reader *reader, struct reason *why)
{
    const char *text = reader->line, *end = text + reader->length;
    const cJSON *simple =
        *text == '{' ? trace_parse_simple_line(&reader->parser, text, reader->length) : NULL;
    cJSON *record;
    unsigned line;
    int r;

    if (simple)
        return read_record(reader, simple, why);
    if (strncmp(text, "\xef\xbb\xbf", 3) == 0)
        text += 3;
    text += strspn(text, " \t");
    if (text >= end || is_surrounding_text(reader, text))
        return 0;
    if (reader->preamble_lines > PREAMBLE_LINES_MAX)
        return not_a_trace(reader, why);
    if (reader->line_number == 1 && strncmp(text, "\x1f\x8b", 2) == 0)
        return fail(why, -EINVAL, "it is gzipped, and a trace must be unpacked" IMPORT_ADVICE);
    r = json_parse(text, (size_t)(end - text), &record, &line, why);
    if (r < 0 && reader->has_header && reader->unterminated && is_unfinished(text)) {
        note_cut(reader);
        return 0;
    }
    if (r < 0 && end[-1] && strchr("{[,", end[-1]))
        reason_set(why, "%s (a trace has one whole object on each line)", why->text);
    if (r < 0 && !reader->has_header)
        reason_set(why, "%s" IMPORT_ADVICE, why->text);
    if (r < 0)
        return r;
    r = read_record(reader, record, why);
    cJSON_Delete(record);
    return r;
}

/* Moves the unread bytes to the front of the buffer and reads more. Returns how many it read. */
static int refill(struct reader *reader, struct reason *why)
{
    size_t added;

    reader->filled -= reader->next;
    if (reader->next)
        memmove(reader->buffer, reader->buffer + reader->next, reader->filled);
    reader->next = 0;
    if (reader->filled + CHUNK_BYTES >= reader->capacity) {
        char *larger = realloc(reader->buffer, 2 * reader->capacity);

        if (!larger)
            return fail_no_memory(why);
        reader->buffer = larger;
        reader->capacity *= 2;
    }
    if (progress_is_due())
        progress_set(ftello(reader->file), progress_file_size(fileno(reader->file)));
    added = fread(reader->buffer + reader->filled, 1, CHUNK_BYTES, reader->file);
    reader->filled += added;
    reader->buffer[reader->filled] = '\0';
    return ferror(reader->file) ? fail_errno(why, "cannot read") : (int)added;
}

/* Lines end in LF, CRLF or CR. Returns 1 for a line, and 0 at the end of the file. */
static int next_line(struct reader *reader, struct reason *why)
{
    size_t length = 0;
    int r = 0;

    reader->line_number++;
    if (reader->next == reader->filled)
        r = refill(reader, why);
    if (r < 0)
        return r;
    reader->next += reader->after_cr && reader->buffer[reader->next] == '\n';
    for (;;) {
        reader->line = reader->buffer + reader->next;
        length += strcspn(reader->line + length, "\r\n");
        reader->unterminated = reader->next + length == reader->filled;
        if (length > TRACE_LINE_MAX)
            return fail(why, -E2BIG, "the line is longer than %d MiB%s", TRACE_LINE_MAX >> 20,
                        reader->has_header ? "" : IMPORT_ADVICE);
        if (!reader->unterminated && reader->line[length])
            break;
        if (!reader->unterminated) {
            length++; /* past a zero byte */
            continue;
        }
        r = refill(reader, why);
        if (r <= 0)
            break;
    }
    if (r < 0)
        return r;
    reader->line = reader->buffer + reader->next;
    reader->length = length;
    reader->after_cr = reader->line[length] == '\r';
    reader->line[length] = '\0';
    reader->next += length + !reader->unterminated;
    return !reader->unterminated || length > 0;
}

static int read_lines(struct reader *reader, struct reason *why)
{
    int r;

    while ((r = next_line(reader, why)) > 0) {
        r = parse_line(reader, why);
        if (r < 0)
            return r;
    }
    if (r == 0 && !reader->has_header)
        return not_a_trace(reader, why);
    if (r == 0 && reader->trace->header.origin && !reader->has_end && !reader->trace->cut.text[0])
        note_cut(reader);
    return r;
}

int trace_read(struct trace *trace, FILE *file, const char *name, struct reason *why)
{
    struct reader *reader = calloc(1, sizeof(*reader));
    int r;

    *trace = (struct trace){ 0 };
    if (!reader)
        return fail_no_memory(why);
    reader->trace = trace;
    reader->file = file;
    reader->name = name;
    reader->capacity = 2 * CHUNK_BYTES;
    reader->buffer = malloc(reader->capacity);
    progress_begin("reading");
    r = reader->buffer ? read_lines(reader, why) : fail_no_memory(why);
    progress_end();
    if (r < 0) {
        locate(reader, why);
        trace_free(trace);
    }
    free(reader->buffer);
    free(reader);
    return r;
}

int trace_load(struct trace *trace, const char *path, struct reason *why)
{
    FILE *file = fopen(path, "re");
    int r;

    if (!file)
        return fail_errno(why, "cannot open %s", path);
    r = trace_read(trace, file, path, why);
    fclose(file);
    return r;
}
