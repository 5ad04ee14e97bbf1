#include "proto/contract_text.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "base/units.h"

#define BLANKS " \t\r\n"

/* Values */

struct term_word term_word(const struct contract_term *term)
{
    struct term_word word = { "" };

    snprintf(word.text, sizeof(word.text), "%s", term->option.name ? term->option.name : "");
    for (char *hyphen = word.text; (hyphen = strchr(hyphen, '-'));)
        *hyphen = '_';
    return word;
}

static int parse_number(const struct contract_term *term, const char *text, int64_t *number,
                        struct reason *why)
{
    char *end;

    *number = strtoll(text, &end, 10);
    if (end == text || (*end && !(term->percent && strcmp(end, "%") == 0)) || *number < term->min ||
        *number > term->max)
        return fail(why, -EINVAL, "%s is not a whole number from %" PRId64 " to %" PRId64,
                    text_quote(text).text, term->min, term->max);
    return 0;
}

/* A bare small number is most likely a forgotten unit, and 0 would otherwise mean no limit. */
static int parse_size(const char *text, int64_t *bytes, struct reason *why)
{
    int r = parse_bytes(text, bytes, why);

    if (r == 0 && (*bytes < (int64_t)MIB || *bytes > MEMORY_MAX_BYTES))
        return fail(why, -EINVAL, "%s is not a size from 1MiB to 1024TiB, such as 16GiB; or none",
                    text_quote(text).text);
    return r;
}

static int parse_either(const char *text, const char *zero, const char *one, int64_t *value,
                        struct reason *why)
{
    *value = strcmp(text, one) == 0;
    if (!*value && strcmp(text, zero) != 0)
        return fail(why, -EINVAL, "%s is neither %s nor %s", text_quote(text).text, zero, one);
    return 0;
}

/* Leaves *value alone if the text asks for the term's default. */
static int parse_value(const struct contract_term *term, const char *text, int64_t *value,
                       struct cu_set *mask, struct reason *why)
{
    if (strcmp(text, "none") == 0 || (term_confines(term) && strcmp(text, "all") == 0))
        return 0;
    switch (term->kind) {
    case TERM_DURATION:
        return parse_duration(text, value, why);
    case TERM_BYTES:
        return parse_size(text, value, why);
    case TERM_MASK:
        *value = true;
        return cu_set_parse(mask, text, why);
    case TERM_CHOICE:
        return parse_either(text, term->choices[0], term->choices[1], value, why);
    case TERM_FLAG:
        return parse_either(text, "false", "true", value, why);
    default:
        return parse_number(term, text, value, why);
    }
}

int term_parse(const struct contract_term *term, const char *text, struct contract *contract,
               struct reason *why)
{
    int64_t value = 0;
    int r = parse_value(term, text, &value, &contract->mask, why);

    if (r == 0)
        term_set(term, contract, value);
    return r;
}

/* Reading */

struct text_item {
    char *key;
    const char *value; /* NULL if the item has no equals sign */
    char room[CONTRACT_TEXT_BYTES];
};

static char *trim(char *text)
{
    size_t length = strlen(text += strspn(text, BLANKS));

    while (length && strchr(BLANKS, text[length - 1]))
        length--;
    text[length] = '\0';
    return text;
}

/*
 * Copies the next item, and moves *text past it. A comma ends an item unless a digit follows, as in
 * "cu_mask=0-7,16". A backslash takes the next character as it is.
 */
static bool next_item(const char **text, struct text_item *item)
{
    const char *at = *text + strspn(*text, "," BLANKS);
    size_t length = 0;
    char *equals;

    if (!*at)
        return false;
    for (; *at && (*at != ',' || char_is_digit(at[1])); at++) {
        at += *at == '\\' && at[1];
        if (length < sizeof(item->room) - 1)
            item->room[length++] = *at;
    }
    item->room[length] = '\0';
    *text = at;

    equals = strchr(item->room, '=');
    if (equals)
        *equals = '\0';
    item->key = trim(item->room);
    item->value = equals ? trim(equals + 1) : NULL;
    return true;
}

static int take_name(char name[NAME_MAX_BYTES + 1], const char *value, struct reason *why)
{
    if (!value || strlen(value) > NAME_MAX_BYTES || !text_is_plain(value))
        return fail(why, -EINVAL, "give at most %d bytes of plain text", NAME_MAX_BYTES);
    snprintf(name, NAME_MAX_BYTES + 1, "%s", value);
    return 0;
}

static int take_term(struct written_contract *written, const struct contract_term *term,
                     const char *value, bool under_gate, struct reason *why)
{
    struct contract terms = written->terms;
    int r;

    if (!value && term->kind != TERM_FLAG)
        return fail(why, -EINVAL, "it needs a value, after an equals sign");
    r = term_parse(term, value ? value : "true", &terms, why);
    if (r == 0 && under_gate && term->not_under_gate && term_get(term, &terms))
        r = fail(why, -ENOTSUP, "%s", term->not_under_gate);
    if (r == 0 && !term_confines(term))
        r = term_check(term, term_get(term, &terms), why);
    if (r < 0)
        return r;
    written->terms = terms;
    written->given |= TERM_BIT(term->id);
    return 0;
}

static int take_item(struct written_contract *written, const struct text_item *item,
                     bool under_gate, struct reason *why)
{
    struct guess guess = { .word = item->key };

    if (strcmp(item->key, "name") == 0)
        return take_name(written->name, item->value, why);
    if (strcmp(item->key, "class") == 0)
        return take_name(written->class_name, item->value, why);
    guess_consider(&guess, "class");
    for_each_term (term) {
        if (!term->option.name)
            continue;
        if (strcmp(item->key, term->option.name) == 0 ||
            strcmp(item->key, term_word(term).text) == 0)
            return take_term(written, term, item->value, under_gate, why);
        guess_consider(&guess, term->option.name);
    }
    if (guess.best)
        return fail(why, -EINVAL, "there is no such term; did you mean %s?", guess.best);
    return fail(why, -EINVAL, "there is no such term; write them like priority=50,deadline=20ms");
}

static int parse(const char *text, bool under_gate, struct written_contract *written,
                 struct reason *why)
{
    struct text_item item;
    int first_error = 0;

    *written = (struct written_contract){ 0 };
    while (next_item(&text, &item)) {
        struct reason cause;
        int r = take_item(written, &item, under_gate, &cause);

        if (r < 0 && !first_error)
            first_error = fail(why, r, "%s: %s", text_quote(item.key).text, cause.text);
    }
    return first_error;
}

int contract_text_parse(const char *text, struct written_contract *written, struct reason *why)
{
    return parse(text, true, written, why);
}

int contract_text_parse_change(const char *text, struct written_contract *written,
                               struct reason *why)
{
    const term_bits cus = TERM_BIT(TERM_CUS) | TERM_BIT(TERM_CU_MASK);
    int r = parse(text, false, written, why);

    if (written->given & cus) /* a count replaces a mask, and a mask replaces a count */
        written->given |= cus;
    if (r == 0 && (*written->name || *written->class_name))
        return fail(why, -EINVAL, "a name and a class are fixed when a queue opens");
    return r;
}

int64_t contract_text_memory(const char *text)
{
    struct text_item item;
    int64_t bytes = 0;
    struct reason why;

    while (next_item(&text, &item))
        if (strcmp(item.key, "memory") == 0 && item.value &&
            parse_size(item.value, &bytes, &why) < 0)
            bytes = 0;
    return bytes;
}

/* Writing */

struct unit_of_text {
    const char *name;
    int64_t size;
};

/* Uses the largest unit that loses nothing. The last unit in the list has the size 1. */
static char *put_quantity(char *at, int64_t value, const struct unit_of_text *unit)
{
    while (value % unit->size)
        unit++;
    return at + sprintf(at, "%" PRId64 "%s", value / unit->size, unit->name);
}

static char *put_value(char *at, const struct contract_term *term, const struct contract *contract)
{
    static const struct unit_of_text durations[] = {
        { "s", SEC }, { "ms", MSEC }, { "us", USEC }, { "ns", 1 }
    };
    static const struct unit_of_text sizes[] = { { "GiB", GIB }, { "MiB", MIB }, { "B", 1 } };
    int64_t value = term_get(term, contract);

    if (term->kind == TERM_FLAG)
        return stpcpy(at, value ? "true" : "false");
    if (term->kind == TERM_CHOICE)
        return stpcpy(at, term_choice_name(term, value));
    if (!value && term->kind != TERM_INTEGER)
        return stpcpy(at, "none");
    if (term->kind == TERM_MASK)
        return at + strlen(cu_set_format(&contract->mask, at, 4 * (size_t)CU_MAX));
    if (term->kind == TERM_DURATION || term->kind == TERM_BYTES)
        return put_quantity(at, value, term->kind == TERM_BYTES ? sizes : durations);
    return at + sprintf(at, "%" PRId64, value);
}

static char *put_name(char *at, const char *key, const char *name)
{
    if (!*name)
        return at;
    for (at += sprintf(at, "%s=", key); *name; *at++ = *name++)
        if (*name == ',' || *name == '\\')
            *at++ = '\\';
    return stpcpy(at, ",");
}

void contract_text_format(const struct written_contract *written, char text[CONTRACT_TEXT_BYTES])
{
    char *at = put_name(put_name(text, "name", written->name), "class", written->class_name);

    for_each_term (term) {
        if (!term->option.name || !(written->given & TERM_BIT(term->id)))
            continue;
        at += sprintf(at, "%s=", term_word(term).text);
        at = stpcpy(put_value(at, term, &written->terms), ",");
    }
    at[at > text ? -1 : 0] = '\0';
}
