#include "client/ctl/contract.h"

#include <string.h>

#include "base/text.h"
#include "base/units.h"
#include "core/contract.h"
#include "core/priority.h"

/* Each pair, from OPTION_CUS on, is two ways to give one term. */
enum contract_option {
    OPTION_PRIORITY,
    OPTION_DEADLINE,
    OPTION_ON_LATE,
    OPTION_PERIOD,
    OPTION_BUDGET,
    OPTION_WEIGHT,
    OPTION_CAP,
    OPTION_TIMEOUT,
    OPTION_CUS,
    OPTION_CU_MASK,
    OPTION_EXCLUSIVE,
    OPTION_NO_EXCLUSIVE,
    OPTION_OVERLAP,
    OPTION_NO_OVERLAP,
    OPTION_BUSY_POLL,
    OPTION_NO_BUSY_POLL,
};

const struct command_option contract_options[CONTRACT_OPTIONS] = {
    [OPTION_PRIORITY] = { "priority", "N", "-99 to 99; higher wins" },
    [OPTION_DEADLINE] = { "deadline", "TIME", "from each job's release, such as 5ms; or none" },
    [OPTION_ON_LATE] = { "on-late", "WHAT", "run or skip a job that waits past its deadline" },
    [OPTION_PERIOD] = { "period", "TIME", "how far apart its jobs come; or none" },
    [OPTION_BUDGET] = { "budget", "TIME", "device time reserved in every period; or none" },
    [OPTION_WEIGHT] = { "weight", "N", "1 to 10000, among its tenant's queues; none is 100" },
    [OPTION_CAP] = { "cap", "PERCENT", "the most of the device's time that it gets; or none" },
    [OPTION_TIMEOUT] = { "timeout", "TIME", "of granted time for each job; none is the daemon's" },
    [OPTION_CUS] = { "cus", "N", "confine it to this many CUs; or all" },
    [OPTION_CU_MASK] = { "cu-mask", "LIST", "confine it to these CUs, such as 0-7,16; or all" },
    [OPTION_EXCLUSIVE] = { "exclusive", NULL, "keep other queues off its CUs" },
    [OPTION_NO_EXCLUSIVE] = { "no-exclusive", NULL, "share its CUs" },
    [OPTION_OVERLAP] = { "overlap", NULL, "let lower work run beside its own" },
    [OPTION_NO_OVERLAP] = { "no-overlap", NULL, "hold lower work while it runs" },
    [OPTION_BUSY_POLL] = { "busy-poll", NULL, "spend CPU on the shortest wake-ups" },
    [OPTION_NO_BUSY_POLL] = { "no-busy-poll", NULL, "sleep when idle" },
};

static bool is_none(const char *text)
{
    return strcmp(text, "none") == 0;
}

static void name_field(struct typed_contract *typed, const char *field)
{
    typed->fields[typed->field_count++] = (char *)field;
}

bool contract_gives(const struct typed_contract *typed, const char *field)
{
    for (size_t i = 0; i < typed->field_count; i++)
        if (strcmp(typed->fields[i], field) == 0)
            return true;
    return false;
}

/* unit may follow the number. */
static int parse_number(const char *text, const char *unit, long min, long max, long *number,
                        struct reason *why)
{
    char *end;

    *number = strtol(text, &end, 10);
    if (is_none(text))
        return 0;
    if (end == text || (*end && strcmp(end, unit) != 0) || *number < min || *number > max)
        return fail(why, -EINVAL, "%s is not a whole number from %ld to %ld", text_quote(text).text,
                    min, max);
    return 0;
}

static int take_priority(struct typed_contract *typed, const char *text, struct reason *why)
{
    long priority;
    int r = parse_number(text, "", PRIORITY_MIN, PRIORITY_MAX, &priority, why);

    name_field(typed, "priority");
    typed->contract.priority = (int32_t)priority;
    return r;
}

static int parse_count(const char *text, const char *unit, long max, uint32_t *count,
                       struct reason *why)
{
    long number;
    int r = parse_number(text, unit, 1, max, &number, why);

    *count = (uint32_t)number;
    return r;
}

static int take_time(struct typed_contract *typed, const char *field, const char *text, int64_t *ns,
                     struct reason *why)
{
    name_field(typed, field);
    return is_none(text) ? 0 : parse_duration(text, ns, why);
}

static int take_on_late(struct typed_contract *typed, const char *text, struct reason *why)
{
    name_field(typed, "on_late");
    if (strcmp(text, "skip") == 0)
        typed->contract.on_late = GPUARB__ON_LATE__ON_LATE_SKIP;
    else if (strcmp(text, "run") != 0 && !is_none(text))
        return fail(why, -EINVAL, "%s is neither run nor skip", text_quote(text).text);
    return 0;
}

/* A count and a mask are one term, so that either replaces the other. */
static int take_cus(struct typed_contract *typed, bool is_mask, const char *text,
                    struct reason *why)
{
    int r;

    name_field(typed, "cus");
    name_field(typed, "cu_mask");
    if (is_none(text) || strcmp(text, "all") == 0)
        return 0;
    if (!is_mask)
        return parse_count(text, "", CU_MAX, &typed->contract.cus, why);
    r = cu_set_parse(&typed->cus, text, why);
    typed->mask.words = typed->cus.words;
    typed->mask.n_words = cu_set_word_count(&typed->cus);
    typed->contract.cu_mask = &typed->mask;
    return r;
}

static int take_flag(struct typed_contract *typed, const char *field, bool value,
                     protobuf_c_boolean *flag)
{
    name_field(typed, field);
    *flag = value;
    return 0;
}

static int take_term(struct typed_contract *typed, enum contract_option option, const char *text,
                     struct reason *why)
{
    Gpuarb__Contract *contract = &typed->contract;

    switch (option) {
    case OPTION_PRIORITY:
        return take_priority(typed, text, why);
    case OPTION_DEADLINE:
        return take_time(typed, "deadline_ns", text, &contract->deadline_ns, why);
    case OPTION_ON_LATE:
        return take_on_late(typed, text, why);
    case OPTION_PERIOD:
        return take_time(typed, "period_ns", text, &contract->period_ns, why);
    case OPTION_BUDGET:
        return take_time(typed, "budget_ns", text, &contract->budget_ns, why);
    case OPTION_WEIGHT:
        name_field(typed, "weight");
        return parse_count(text, "", WEIGHT_MAX, &contract->weight, why);
    case OPTION_CAP:
        name_field(typed, "cap");
        return parse_count(text, "%", 100, &contract->cap, why);
    case OPTION_TIMEOUT:
        return take_time(typed, "timeout_ns", text, &contract->timeout_ns, why);
    case OPTION_CUS:
    case OPTION_CU_MASK:
        return take_cus(typed, option == OPTION_CU_MASK, text, why);
    case OPTION_EXCLUSIVE:
    case OPTION_NO_EXCLUSIVE:
        return take_flag(typed, "exclusive", option == OPTION_EXCLUSIVE, &contract->exclusive);
    case OPTION_OVERLAP:
    case OPTION_NO_OVERLAP:
        return take_flag(typed, "overlap", option == OPTION_OVERLAP, &contract->overlap);
    case OPTION_BUSY_POLL:
    case OPTION_NO_BUSY_POLL:
        return take_flag(typed, "busy_poll", option == OPTION_BUSY_POLL, &contract->busy_poll);
    }
    return 0;
}

int contract_parse(const char *const *values, struct typed_contract *typed, struct reason *why)
{
    *typed = (struct typed_contract){
        .contract = GPUARB__CONTRACT__INIT,
        .mask = GPUARB__CU_MASK__INIT,
    };
    for (unsigned i = OPTION_CUS; i < CONTRACT_OPTIONS; i += 2)
        if (values[i] && values[i + 1])
            return fail(why, -EINVAL, "give --%s or --%s, not both", contract_options[i].name,
                        contract_options[i + 1].name);
    for (unsigned i = 0; i < CONTRACT_OPTIONS; i++) {
        int r = values[i] ? take_term(typed, i, values[i], why) : 0;

        if (r < 0)
            return fail_in(why, r, "--%s", contract_options[i].name);
    }
    return 0;
}
