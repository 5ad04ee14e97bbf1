#include "client/lab/import/number.h"

#include <time.h>

#include "base/clock.h"
#include "base/text.h"

enum {
    DIGITS_KEPT = 22,
    EXPONENT_MAX = 1000,
    /* A spreadsheet shows a number of twelve or more digits with only about six of them. */
    ROUNDED_DIGITS = 7,
    ROUNDED_FROM = 12,
};

__extension__ typedef unsigned __int128 wide;

struct cursor {
    const char *at, *end;
};

struct decimal {
    wide mantissa;
    int digits; /* significant digits in the mantissa */
    int exponent;
};

static bool sees_digit(const struct cursor *cursor)
{
    return cursor->at < cursor->end && char_is_digit(*cursor->at);
}

/* Consumes the next character if it is in the set. Returns that character, or 0. */
static char take_any(struct cursor *cursor, const char *set)
{
    for (; cursor->at < cursor->end && *set; set++)
        if (*cursor->at == *set)
            return *cursor->at++;
    return 0;
}

static bool take_integer(struct cursor *cursor, int max_digits, int *value)
{
    int digits = 0;

    for (*value = 0; digits < max_digits && sees_digit(cursor); digits++)
        *value = *value * 10 + (*cursor->at++ - '0');
    return digits > 0;
}

static bool take_digits(struct cursor *cursor, struct decimal *decimal, bool fraction)
{
    const char *start = cursor->at;

    for (; sees_digit(cursor); cursor->at++) {
        if (decimal->digits == DIGITS_KEPT) {
            decimal->exponent += !fraction;
            continue;
        }
        decimal->mantissa = decimal->mantissa * 10 + (unsigned)(*cursor->at - '0');
        decimal->digits += decimal->mantissa != 0;
        decimal->exponent -= fraction;
    }
    return cursor->at > start;
}

static int scale(struct decimal decimal, int64_t unit, int64_t *value)
{
    wide result = decimal.mantissa;
    int exponent = CLAMP(decimal.exponent, -EXPONENT_MAX, EXPONENT_MAX);

    for (; exponent < 0 && unit % 10 == 0; exponent++)
        unit /= 10;
    result *= (uint64_t)unit;
    for (; exponent < 0 && result; exponent++)
        result = (result + (exponent == -1 ? 5 : 0)) / 10;
    for (; exponent > 0 && result <= NUMBER_MAX; exponent--)
        result *= 10;
    *value = (int64_t)MIN(result, NUMBER_MAX);
    return result > NUMBER_MAX ? -ERANGE : 0;
}

int number_read(struct text_span text, int64_t unit, struct number *number)
{
    struct cursor cursor;
    struct decimal decimal = { 0 };
    bool negative, has_digits;
    int r;

    *number = (struct number){ 0 };
    if (!text.length)
        return -EINVAL;
    cursor = (struct cursor){ text.text, text.text + text.length };
    negative = take_any(&cursor, "+-") == '-';
    has_digits = take_digits(&cursor, &decimal, false);
    if (take_any(&cursor, "."))
        has_digits |= take_digits(&cursor, &decimal, true);
    if (take_any(&cursor, "eE")) {
        int sign = take_any(&cursor, "+-") == '-' ? -1 : 1, exponent;

        has_digits &= take_integer(&cursor, 4, &exponent);
        decimal.exponent += sign * exponent;
        number->rounded =
            decimal.digits <= ROUNDED_DIGITS && decimal.digits + decimal.exponent >= ROUNDED_FROM;
    }
    if (!has_digits || cursor.at != cursor.end)
        return -EINVAL;
    number->resolution = unit;
    for (int place = decimal.exponent; place < 0 && number->resolution >= 10; place++)
        number->resolution /= 10;
    r = scale(decimal, unit, &number->value);
    if (negative)
        number->value = -number->value;
    return r;
}

/* If the text starts with a thousands separator other than "," or ".", returns its bytes. */
static size_t spacer_length(const char *text)
{
    static const char *const spacers[] = { " ", "'", "_", "\xa0", "\u00a0", "\u202f", "\u2019" };

    for (size_t i = 0; i < ARRAY_SIZE(spacers); i++)
        if (strncmp(text, spacers[i], strlen(spacers[i])) == 0)
            return strlen(spacers[i]);
    return 0;
}

static bool is_group(const char *text)
{
    return strspn(text, "0123456789") == 3;
}

static char other_mark(char mark)
{
    return mark == '.' ? ',' : '.';
}

/* Returns the only decimal mark with which the text is a number, or 0 for text such as "1.234". */
static char proven_mark(const char *text, const char *first)
{
    const char *digits = text + strspn(text, "+-"), *last = first;

    for (const char *mark = first; (mark = strpbrk(mark + 1, ",."));)
        last = mark;
    if (last != first)
        return (char)(*last != *first ? *last : other_mark(*last));
    if (!is_group(last + 1) || last[4] || *digits == '0' || last == digits || last - digits > 3)
        return *last;
    return 0;
}

/*
 * In "1.234" or "1,234", nanoseconds and counts most likely have thousands, and larger units have
 * decimals. That guess needs no proof if it gives the decimal mark that is usual for the delimiter,
 * except that a program may have printed whole numbers with three decimals.
 */
static int decide_mark(struct number_format *format, struct span_text cell)
{
    const char *first = strpbrk(cell.text, ",.");
    char usual = format->delimiter == ';' ? ',' : '.', mark;
    bool proves;

    if (!first)
        return 0;
    mark = proven_mark(cell.text, first);
    proves = mark;
    if (proves && format->decimal_mark && mark != format->decimal_mark)
        return -EDOM;
    if (!proves)
        mark = (char)(format->unit == 1 ? other_mark(*first) : *first);
    if (!format->decimal_mark) {
        /* Only quotes let a comma into a cell between commas, and then it marks thousands. */
        format->decimal_mark = (char)(!proves && *first == format->delimiter ? '.' : mark);
        format->example = cell;
    }
    format->proven |= proves;
    if (!format->proven && !format->in_doubt &&
        (mark != usual || mark != format->decimal_mark || (format->unit == 1 && *first == '.'))) {
        format->example = cell;
        format->in_doubt = true;
    }
    format->in_doubt &= !format->proven;
    return 0;
}

static int read_marked(struct text_span text, struct number_format *format, struct number *number)
{
    struct span_text copy = span_text(text);
    char *to = copy.text;

    if (strlen(copy.text) != text.length || !strpbrk(copy.text, "0123456789"))
        return -EINVAL;
    if (decide_mark(format, copy) < 0)
        return -EDOM;
    for (const char *from = copy.text; *from;) {
        size_t separator =
            strchr(",.", *from) ? *from != format->decimal_mark : spacer_length(from);

        if (separator && (from == copy.text || !is_group(from + separator)))
            return -EINVAL;
        from += separator;
        *to++ = (char)(*from == format->decimal_mark ? '.' : *from);
        from++;
    }
    return number_read((struct text_span){ copy.text, (size_t)(to - copy.text) }, format->unit,
                       number);
}

int number_read_cell(struct text_span text, struct number_format *format, struct number *number)
{
    int r = memchr(text.text, '.', text.length) ? -EINVAL : number_read(text, format->unit, number);

    if (r == -EINVAL)
        r = read_marked(text, format, number);
    if (r == 0 && (!format->resolution || number->resolution < format->resolution))
        format->resolution = number->resolution;
    return r;
}

int64_t number_in_label(struct text_span text)
{
    size_t end = text.length, start;
    struct number number;

    while (end > 0 && !char_is_digit(text.text[end - 1]))
        end--;
    if (end == 0)
        return 0;
    for (start = end; start > 0 && char_is_digit(text.text[start - 1]);)
        start--;
    if (start > 1 && text.text[start - 1] == '.' && char_is_digit(text.text[start - 2])) /* "7.0" */
        while (--start > 0 && char_is_digit(text.text[start - 1]))
            continue;
    number_read((struct text_span){ text.text + start, end - start }, 1, &number);
    return number.value;
}

/* Reads "2023-11-16" as the seconds from 1970 to its midnight. Returns the rest, or NULL. */
static const char *read_day(const char *text, time_t *seconds)
{
    static const char *const formats[] = { "%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d" };
    struct tm date = { 0 };
    const char *rest = NULL;
    int day;

    for (size_t i = 0; !rest && i < ARRAY_SIZE(formats); i++)
        rest = strptime(text, formats[i], &date);
    day = date.tm_mday;
    *seconds = timegm(&date);
    return date.tm_mday == day ? rest : NULL; /* timegm() moves February 30 into March */
}

/* Returns whether the text is a time zone or is empty. */
static bool read_zone(const char *text, struct tm *time)
{
    text += *text == ' ';
    if (!*text || strcasecmp(text, "UTC") == 0 || strcasecmp(text, "Z") == 0)
        return true;
    text = strptime(text, "%z", time);
    return text && !*text;
}

int number_read_date(struct text_span text, int64_t *ns)
{
    struct span_text copy = span_text(text);
    struct decimal fraction = { 0 };
    struct tm time = { 0 };
    time_t seconds;
    struct cursor cursor = { read_day(copy.text, &seconds), copy.text + strlen(copy.text) };

    if (strlen(copy.text) != text.length || !cursor.at || !take_any(&cursor, " Tt"))
        return -EINVAL;
    cursor.at = strptime(cursor.at, "%H:%M:%S", &time);
    if (!cursor.at || (take_any(&cursor, ".,") && !take_digits(&cursor, &fraction, true)) ||
        !read_zone(cursor.at, &time))
        return -EINVAL;
    seconds += 3600 * time.tm_hour + 60 * time.tm_min + time.tm_sec - time.tm_gmtoff;
    if (seconds < -NUMBER_MAX / SEC || seconds >= NUMBER_MAX / SEC)
        return -EINVAL;
    scale(fraction, SEC, ns);
    *ns += seconds * SEC;
    return 0;
}
