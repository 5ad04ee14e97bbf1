#include "client/ctl/import/number.h"

#include <time.h>

#include "base/clock.h"

enum {
    DIGITS_KEPT = 22,
    EXPONENT_MAX = 1000,
    /* Spreadsheets keep six digits of a number that has twelve or more. */
    ABRIDGED_DIGITS = 7,
    ABRIDGED_FROM = 12,
};

__extension__ typedef unsigned __int128 wide;

struct cursor {
    const char *at, *end;
};

struct decimal {
    wide mantissa;
    int digits; /* in the mantissa, from the first that is not 0 */
    int exponent;
};

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static bool sees_digit(const struct cursor *cursor)
{
    return cursor->at < cursor->end && is_digit(*cursor->at);
}

/* Returns the character that it took, or 0. */
static char take_any(struct cursor *cursor, const char *set)
{
    for (; cursor->at < cursor->end && *set; set++)
        if (*cursor->at == *set)
            return *cursor->at++;
    return 0;
}

static bool take_integer(struct cursor *cursor, int least_digits, int most_digits, int *value)
{
    int digits = 0;

    for (*value = 0; digits < most_digits && sees_digit(cursor); digits++)
        *value = *value * 10 + (*cursor->at++ - '0');
    return digits >= least_digits;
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

int number_read(struct span text, int64_t unit, struct number *number)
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

        has_digits &= take_integer(&cursor, 1, 4, &exponent);
        decimal.exponent += sign * exponent;
        number->abridged =
            decimal.digits <= ABRIDGED_DIGITS && decimal.digits + decimal.exponent >= ABRIDGED_FROM;
    }
    if (!has_digits || cursor.at != cursor.end)
        return -EINVAL;
    r = scale(decimal, unit, &number->value);
    if (negative)
        number->value = -number->value;
    return r;
}

/* The bytes of a separator that can never be a decimal mark, or 0. */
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

/* Returns the decimal mark, 0 if there is none, or -EDOM. */
static int find_decimal_mark(const char *text, int64_t unit, char delimiter)
{
    const char *digits = text + strspn(text, "+-"), *first = strpbrk(text, ",."), *last = first;

    if (!first)
        return 0;
    for (const char *mark = first; (mark = strpbrk(mark + 1, ",."));)
        last = mark;
    if (last != first)
        return *last != *first ? *last : 0;
    if (!is_group(last + 1) || last[4] || *digits == '0' || last == digits || last - digits > 3)
        return *last;
    if (*last == '.')
        return unit == 1 && delimiter == ';' ? -EDOM : '.';
    if (unit == 1)
        return 0;
    return delimiter == ';' ? ',' : -EDOM;
}

int number_read_cell(struct span text, int64_t unit, char delimiter, struct number *number)
{
    struct span_text copy;
    char *to = copy.text;
    int mark;

    if (!text.length || (!memchr(text.text, '.', text.length) && !number_read(text, unit, number)))
        return text.length ? 0 : -EINVAL;
    copy = span_text(text);
    if (strlen(copy.text) != text.length)
        return -EINVAL;
    mark = find_decimal_mark(copy.text, unit, delimiter);
    if (mark < 0)
        return mark;
    for (const char *from = copy.text; *from;) {
        size_t separator = strchr(",.", *from) ? *from != mark : spacer_length(from);

        if (separator && (from == copy.text || !is_group(from + separator)))
            return -EINVAL;
        from += separator;
        *to++ = (char)(*from == mark ? '.' : *from);
        from++;
    }
    return number_read((struct span){ copy.text, (size_t)(to - copy.text) }, unit, number);
}

int64_t number_in_label(struct span text)
{
    size_t end = text.length, start;
    struct number number;

    while (end > 0 && !is_digit(text.text[end - 1]))
        end--;
    if (end == 0)
        return 0;
    for (start = end; start > 0 && is_digit(text.text[start - 1]);)
        start--;
    if (start > 1 && text.text[start - 1] == '.' && is_digit(text.text[start - 2])) /* "7.0" */
        while (--start > 0 && is_digit(text.text[start - 1]))
            continue;
    number_read((struct span){ text.text + start, end - start }, 1, &number);
    return number.value;
}

static bool take_field(struct cursor *cursor, const char *before, int least, int most, int *value)
{
    return take_any(cursor, before) && take_integer(cursor, 1, 2, value) && *value >= least &&
           *value <= most;
}

/* Returns whether the rest of the text is a zone, or nothing. */
static bool take_zone(struct cursor *cursor, int *seconds_east)
{
    int hours = 0, minutes = 0;
    char sign;

    take_any(cursor, " ");
    sign = take_any(cursor, "+-");
    if (sign && !take_integer(cursor, 2, 2, &hours))
        return false;
    if (sign && (take_any(cursor, ":") || sees_digit(cursor)) &&
        !take_integer(cursor, 2, 2, &minutes))
        return false;
    *seconds_east = (sign == '-' ? -60 : 60) * (60 * hours + minutes);
    if (!sign && cursor->end - cursor->at == 3 && strncasecmp(cursor->at, "UTC", 3) == 0)
        return true;
    take_any(cursor, "Zz");
    return cursor->at == cursor->end;
}

int date_read(struct span text, int64_t *ns)
{
    struct cursor cursor = { text.text, text.text + text.length };
    struct decimal fraction = { 0 };
    struct tm date = { 0 };
    int seconds_east, day, second;
    time_t seconds;

    if (!take_integer(&cursor, 4, 4, &date.tm_year) ||
        !take_field(&cursor, "-/.", 1, 12, &date.tm_mon) ||
        !take_field(&cursor, "-/.", 1, 31, &day) ||
        !take_field(&cursor, " Tt", 0, 23, &date.tm_hour) ||
        !take_field(&cursor, ":", 0, 59, &date.tm_min) ||
        !take_field(&cursor, ":", 0, 60, &second) ||
        (take_any(&cursor, ".,") && !take_digits(&cursor, &fraction, true)) ||
        !take_zone(&cursor, &seconds_east))
        return -EINVAL;
    date.tm_year -= 1900;
    date.tm_mon--;
    date.tm_mday = day;
    seconds = timegm(&date) + second - seconds_east;
    if (date.tm_mday != day || seconds < -NUMBER_MAX / SEC || seconds >= NUMBER_MAX / SEC)
        return -EINVAL;
    scale(fraction, SEC, ns);
    *ns += seconds * SEC;
    return 0;
}
