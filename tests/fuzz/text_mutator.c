/*
 * A custom mutator for text formats, where most byte changes only break the syntax. Half of the
 * time, it instead replaces a number with a boundary value, or repeats a line.
 */
#include <ctype.h>
#include <inttypes.h>

#include "base/hash.h"
#include "tests/fuzz/fuzz.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t capacity);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed);

struct text {
    uint8_t *data;
    size_t size, capacity;
    uint64_t random;
};

/* Resizes the old_size bytes at offset `at` to new_size. Returns false if there is no room. */
static bool resize(struct text *text, size_t at, size_t old_size, size_t new_size)
{
    if (text->size - old_size + new_size > text->capacity)
        return false;
    memmove(text->data + at + new_size, text->data + at + old_size, text->size - at - old_size);
    text->size += new_size - old_size;
    return true;
}

static void replace_number(struct text *text, size_t at)
{
    static const unsigned widths[] = { 0, 1, 2, 31, 32, 53, 62, 63, 63, 64 };
    uint64_t width = random_below(&text->random, 2)
                         ? widths[random_below(&text->random, ARRAY_SIZE(widths))]
                         : random_below(&text->random, 64);
    uint64_t value = (width < 64 ? UINT64_C(1) << width : 0) + random_below(&text->random, 3) - 1;
    char digits[24];
    size_t length = (size_t)snprintf(digits, sizeof(digits), "%" PRId64, (int64_t)value), end;

    while (at < text->size && !isdigit(text->data[at]))
        at++;
    for (end = at; end < text->size && isdigit(text->data[end]);)
        end++;
    while (at > 0 && at < end && isdigit(text->data[at - 1]))
        at--;
    if (at < end && resize(text, at, end - at, length))
        memcpy(text->data + at, digits, length);
}

static size_t line_start(const struct text *text, size_t at)
{
    const uint8_t *newline = memrchr(text->data, '\n', at);

    return newline ? (size_t)(newline + 1 - text->data) : 0;
}

static void repeat_line(struct text *text, size_t at)
{
    size_t from = line_start(text, at),
           to = line_start(text, random_below(&text->random, text->size));
    const uint8_t *end = memchr(text->data + from, '\n', text->size - from);
    size_t length = end ? (size_t)(end + 1 - text->data) - from : 0;

    if (resize(text, to, 0, length))
        memmove(text->data + to, text->data + from + (from >= to ? length : 0), length);
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed)
{
    struct text text = { data, size, capacity, seed };
    uint64_t choice = random_below(&text.random, 8);

    if (size == 0 || size > capacity || choice >= 4)
        return LLVMFuzzerMutate(data, size, capacity);
    (choice ? replace_number : repeat_line)(&text, random_below(&text.random, size));
    return text.size;
}
