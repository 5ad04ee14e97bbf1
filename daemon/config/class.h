/*
 * A class is a named set of terms. They are the defaults of the clients in the class, and the most
 * that those clients get. The struct is not called `class`, because tools take that for C++.
 */
#pragma once

#include "base/json.h"
#include "core/contract.h"
#include "proto/limits.h"

enum {
    CLASSES_MAX = 64, /* so that a set of classes fits in 64 bits */
};

struct service_class {
    char name[NAME_MAX_BYTES + 1];
    struct contract contract;
    term_bits given; /* the terms that the configuration names */
    int64_t slots;   /* how many a cluster's scheduler may place on each GPU */
};

struct classes {
    struct service_class *list;
    size_t count;
};

/* Reads a string, a number or a Boolean that means what it would mean as the term's option. */
int term_read_as_option(const struct contract_term *term, const cJSON *item,
                        struct contract *contract, struct reason *why);

/* The object may be NULL. After an error, *culprit is the item at fault. Free classes->list. */
int classes_read(const cJSON *object, struct classes *classes, const cJSON **culprit,
                 struct reason *why);

/* Returns NULL if there is no class of that name. *why then says so. */
const struct service_class *classes_find(const struct classes *classes, const char *name,
                                         struct reason *why);

/* The class's member of a set of classes. */
static inline uint64_t class_bit(const struct classes *classes, const struct service_class *member)
{
    return UINT64_C(1) << (member - classes->list);
}
