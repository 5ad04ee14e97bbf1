#include "client/lab/replay/live_groups.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/hash.h"
#include "client/common/run_environment.h"
#include "client/ctl/command.h"
#include "client/status/query.h"
#include "proto/contract_message.h"

/* A process can be in only one run, so the queue's class counts only if it has no other. */
static const struct trace_run *run_of(const struct live_groups *groups, size_t queue)
{
    const struct trace_queue *traced = &groups->plan->trace.queues[queue];

    return traced->run ? traced->run : traced->class_run;
}

static int find_first_queues(struct live_groups *groups, struct reason *why)
{
    const struct trace *trace = &groups->plan->trace;
    struct map firsts = { 0 };
    int r = 0;

    for (size_t i = 0; r == 0 && i < trace->queue_count; i++) {
        uint64_t key = hash_mix((uintptr_t)run_of(groups, i), trace->queues[i].tenant) | 1;
        const struct trace_queue *first = map_get(&firsts, key);

        groups->group_of[i] = first ? (size_t)(first - trace->queues) : i;
        if (!run_of(groups, i))
            groups->group_of[i] = NO_GROUP;
        else if (!first && map_put(&firsts, key, &trace->queues[i]) < 0)
            r = fail_no_memory(why);
    }
    map_clear(&firsts);
    return r;
}

enum {
    NEEDED = 1, /* a queue that is alone in its run, and stands for it, has the terms itself */
    IMPOSSIBLE = 2,
};

/* Sets the marks of each group's first queue. */
static void mark_groups(const struct live_groups *groups, const size_t *process_of, uint8_t *marks)
{
    const struct trace *trace = &groups->plan->trace;

    for (size_t i = 0; i < trace->queue_count; i++) {
        size_t group = groups->group_of[i];

        if (group == NO_GROUP)
            continue;
        marks[group] |= group != i || !trace->queues[i].stands_for_run ? NEEDED : 0;
        marks[group] |= run_environment()->id[0] ? IMPOSSIBLE : 0;
        for (size_t other = 0; other < trace->queue_count; other++)
            if (process_of[other] == process_of[i] && groups->group_of[other] != group)
                marks[group] |= IMPOSSIBLE;
    }
}

int live_groups_form(struct live_groups *groups, const struct replay_plan *plan,
                     const size_t *process_of, struct reason *why)
{
    size_t count = plan->trace.queue_count;
    uint8_t *marks = calloc(count, sizeof(*marks));
    int r;

    *groups = (struct live_groups){ plan, .group_of = calloc(count, sizeof(*groups->group_of)) };
    r = marks && groups->group_of ? find_first_queues(groups, why) : fail_no_memory(why);
    if (r == 0 && getentropy(&groups->nonce, sizeof(groups->nonce)) < 0)
        r = fail_errno(why, "cannot make an id for a run");
    if (r == 0)
        mark_groups(groups, process_of, marks);
    for (size_t i = 0; r == 0 && i < count; i++) {
        if (marks[i] == (NEEDED | IMPOSSIBLE))
            notice("run \"%s\": its queues cannot share its terms, because %s; use --simulate",
                   run_of(groups, i)->name,
                   run_environment()->id[0] ? "this replay is inside a run"
                                            : "their processes also play other queues");
        if (groups->group_of[i] != NO_GROUP && marks[groups->group_of[i]] != NEEDED)
            groups->group_of[i] = NO_GROUP;
    }
    free(marks);
    return r;
}

static void name_group(const struct live_groups *groups, size_t group,
                       char name[NAME_MAX_BYTES + 1])
{
    snprintf(name, NAME_MAX_BYTES + 1, "replay-%08" PRIx32 "-%zu", (uint32_t)groups->nonce, group);
}

/* Setting the budget's window later would also change the period and the deadline of each queue. */
int live_groups_enter(const struct live_groups *groups, size_t queue, struct reason *why)
{
    size_t group = groups->group_of[queue];
    char id[RUN_ID_LENGTH + 1], terms[CONTRACT_TEXT_BYTES];
    struct written_contract written = { 0 };
    struct reason unused; /* only the class matters to the library */

    if (group == NO_GROUP)
        return 0;
    contract_text_parse(run_environment()->terms, &written, &unused);
    written.given = TERM_BIT(TERM_PERIOD) | TERM_BIT(TERM_DEADLINE);
    written.terms = run_of(groups, group)->contract;
    name_group(groups, group, written.name);
    contract_text_format(&written, terms);
    snprintf(id, sizeof(id), "%016" PRIx64 "%016zx", groups->nonce, group);
    if (setenv(RUN_ID_VARIABLE, id, true) < 0 || setenv(CONTRACT_VARIABLE, terms, true) < 0)
        return fail_no_memory(why);
    return 0;
}

/* Asks as `gpuarbctl set` does. */
static int set_terms(const struct live_groups *groups, size_t group, struct contract terms,
                     const char *socket, struct reason *why)
{
    Gpuarb__Amendment amendment = GPUARB__AMENDMENT__INIT;
    Gpuarb__Contract message = GPUARB__CONTRACT__INIT;
    Gpuarb__Adjust adjust = GPUARB__ADJUST__INIT;
    const char *fields[TERMS_TOTAL];
    const Gpuarb__Adjusted *adjusted;
    char name[NAME_MAX_BYTES + 1];
    struct arena arena = { 0 };
    Gpuarb__CuMask mask;
    int r;

    for_each_term (term)
        if (term->shared && term_get(term, &terms))
            fields[amendment.n_fields++] = term->key;
    if (amendment.n_fields == 0)
        return 0;
    name_group(groups, group, name);
    contract_to_message(&terms, &message, &mask);
    amendment.contract = &message;
    amendment.fields = (char **)fields;
    adjust.which_case = GPUARB__ADJUST__WHICH_NAME;
    adjust.name = name;
    adjust.action_case = GPUARB__ADJUST__ACTION_SET;
    adjust.set = &amendment;
    r = query_adjust(socket, &adjust, &arena, &adjusted, why);
    arena_free(&arena);
    return r;
}

/* The runs of a recording did not all exist at once, so their claims may not fit together. */
static int apply_terms(const struct live_groups *groups, size_t group, const char *socket,
                       struct reason *why)
{
    const struct trace_run *run = run_of(groups, group);
    struct contract terms = run->contract;
    int r = set_terms(groups, group, terms, socket, why);

    if (r < 0 && plan_is_recorded(groups->plan, group)) {
        notice("run \"%s\" goes without its budget and minimum: %s", run->name, why->text);
        terms.budget_ns = terms.min = 0;
        r = set_terms(groups, group, terms, socket, why);
    }
    return r < 0 ? fail_in(why, r, "run \"%s\"", run->name) : 0;
}

int live_groups_apply_terms(const struct live_groups *groups, const char *socket,
                            struct reason *why)
{
    int r = 0;

    for (size_t i = 0; r == 0 && i < groups->plan->trace.queue_count; i++)
        if (groups->group_of[i] == i)
            r = apply_terms(groups, i, socket, why);
    return r;
}
