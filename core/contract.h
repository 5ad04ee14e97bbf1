/* A contract is what a queue asks for. Its terms are the rows of core/term_table.h. */
#pragma once

#include "base/clock.h"
#include "core/cu_set.h"
#include "core/term_table.h"

#define DEADLINE_MAX_NS (365 * (86400 * SEC))
#define MEMORY_MAX_BYTES (INT64_C(1) << 50)

enum {
    DEFAULT_WEIGHT = 100,
    WEIGHT_MAX = 10000,
};

enum term_kind {
    TERM_INTEGER,  /* a signed number, for which 0 is an ordinary value */
    TERM_COUNT,    /* a positive number, or 0 for none */
    TERM_DURATION, /* nanoseconds, or 0 for none */
    TERM_BYTES,    /* a size, or 0 for none */
    TERM_FLAG,
    TERM_CHOICE, /* one of two words: 0 for the first and 1 for the second */
    TERM_MASK,   /* whether contract.mask holds a set of CUs */
};

#define TERM_TYPE_INTEGER int32_t
#define TERM_TYPE_COUNT uint32_t
#define TERM_TYPE_DURATION int64_t
#define TERM_TYPE_BYTES int64_t
#define TERM_TYPE_FLAG bool
#define TERM_TYPE_CHOICE int32_t
#define TERM_TYPE_MASK bool

#define TERM_ID(id, ...) TERM_##id,
#define TERM_MEMBER(id, kind, member, ...) TERM_TYPE_##kind member;

enum term_id {
    EACH_TERM(TERM_ID) TERMS_TOTAL
};

/* A set of terms, with one bit for each enum term_id. */
typedef uint32_t term_bits;
_Static_assert(TERMS_TOTAL <= 32, "term_bits needs a bit for each term");
#define TERM_BIT(id) (UINT32_C(1) << (id))

/* A zeroed contract has the default for every term. */
struct contract {
    EACH_TERM(TERM_MEMBER)
    struct cu_set mask;
};

struct contract_term {
    enum term_id id;
    enum term_kind kind;
    const char *key, *member;

    int64_t min, max;       /* the range of a number other than 0 */
    bool percent;           /* the number is a percentage of the device's time */
    const char *choices[3]; /* a choice's two words, and then NULL */

    bool fixed;                 /* the term cannot change while its queue is open */
    bool shared;                /* all the queues of a group, such as a run, have it once */
    const char *permission;     /* the key by which a rule allows the term; NULL if anyone may */
    const char *not_under_gate; /* why a gated program cannot have the term; NULL if it can */

    const char *column; /* a number's heading in `gpuarbctl status`; NULL for no column */
    bool always_shown;  /* the column appears even if no queue has the term */

    /* The option of `set`, `run` and `replay --set`. The name is NULL if the term has none. */
    struct {
        const char *name, *value, *help; /* as in struct command_option */
        const char *negated_help;        /* for a flag's --no-NAME */
    } option;
};

extern const struct contract_term contract_terms[TERMS_TOTAL];

/* NOLINTBEGIN(bugprone-macro-parentheses): term declares a variable. */
#define for_each_term(term)                                                                        \
    for (const struct contract_term *term = contract_terms; term < contract_terms + TERMS_TOTAL;   \
         term++)
/* NOLINTEND(bugprone-macro-parentheses) */

int64_t term_get(const struct contract_term *term, const struct contract *contract);
void term_set(const struct contract_term *term, struct contract *contract, int64_t value);

/* Returns NULL if the value is not one of the choice's. */
const char *term_choice_name(const struct contract_term *term, int64_t value);

/* Refuses a value outside the term's range. 0 always passes. */
int term_check(const struct contract_term *term, int64_t value, struct reason *why);

void terms_copy(struct contract *to, const struct contract *from, term_bits terms);

/* Copies the terms that the queues of a group share. */
void contract_copy_shared(struct contract *to, const struct contract *from);

/* Refuses a contract that no device could honour. Admission to a device is the arbiter's job. */
int contract_check(const struct contract *contract, struct reason *why);

/* A count of CUs and a mask are two ways to confine a queue, and a contract may use only one. */
static inline bool term_confines(const struct contract_term *term)
{
    return term->id == TERM_CUS || term->id == TERM_CU_MASK;
}

/* The time within which a reservation's budget is served, from the start of its period. */
static inline int64_t contract_window(const struct contract *contract)
{
    return contract->deadline_ns ? MIN(contract->deadline_ns, contract->period_ns)
                                 : contract->period_ns;
}
