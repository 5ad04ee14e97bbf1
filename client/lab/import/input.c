#include "client/lab/import/input.h"

#include <stdlib.h>
#include <unistd.h>

#include "client/lab/trace/progress.h"

enum {
    FIRST_WINDOW = 256 << 10,
    CHARACTER_MAX = 4, /* bytes, in either encoding */
};

/*
 * The state of converting UTF-16, which PowerShell writes for redirected output and spreadsheets
 * for "Unicode text".
 */
struct utf16 {
    iconv_t converter;
    size_t count;
    char bytes[FIRST_WINDOW];
};

struct span_text span_text(struct text_span span)
{
    struct span_text result = { "" };

    if (span.text)
        memcpy(result.text, span.text, MIN(span.length, sizeof(result.text) - 1));
    return result;
}

/* Returns the bytes read, which are fewer than size only at the end. */
static int read_bytes(struct input *input, char *to, size_t size, struct reason *why)
{
    int count = gzread(input->file, to, (unsigned)size), error = Z_OK;

    if (progress_is_due())
        progress_set(gzoffset(input->file), input->size);
    gzerror(input->file, &error);
    if (error == Z_ERRNO)
        return fail_errno(why, "cannot read %s", input->name);
    if (error == Z_MEM_ERROR)
        return fail_no_memory(why);
    if (error != Z_OK)
        return fail(why, -EINVAL, "%s: its gzip data is %s", input->name,
                    error == Z_BUF_ERROR ? "cut short" : "damaged");
    return count;
}

static int read_utf16(struct input *input, char *to, size_t size, struct reason *why)
{
    struct utf16 *utf16 = input->utf16;
    size_t room = size;

    while (room >= CHARACTER_MAX && !input->ended) {
        char *from = utf16->bytes;
        size_t wanted = FIRST_WINDOW - utf16->count;
        int count = read_bytes(input, from + utf16->count, wanted, why);
        bool at_end = (size_t)count < wanted;

        if (count < 0)
            return count;
        utf16->count += (size_t)count;
        if (iconv(utf16->converter, &from, &utf16->count, &to, &room) == (size_t)-1 &&
            (errno == EILSEQ || (errno == EINVAL && at_end)))
            return fail(why, -EINVAL, "%s starts as UTF-16 and goes on otherwise", input->name);
        memmove(utf16->bytes, from, utf16->count);
        input->ended = at_end && utf16->count == 0;
    }
    return (int)(size - room);
}

static size_t count_lines(const struct input *input, const char *until)
{
    size_t lines = input->lines_before;

    for (const char *at = input->window; (at = memchr(at, input->newline, (size_t)(until - at)));
         at++)
        lines++;
    return lines;
}

void input_locate(const struct input *input, const char *place, struct reason *why)
{
    reason_prefix(why, "%s:%zu", input->name, 1 + count_lines(input, place));
}

/*
 * Moves the unread bytes to the start of the window. If they fill more than half of it, the window
 * doubles, so that parsing a long record again and again takes linear time in all.
 */
static int slide(struct input *input, size_t kept, struct reason *why)
{
    if (kept >= INPUT_RECORD_MAX - CHARACTER_MAX)
        return fail_at(input, input->at, why, -E2BIG, "a row or a value is longer than %d MiB",
                       INPUT_RECORD_MAX >> 20);
    input->lines_before = count_lines(input, input->at);
    memmove(input->window, input->at, kept);
    if (kept > input->capacity / 2 && input->capacity < INPUT_RECORD_MAX) {
        char *larger = realloc(input->window, 2 * input->capacity + 1);

        if (!larger)
            return fail_no_memory(why);
        input->window = larger;
        input->capacity *= 2;
    }
    return 0;
}

int input_more(struct input *input, struct reason *why)
{
    size_t kept = (size_t)(input->end - input->at), room;
    int count = slide(input, kept, why);

    if (count < 0)
        return count;
    room = input->capacity - kept;
    count = (input->utf16 ? read_utf16 : read_bytes)(input, input->window + kept, room, why);
    if (!input->utf16)
        input->ended = count >= 0 && (size_t)count < room;
    kept += (size_t)MAX(count, 0);
    input->window[kept] = '\0';
    input->at = input->window;
    input->end = input->window + kept;
    return MIN(count, 0);
}

/* Fills the window again from the start of the file, this time converting from UTF-16. */
static int switch_to_utf16(struct input *input, const char *encoding, struct reason *why)
{
    iconv_t converter = iconv_open("UTF-8", encoding);

    if ((intptr_t)converter == -1)
        return fail(why, -ENOTSUP, "%s is UTF-16: save it as UTF-8", input->name);
    input->utf16 = malloc(sizeof(*input->utf16));
    if (!input->utf16) {
        iconv_close(converter);
        return fail_no_memory(why);
    }
    input->utf16->converter = converter;
    input->utf16->count = (size_t)(input->end - input->at);
    memcpy(input->utf16->bytes, input->at, input->utf16->count);
    input->end = input->at;
    input->ended = false;
    return input_more(input, why);
}

static bool starts_with(const struct input *input, const char *prefix)
{
    return strncmp(input->at, prefix, strlen(prefix)) == 0;
}

int input_open(struct input *input, int fd, const char *name, struct reason *why)
{
    int r;

    *input = (struct input){
        .name = name,
        .size = progress_file_size(fd),
        .file = gzdopen(fd, "rb"),
        .window = malloc(FIRST_WINDOW + 1),
        .capacity = FIRST_WINDOW,
        .newline = '\n',
    };
    if (!input->file)
        close(fd);
    if (!input->file || !input->window)
        return fail_no_memory(why);
    gzbuffer(input->file, FIRST_WINDOW / 4);
    input->window[0] = '\0';
    input->at = input->end = input->window;
    r = input_more(input, why);
    if (r == 0 && (starts_with(input, "\xff\xfe") || starts_with(input, "\xfe\xff")))
        r = switch_to_utf16(input, *input->at == '\xff' ? "UTF-16LE" : "UTF-16BE", why);
    if (r < 0)
        return r;
    while (starts_with(input, "\xef\xbb\xbf"))
        input->at += 3;
    if (!strchr(input->at, '\n') && strchr(input->at, '\r'))
        input->newline = '\r';
    return 0;
}

void input_close(struct input *input)
{
    if (input->file)
        gzclose(input->file);
    if (input->utf16)
        iconv_close(input->utf16->converter);
    free(input->utf16);
    free(input->window);
}
