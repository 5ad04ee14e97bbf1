/*
 * A contract as people write it: "priority=50,deadline=20ms,class=serving". This is the form of
 * $GPUARB_CONTRACT. The keys and values are those of the options of `gpuarbctl run`.
 */
#pragma once

#include "core/contract.h"
#include "proto/limits.h"

enum {
    CONTRACT_TEXT_BYTES = 4 * CU_MAX + 1024, /* holds any contract, with its terminator */
};

struct written_contract {
    struct contract terms;
    term_bits given;
    char name[NAME_MAX_BYTES + 1];       /* empty if none is given */
    char class_name[NAME_MAX_BYTES + 1]; /* likewise */
};

/* The term's option, with underscores for hyphens. The text is empty if the term has no option. */
struct term_word {
    char text[24];
};
struct term_word term_word(const struct contract_term *term);

/* Sets the term from a value such as "20ms" or "none". A flag takes "true" or "false". */
int term_parse(const struct contract_term *term, const char *text, struct contract *contract,
               struct reason *why);

/* After an error, which names the first bad item, the contract still has all the good items. */
int contract_text_parse(const char *text, struct written_contract *written, struct reason *why);

/* The same for new terms of any live queue, so this takes the terms that the gate refuses. */
int contract_text_parse_change(const char *text, struct written_contract *written,
                               struct reason *why);

void contract_text_format(const struct written_contract *written, char text[CONTRACT_TEXT_BYTES]);

/* Returns the text's memory limit, or 0. The gate has this alone, because it needs no more. */
int64_t contract_text_memory(const char *text);
