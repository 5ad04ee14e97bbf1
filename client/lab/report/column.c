#include "client/lab/report/column.h"

#include <stdlib.h>

enum {
    DIGIT_BITS = 5,
    MORE_DIGITS = 1 << DIGIT_BITS,
};

static void put_digits(FILE *out, int64_t value)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    uint64_t rest = (uint64_t)llabs(value) << 1 | (value < 0);

    for (; rest >= MORE_DIGITS; rest >>= DIGIT_BITS)
        putc_unlocked(digits[MORE_DIGITS + rest % MORE_DIGITS], out);
    putc_unlocked(digits[rest], out);
}

static void put_repeats(struct column_writer *column)
{
    if (column->repeats == 0)
        return;
    put_digits(column->out, 0);
    put_digits(column->out, column->repeats);
    column->repeats = 0;
}

struct column_writer column_begin(struct json_writer *json, const char *key)
{
    json_begin_value(json, key);
    fputc('"', json->out);
    return (struct column_writer){ .out = json->out };
}

void column_add(struct column_writer *column, int64_t value)
{
    if (value == column->last) {
        column->repeats++;
        return;
    }
    put_repeats(column);
    put_digits(column->out, value - column->last);
    column->last = value;
}

void column_end(struct column_writer *column)
{
    put_repeats(column);
    fputc('"', column->out);
}
