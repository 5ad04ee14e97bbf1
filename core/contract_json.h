/* A contract's terms as JSON, for traces, the configuration and status. */
#pragma once

#include "base/json.h"
#include "base/json_writer.h"
#include "core/contract.h"

/* Where json_read_object() puts a term's value. The term's kind selects the member. */
union term_json {
    int64_t number;
    bool flag;
    int choice;
    const char *mask;
};

/* Describes a number's key and range to json_read_object(), which will store it in *number. */
struct json_field term_json_field(enum term_id id, int64_t *number);

/*
 * To read a contract, call contract_json_fields(), pass the fields to json_read_object(), and then
 * call contract_from_json(). Both arrays have TERMS_TOTAL elements. Zero the values first.
 */
void contract_json_fields(struct json_field *fields, union term_json *values);
int contract_from_json(struct contract *contract, const union term_json *values,
                       struct reason *why);

/* Writes the term's key and value. The value is null if the term is "none". */
void term_put_json(const struct contract_term *term, const struct contract *contract,
                   struct json_writer *json);
