#include "client/ctl/contract.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "base/units.h"

struct command_option contract_options[CONTRACT_OPTIONS_MAX];
static const struct contract_term *term_of_option[CONTRACT_OPTIONS_MAX];

/* The priority makes this run before the constructors that copy the options. */
__attribute__((constructor(101))) static void list_options(void)
{
    static char negated[TERMS_TOTAL][32];
    size_t count = 0;

    for_each_term (term) {
        if (!term->option.name)
            continue;
        term_of_option[count] = term;
        contract_options[count++] = (struct command_option){ term->option.name, term->option.value,
                                                             .help = term->option.help };
        if (term->kind != TERM_FLAG)
            continue;
        snprintf(negated[term->id], sizeof(negated[0]), "no-%s", term->option.name);
        term_of_option[count] = term;
        contract_options[count++] =
            (struct command_option){ negated[term->id], .help = term->option.negated_help };
    }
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
static int parse_size(const struct contract_term *term, const char *text, int64_t *bytes,
                      struct reason *why)
{
    int r = parse_bytes(text, bytes, why);

    if (r == 0 && (*bytes < (int64_t)MIB || *bytes > term->max))
        return fail(why, -EINVAL, "%s is not a size from 1MiB to 1024TiB, such as 16GiB; or none",
                    text_quote(text).text);
    return r;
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
        return parse_size(term, text, value, why);
    case TERM_MASK:
        *value = true;
        return cu_set_parse(mask, text, why);
    case TERM_CHOICE:
        *value = strcmp(text, term->choices[1]) == 0;
        if (strcmp(text, term->choices[*value]) != 0)
            return fail(why, -EINVAL, "%s is neither %s nor %s", text_quote(text).text,
                        term->choices[0], term->choices[1]);
        return 0;
    default:
        return parse_number(term, text, value, why);
    }
}

static int take_option(struct parsed_contract *parsed, size_t option, const char *text,
                       struct reason *why)
{
    const struct contract_term *term = term_of_option[option];
    const char *name = contract_options[option].name;
    int64_t value = 0;
    int r = 0;

    /* Two options that give the same term are always neighbours in the list. */
    if (parsed->given[term->id])
        return fail(why, -EINVAL, "give --%s or --%s, not both", contract_options[option - 1].name,
                    name);
    if (term->kind == TERM_FLAG)
        value = strcmp(name, term->option.name) == 0;
    else
        r = parse_value(term, text, &value, &parsed->terms.mask, why);
    term_set(term, &parsed->terms, value);
    parsed->given[term->id] = true;
    if (term_confines(term)) /* a count replaces a mask, and a mask replaces a count */
        parsed->given[TERM_CUS] = parsed->given[TERM_CU_MASK] = true;
    return r < 0 ? fail_in(why, r, "--%s", name) : 0;
}

int contract_parse(const char *const *values, struct parsed_contract *parsed, struct reason *why)
{
    int r = 0;

    *parsed = (struct parsed_contract){ .message = GPUARB__CONTRACT__INIT };
    for (size_t i = 0; r == 0 && i < CONTRACT_OPTIONS_MAX; i++)
        if (values[i])
            r = take_option(parsed, i, values[i], why);
    contract_to_message(&parsed->terms, &parsed->message, &parsed->mask);
    return r;
}
