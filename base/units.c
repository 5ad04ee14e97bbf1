#include "base/units.h"

#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"

/* A table of units ends with a NULL name. */
struct named_unit {
    const char *name;
    uint64_t size;
    bool parse_only; /* accepted as input, but never printed */
};

struct unit_system {
    const char *noun;
    const char *smallest;
    const char *hint;
    bool unit_optional;
    const struct named_unit *units; /* printed units first, from smallest to largest */
};

static const struct unit_system durations = {
    .noun = "duration",
    .smallest = "nanoseconds",
    .hint = "write a number and ns, us, ms, s, min, h or d, such as 20ms",
    .units = (const struct named_unit[]){ { "ns", 1, false },
                                          { "us", USEC, false },
                                          { "ms", MSEC, false },
                                          { "s", SEC, false },
                                          { "min", 60 * SEC, false },
                                          { "h", 3600 * SEC, false },
                                          { "d", 86400 * SEC, true },
                                          { "\u00b5s", USEC, true },
                                          { "\u03bcs", USEC, true },
                                          { 0 } },
};

static const struct unit_system sizes = {
    .noun = "size",
    .smallest = "bytes",
    .hint = "write a number and B, KiB, MiB, GiB, TiB, kB, MB, GB or TB, such as 256MiB",
    .unit_optional = true,
    .units = (const struct named_unit[]){ { "B", 1, false },
                                          { "KiB", KIB, false },
                                          { "MiB", MIB, false },
                                          { "GiB", GIB, false },
                                          { "TiB", 1024 * GIB, false },
                                          { "kB", 1000, true },
                                          { "MB", 1000000, true },
                                          { "GB", 1000000000, true },
                                          { "TB", 1000000000000, true },
                                          /* Kubernetes writes the binary units so. */
                                          { "Ki", KIB, true },
                                          { "Mi", MIB, true },
                                          { "Gi", GIB, true },
                                          { "Ti", 1024 * GIB, true },
                                          { 0 } },
};

static const char *skip_digits(const char *text)
{
    return text + strspn(text, "0123456789");
}

/* Returns the size of the unit that the text names, or 0 if the text is not a unit. */
static uint64_t unit_size(const struct unit_system *system, const char *text)
{
    size_t length = strcspn(text, " ");

    if (text[length + strspn(text + length, " ")])
        return 0;
    for (const struct named_unit *unit = system->units; unit->name; unit++)
        if (strlen(unit->name) == length && memcmp(unit->name, text, length) == 0)
            return unit->size;
    return 0;
}

/*
 * Multiplies the decimal number in [start, end) by unit, in integers so that nothing is rounded.
 * Returns -EDOM if the product is not a whole number.
 */
static int scale(const char *start, const char *end, uint64_t unit, int64_t *value)
{
    const char *point = skip_digits(start);
    uint64_t fraction = 0;
    int64_t whole = 0;

    for (const char *digit = end - 1; digit > point; digit--) {
        fraction += (uint64_t)(*digit - '0') * unit;
        if (fraction % 10)
            return -EDOM;
        fraction /= 10;
    }
    for (const char *digit = start; digit < point; digit++)
        if (__builtin_mul_overflow(whole, 10, &whole) ||
            __builtin_add_overflow(whole, *digit - '0', &whole))
            return -ERANGE;
    if (__builtin_mul_overflow(whole, unit, &whole) ||
        __builtin_add_overflow(whole, fraction, &whole))
        return -ERANGE;
    *value = whole;
    return 0;
}

static int parse(const struct unit_system *system, const char *text, int64_t *value,
                 struct reason *why)
{
    const char *start = text + strspn(text, " "), *end = skip_digits(start), *name;
    uint64_t unit;
    int r;

    if (*end == '.' && char_is_digit(end[1]))
        end = skip_digits(end + 1);
    name = end + strspn(end, " ");
    unit = unit_size(system, name);
    if (!*name && (system->unit_optional || start + strspn(start, "0.") == end))
        unit = 1;
    if (end == start || !unit)
        return fail(why, -EINVAL, "%s is not a %s: %s", text_quote(text).text, system->noun,
                    system->hint);

    r = scale(start, end, unit, value);
    if (r == -EDOM)
        return fail(why, -EINVAL, "%s is not a whole number of %s", text_quote(text).text,
                    system->smallest);
    if (r < 0)
        return fail(why, -ERANGE, "%s is too large", text_quote(text).text);
    return 0;
}

int parse_duration(const char *text, int64_t *ns, struct reason *why)
{
    return parse(&durations, text, ns, why);
}

int parse_bytes(const char *text, int64_t *bytes, struct reason *why)
{
    return parse(&sizes, text, bytes, why);
}

static struct quantity_text format(const struct unit_system *system, const char *sign,
                                   uint64_t value)
{
    const struct named_unit *unit = system->units;
    struct quantity_text result;
    double amount;
    int decimals;

    /*
     * A value that would round up to the next unit is written in that unit: 1.00 ms, not 1000 us.
     */
    while (!unit[1].parse_only && (double)value >= 0.9995 * (double)unit[1].size)
        unit++;
    amount = (double)value / (double)unit->size;
    decimals = unit->size == 1 ? 0 : (amount < 99.95) + (amount < 9.995);
    snprintf(result.text, sizeof(result.text), "%s%.*f %s", sign, decimals, amount, unit->name);
    return result;
}

struct quantity_text format_duration(int64_t ns)
{
    return ns < 0 ? format(&durations, "-", -(uint64_t)ns) : format(&durations, "", (uint64_t)ns);
}

struct quantity_text format_bytes(uint64_t bytes)
{
    return format(&sizes, "", bytes);
}
