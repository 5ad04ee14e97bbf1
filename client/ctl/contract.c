#include "client/ctl/contract.h"

#include <string.h>

#include "proto/contract_text.h"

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

const char *contract_option_not_under_gate(size_t option)
{
    return term_of_option[option] ? term_of_option[option]->not_under_gate : NULL;
}

static int take_option(struct parsed_contract *parsed, size_t option, const char *text,
                       struct reason *why)
{
    const struct contract_term *term = term_of_option[option];
    const char *name = contract_options[option].name;
    int r;

    /* Two options that give the same term are always neighbours in the list. */
    if (parsed->given[term->id])
        return fail(why, -EINVAL, "give --%s or --%s, not both", contract_options[option - 1].name,
                    name);
    if (term->kind == TERM_FLAG)
        text = strcmp(name, term->option.name) == 0 ? "true" : "false";
    r = term_parse(term, text, &parsed->terms, why);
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
