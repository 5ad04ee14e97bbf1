#include "client/lab/replay/override.h"

#include <ctype.h>
#include <fnmatch.h>
#include <math.h>
#include <string.h>

#include "base/json.h"
#include "base/text.h"
#include "client/ctl/contract.h"
#include "client/lab/trace/namesakes.h"

struct override {
    const char *pattern;
    const char *values[CONTRACT_OPTIONS_MAX];
    const char *device, *tenant;
    struct parsed_contract parsed;
};

/* Splits off the next term. A comma before a digit is part of a list of CUs, not a separator. */
static char *next_term(char **rest)
{
    char *term = *rest, *comma = term ? strchr(term, ',') : NULL;

    while (comma && isdigit((unsigned char)comma[1]))
        comma = strchr(comma + 1, ',');
    if (comma)
        *comma++ = '\0';
    *rest = comma;
    return term;
}

static int take_term(struct override *override, char *value, struct reason *why)
{
    char *key = strsep(&value, "=");
    struct guess guess = { .word = key };
    const char **slot = NULL;
    bool is_flag = false;

    for (char *underscore = key; (underscore = strchr(underscore, '_'));)
        *underscore = '-';
    if (strcmp(key, "device") == 0)
        slot = &override->device;
    if (strcmp(key, "tenant") == 0)
        slot = &override->tenant;
    for (size_t i = 0; !slot && i < CONTRACT_OPTIONS_MAX && contract_options[i].name; i++) {
        guess_consider(&guess, contract_options[i].name);
        if (strcmp(key, contract_options[i].name) == 0) {
            slot = &override->values[i];
            is_flag = !contract_options[i].value;
        }
    }
    if (!slot && guess.best)
        return fail(why, -EINVAL, "unknown term %s: did you mean %s?", text_quote(key).text,
                    guess.best);
    if (!slot)
        return fail(why, -EINVAL, "unknown term %s", text_quote(key).text);
    if (is_flag ? value != NULL : !value || !*value)
        return fail(why, -EINVAL, "%s %s", key, is_flag ? "takes no value" : "needs a value");
    if (!is_flag && (strlen(value) > 4096 || !text_is_plain(value)))
        return fail(why, -EINVAL, "%s has a control character, or is too long", key);
    *slot = is_flag ? "" : value;
    return 0;
}

static bool is_too_long(const char *name)
{
    return name && strlen(name) > NAME_MAX_BYTES;
}

/*
 * A queue's name may contain colons, so the terms start after the last colon. A tenant's name may
 * contain colons too, so those after "tenant=" do not count.
 */
static int parse(struct override *override, char *text, struct reason *why)
{
    char *rest = memrchr(text, ':', strlen(text)), *tenant = strstr(text, "tenant=");
    int r = 0;

    if (tenant && rest > tenant)
        rest = memrchr(text, ':', (size_t)(tenant - text));
    if (!rest || rest == text || !rest[1])
        return fail(why, -EINVAL, "expected QUEUE:TERM=VALUE,..., such as camera:priority=50");
    *rest++ = '\0';
    *override = (struct override){ .pattern = text };
    for (char *term; r == 0 && (term = next_term(&rest));)
        r = take_term(override, term, why);
    if (r == 0 && (is_too_long(override->device) || is_too_long(override->tenant)))
        r = fail(why, -EINVAL, "a name takes at most %d bytes", NAME_MAX_BYTES);
    return r < 0 ? r : contract_parse(override->values, &override->parsed, why);
}

static void amend_contract(struct contract *contract, const struct parsed_contract *parsed)
{
    for_each_term (term)
        if (parsed->given[term->id])
            term_set(term, contract, term_get(term, &parsed->terms));
    if (parsed->given[TERM_CU_MASK])
        contract->mask = parsed->terms.mask;
}

/*
 * A job's own term would hide the queue's new one, so an override removes that term from the jobs.
 */
static void clear_own_terms(struct trace *trace, size_t queue, const struct override *override)
{
    const bool *given = override->parsed.given;

    for (size_t i = 0; i < trace->series_count; i++) {
        struct trace_terms *terms = &trace->series[i].terms;

        if (trace->series[i].queue != queue)
            continue;
        terms->has_priority &= !given[TERM_PRIORITY];
        terms->deadline_ns = given[TERM_DEADLINE] ? 0 : terms->deadline_ns;
        terms->cus = given[TERM_CUS] ? 0 : terms->cus;
        terms->cu_mask = given[TERM_CU_MASK] ? NULL : terms->cu_mask;
    }
}

static int move_to_tenant(struct trace *trace, struct trace_queue *queue, const char *name,
                          struct reason *why)
{
    bool to_default = strcmp(name, "none") == 0;
    struct trace_tenant tenant = { 0 };

    queue->tenant = to_default ? 0 : trace_find_tenant(trace, name);
    if (to_default || queue->tenant)
        return 0;
    queue->tenant = trace->tenant_count + 1;
    snprintf(tenant.name, sizeof(tenant.name), "%s", name);
    return trace_add_tenant(trace, &tenant, why);
}

static int amend_queue(struct trace *trace, size_t index, const struct override *override,
                       struct reason *why)
{
    struct trace_queue *queue = &trace->queues[index];

    amend_contract(&queue->contract, &override->parsed);
    trace_spread_run_terms(trace, index);
    if (queue->stands_for_run)
        queue->run->contract = trace_run_terms(&queue->contract);
    clear_own_terms(trace, index, override);
    if (override->device)
        snprintf(queue->device, sizeof(queue->device), "%s", override->device);
    return override->tenant ? move_to_tenant(trace, queue, override->tenant, why) : 0;
}

/* Only the file that has the queue can have its restarts, so this looks in that file's trace. */
static int amend_with_restarts(struct replay_plan *plan, size_t index,
                               const struct override *override, struct reason *why)
{
    const struct trace *source = plan->source_count ? plan->sources : &plan->trace;
    size_t offset = 0;
    bool *restarts;
    int r = 0;

    while (index >= offset + source->queue_count)
        offset += source++->queue_count;
    if (namesakes_first(source, &source->queues[index - offset]) != &source->queues[index - offset])
        return amend_queue(&plan->trace, index, override, why);
    restarts = namesakes_mark_restarts(source, &source->queues[index - offset]);
    if (!restarts)
        return fail_no_memory(why);
    for (size_t i = 0; r == 0 && i < source->queue_count; i++)
        r = restarts[i] ? amend_queue(&plan->trace, offset + i, override, why) : 0;
    free(restarts);
    return r;
}

static int amend_matches(struct replay_plan *plan, const struct override *override,
                         struct reason *why)
{
    struct trace *trace = &plan->trace;
    const struct trace_queue *named = trace_find_queue(trace, override->pattern);
    bool matched = false;
    int r = 0;

    if (named)
        return amend_with_restarts(plan, (size_t)(named - trace->queues), override, why);
    named = namesakes_find_number_one(trace, override->pattern);
    if (named)
        return amend_queue(trace, (size_t)(named - trace->queues), override, why);
    for (size_t i = 0; r == 0 && i < trace->queue_count; i++) {
        if (fnmatch(override->pattern, trace->queues[i].name, 0) == 0) {
            r = amend_queue(trace, i, override, why);
            matched = true;
        }
    }
    if (matched)
        return r;
    reason_set(why, "there is no queue %s", text_quote(override->pattern).text);
    for (size_t i = 0; i < trace->queue_count; i++)
        reason_set(why, "%s, %s\"%s\"", why->text, i ? "" : "only ", trace->queues[i].name);
    return -ENOENT;
}

int override_terms(struct replay_plan *plan, const char *text, struct reason *why)
{
    char *copy = strdup(text);
    struct override override;
    int r = copy ? parse(&override, copy, why) : fail_no_memory(why);

    if (r == 0 && plan) {
        const bool *given = override.parsed.given;

        plan->claims_must_fit |=
            given[TERM_BUDGET] || given[TERM_CUS] || given[TERM_CU_MASK] || given[TERM_EXCLUSIVE];
        r = amend_matches(plan, &override, why);
    }
    free(copy);
    return r < 0 ? fail_in(why, r, "--set %s", text_quote(text).text) : 0;
}

/*
 * Divides a time by the speed. A positive time never becomes 0, because 0 often means none. Returns
 * false if the result is too long for a trace.
 */
static bool scale_time(int64_t *ns, double speed)
{
    double faster = round((double)*ns / speed);

    if (faster > (double)JSON_INTEGER_MAX)
        return false;
    *ns = MAX((int64_t)faster, *ns > 0);
    return true;
}

static bool scale_runs(const struct trace *trace, double speed)
{
    struct trace_run *run;
    bool fits = true;

    for (size_t cursor = 0; (run = map_next(&trace->runs_by_name, &cursor));)
        fits &= scale_time(&run->contract.period_ns, speed);
    return fits;
}

int override_speed(struct replay_plan *plan, double speed, struct reason *why)
{
    struct trace *trace = &plan->trace;
    bool fits = scale_runs(trace, speed);

    for (size_t i = 0; i < plan->source_count; i++)
        fits &= scale_runs(&plan->sources[i], speed);
    for (size_t i = 0; i < trace->queue_count; i++)
        fits &= scale_time(&trace->queues[i].contract.period_ns, speed);
    for (struct trace_series *series = trace->series; series < trace->series + trace->series_count;
         series++) {
        struct planned_job last = { series, plan_laps(plan, series->queue).count - 1,
                                    series->count - 1 };
        int64_t end_ns = MAX(plan_release_ns(plan, last), MAX(series->until_ns, plan->length_ns));

        fits &= scale_time(&series->think_ns, speed) && scale_time(&end_ns, speed);
    }
    plan->speed = speed;
    return fits ? 0 : fail(why, -ERANGE, "at that --speed the trace would last more than 104 days");
}
