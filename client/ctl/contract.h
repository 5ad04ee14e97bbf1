/* A contract's terms as command-line options, for every command that takes them. */
#pragma once

#include "client/ctl/command.h"
#include "proto/contract_message.h"

/* A term has at most one option, except that a flag also has --no-NAME. */
/* NOLINTNEXTLINE(bugprone-macro-parentheses): each expansion is a part of one sum. */
#define OPTIONS_OF_TERM(id, kind, ...) 1 + (TERM_##kind == TERM_FLAG) +
enum {
    CONTRACT_OPTIONS_MAX = EACH_TERM(OPTIONS_OF_TERM) 0,
};

/* Built from the table of terms before main() starts. Unused entries at the end have no name. */
extern struct command_option contract_options[CONTRACT_OPTIONS_MAX];

/* Why a gated program cannot have the term of contract_options[option], or NULL if it can. */
const char *contract_option_not_under_gate(size_t option);

/* The message points into this struct, so the struct must not be copied. */
struct parsed_contract {
    struct contract terms;
    bool given[TERMS_TOTAL]; /* an option set the term, or cleared it */
    Gpuarb__Contract message;
    Gpuarb__CuMask mask;
};

/*
 * values has an entry for each of contract_options. This refuses only what every daemon would
 * refuse. The rest depends on the device, the rules and the terms that are not being changed.
 */
int contract_parse(const char *const *values, struct parsed_contract *parsed, struct reason *why);
