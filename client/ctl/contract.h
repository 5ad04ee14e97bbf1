/* A contract's terms as command-line options, for every command that takes them. */
#pragma once

#include "client/ctl/command.h"
#include "core/cu_set.h"
#include "proto/gpuarb.pb-c.h"

enum {
    CONTRACT_OPTIONS = 16,
};
extern const struct command_option contract_options[CONTRACT_OPTIONS];

/* It points into itself, so it cannot be copied. */
struct typed_contract {
    Gpuarb__Contract contract;
    char *fields[CONTRACT_OPTIONS]; /* the names of those that were given, or cleared */
    size_t field_count;
    Gpuarb__CuMask mask;
    struct cu_set cus;
};

/* Whether the options gave this field of Contract, if only to clear it. */
bool contract_gives(const struct typed_contract *typed, const char *field);

/*
 * values has an entry for each of contract_options. Only what is wrong on any daemon is refused
 * here: the rest depends on the device, the rules and the terms that are not being changed.
 */
int contract_parse(const char *const *values, struct typed_contract *typed, struct reason *why);
