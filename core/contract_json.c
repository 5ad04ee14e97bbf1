#include "core/contract_json.h"

static struct json_field describe(const struct contract_term *term, void *value)
{
    switch (term->kind) {
    case TERM_FLAG:
        return (struct json_field){ term->key, JSON_BOOL, .value = value };
    case TERM_CHOICE:
        return (struct json_field){ term->key, JSON_CHOICE, value, .choices = term->choices };
    case TERM_MASK:
        return (struct json_field){ term->key, JSON_STRING, .value = value };
    case TERM_DURATION: /* a trace may hold any duration, since --speed or --set may change it */
        return (struct json_field){ term->key, JSON_INTEGER, .value = value };
    default:
        return (struct json_field){ term->key, JSON_INTEGER, value, term->min, .max = term->max };
    }
}

struct json_field term_json_field(enum term_id id, int64_t *number)
{
    return describe(&contract_terms[id], number);
}

void contract_json_fields(struct json_field *fields, union term_json *values)
{
    for_each_term (term)
        fields[term->id] = describe(term, &values[term->id]);
}

int contract_from_json(struct contract *contract, const union term_json *values, struct reason *why)
{
    const char *mask = values[TERM_CU_MASK].mask;
    int r;

    for_each_term (term) {
        if (term->kind == TERM_FLAG)
            term_set(term, contract, values[term->id].flag);
        else if (term->kind == TERM_CHOICE)
            term_set(term, contract, values[term->id].choice);
        else
            term_set(term, contract, term->kind == TERM_MASK ? !!mask : values[term->id].number);
    }
    if (mask && contract->cu_count)
        return fail(why, -EINVAL, "give \"cus\" or \"cu_mask\", not both");
    r = mask ? cu_set_parse(&contract->mask, mask, why) : 0;
    return r < 0 ? fail_in(why, r, "\"cu_mask\"") : 0;
}

void term_put_json(const struct contract_term *term, const struct contract *contract,
                   struct json_writer *json)
{
    int64_t value = term_get(term, contract);
    char list[5 * CU_MAX];

    if (term->kind == TERM_FLAG)
        json_put_bool(json, term->key, value);
    else if (term->kind == TERM_CHOICE)
        json_put_string(json, term->key, term_choice_name(term, value));
    else if (term->kind == TERM_MASK && value)
        json_put_string(json, term->key, cu_set_format(&contract->mask, list, sizeof(list)));
    else
        json_put_optional(json, term->key, value || term->kind == TERM_INTEGER, value);
}
