/* The commands that act on live runs, queues and tenants: set, pause, resume, cancel and evict. */
#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "client/ctl/contract.h"
#include "client/ctl/evictions.h"
#include "client/ctl/status.h"
#include "client/ctl/tenant_names.h"
#include "client/status/adjust.h"
#include "client/status/query.h"

enum {
    OPTION_TENANT,
    OPTION_FIRST_TERM,
};

#define SET_OPTION_COUNT (OPTION_FIRST_TERM + CONTRACT_OPTIONS_MAX)
_Static_assert(SET_OPTION_COUNT <= COMMAND_OPTIONS_MAX, "raise COMMAND_OPTIONS_MAX");

static struct command_option options[SET_OPTION_COUNT] = {
    [OPTION_TENANT] = { "tenant", "NAME",
                        "act on this whole tenant, or look for TARGET only in it; NAME may be "
                        "its user's name" },
};

__attribute__((constructor)) static void take_contract_options(void)
{
    memcpy(options + OPTION_FIRST_TERM, contract_options, sizeof(contract_options));
}

static int choose_target(Gpuarb__Adjust *adjust, const struct invocation *invocation,
                         struct reason *why)
{
    const char *tenant = invocation->values[OPTION_TENANT];

    if (!tenant && !invocation->operand)
        return fail(why, -EINVAL, "%s needs a TARGET (a run, a queue or a pattern), or --tenant",
                    invocation->command->name);
    return adjust_choose(adjust, invocation->operand, tenant, why);
}

static const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

/* Says in a few words what the command reached. */
static struct reason describe_target(const Gpuarb__Adjust *adjust, const Gpuarb__Adjusted *result)
{
    size_t queues = result->n_queues, outside_runs = 0;
    struct reason title;

    for (size_t i = 0; i < queues; i++)
        outside_runs += !result->queues[i]->run;
    if (adjust->which_case == GPUARB__ADJUST__WHICH__NOT_SET)
        reason_set(&title, "tenant %s (%zu queue%s)", adjust->tenant, queues, plural(queues));
    else if (result->n_runs == 1 && !outside_runs)
        reason_set(&title, "run %s (id %" PRIu64 ", %zu queue%s)", result->runs[0]->contract->name,
                   result->runs[0]->id, queues, plural(queues));
    else if (result->n_runs)
        reason_set(&title, "%zu queue%s, including all of %zu run%s", queues, plural(queues),
                   result->n_runs, plural(result->n_runs));
    else if (queues == 1)
        reason_set(&title, "%s (id %" PRIu64 ")", result->queues[0]->asked->name,
                   result->queues[0]->granted->queue);
    else
        reason_set(&title, "%zu queues", queues);
    text_make_plain(title.text);
    return title;
}

static int print_result(const Gpuarb__Adjust *adjust, const Gpuarb__Adjusted *result,
                        struct reason *why)
{
    const struct reason title = describe_target(adjust, result);
    uint64_t pending = 0;

    for (size_t i = 0; i < result->n_queues; i++)
        pending += result->queues[i]->pending;
    switch (adjust->action_case) {
    case GPUARB__ADJUST__ACTION_SET:
        if (result->n_runs || adjust->which_case == GPUARB__ADJUST__WHICH__NOT_SET)
            printf("Changed %s.\n%s", title.text, result->n_queues ? "\n" : "");
        return result->n_queues ? status_print_contracts(result, stdout, why) : 0;
    case GPUARB__ADJUST__ACTION_CANCEL:
        printf("Cancelled %" PRIu64 " job%s of %s.\n", result->cancelled, plural(result->cancelled),
               title.text);
        return 0;
    default:
        printf("%s %s, with %" PRIu64 " job%s pending.\n",
               adjust->action_case == GPUARB__ADJUST__ACTION_PAUSE ? "Paused" : "Resumed",
               title.text, pending, plural(pending));
        return 0;
    }
}

static int report_shortfalls(const Gpuarb__Adjusted *result, struct reason *why)
{
    fflush(stdout);
    if (*result->unsaved)
        notice("a restart of gpuarbd would undo this: %s", result->unsaved);
    for (size_t i = 0; i < result->n_refusals; i++)
        notice("%s", result->refusals[i]);
    if (result->n_refusals)
        return fail(why, -EPERM, "gpuarbd refused the change for %zu of them", result->n_refusals);
    return 0;
}

static int run_adjust(const struct invocation *invocation, Gpuarb__Adjust *adjust,
                      struct reason *why)
{
    const Gpuarb__Adjusted *result;
    struct arena arena = { 0 };
    int r;

    r = tenant_resolve(invocation->socket, &adjust->tenant, &arena, why);
    if (r == 0)
        r = query_adjust(invocation->socket, adjust, &arena, &result, why);
    if (r == 0)
        r = adjust_check_result(result, why);
    if (r == 0 && adjust->action_case == GPUARB__ADJUST__ACTION_EVICT)
        r = evictions_print(result, invocation->json, why);
    else if (r == 0 && invocation->json)
        status_print_adjusted_json(result, stdout);
    else if (r == 0)
        r = print_result(adjust, result, why);
    if (r == 0)
        r = report_shortfalls(result, why);
    arena_free(&arena);
    return status_exit(r, why);
}

static int run_set(const struct invocation *invocation, struct reason *why)
{
    Gpuarb__Amendment amendment = GPUARB__AMENDMENT__INIT;
    Gpuarb__Adjust adjust = GPUARB__ADJUST__INIT;
    struct parsed_contract parsed;
    char *fields[TERMS_TOTAL];

    if (choose_target(&adjust, invocation, why) < 0 ||
        contract_parse(invocation->values + OPTION_FIRST_TERM, &parsed, why) < 0)
        return EXIT_USAGE;
    for_each_term (term)
        if (parsed.given[term->id])
            fields[amendment.n_fields++] = (char *)term->key;
    if (amendment.n_fields == 0)
        return fail(why, EXIT_USAGE, "set needs a term to change, such as --priority -10");
    amendment.contract = &parsed.message;
    amendment.fields = fields;
    adjust.action_case = GPUARB__ADJUST__ACTION_SET;
    adjust.set = &amendment;
    return run_adjust(invocation, &adjust, why);
}

static int run_plain_action(const struct invocation *invocation, Gpuarb__Adjust__ActionCase action,
                            struct reason *why)
{
    Gpuarb__Empty empty = GPUARB__EMPTY__INIT;
    Gpuarb__Adjust adjust = GPUARB__ADJUST__INIT;

    if (choose_target(&adjust, invocation, why) < 0)
        return EXIT_USAGE;
    adjust.action_case = action;
    adjust.pause = &empty; /* shares a union with the other plain actions, so it sets those too */
    return run_adjust(invocation, &adjust, why);
}

static int run_pause(const struct invocation *invocation, struct reason *why)
{
    return run_plain_action(invocation, GPUARB__ADJUST__ACTION_PAUSE, why);
}

static int run_resume(const struct invocation *invocation, struct reason *why)
{
    return run_plain_action(invocation, GPUARB__ADJUST__ACTION_RESUME, why);
}

static int run_cancel(const struct invocation *invocation, struct reason *why)
{
    return run_plain_action(invocation, GPUARB__ADJUST__ACTION_CANCEL, why);
}

static int run_evict(const struct invocation *invocation, struct reason *why)
{
    return run_plain_action(invocation, GPUARB__ADJUST__ACTION_EVICT, why);
}

const struct command set_command = {
    .name = "set",
    .operand = "TARGET",
    .operands = OPERANDS_OPTIONAL,
    .summary = "change the settings of runs or queues, given by name, id or pattern",
    .options = options,
    .option_count = SET_OPTION_COUNT,
    .examples = "  gpuarbctl set train.py --priority -10 --cap 50\n"
                "  gpuarbctl set camera --period 20ms --budget 3ms\n"
                "  gpuarbctl set 12 --cus 16 --exclusive\n"
                "  gpuarbctl set 'sweep-*' --cap none\n"
                "  gpuarbctl set --tenant uid:1001 --cap 25\n",
    .run = run_set,
};

const struct command pause_command = {
    .name = "pause",
    .operand = "TARGET",
    .operands = OPERANDS_OPTIONAL,
    .summary = "keep a run, a queue or a tenant from launching work until it is resumed",
    .options = options,
    .option_count = OPTION_FIRST_TERM,
    .examples = "  gpuarbctl pause training\n"
                "  gpuarbctl pause 'sweep-*'\n"
                "  gpuarbctl pause --tenant alice\n"
                "  gpuarbctl pause 12 --json | jq .queue.pending\n",
    .run = run_pause,
};

const struct command resume_command = {
    .name = "resume",
    .operand = "TARGET",
    .operands = OPERANDS_OPTIONAL,
    .summary = "let a paused run, queue or tenant go on",
    .options = options,
    .option_count = OPTION_FIRST_TERM,
    .examples = "  gpuarbctl resume training\n",
    .run = run_resume,
};

const struct command cancel_command = {
    .name = "cancel",
    .operand = "TARGET",
    .operands = OPERANDS_OPTIONAL,
    .summary = "cancel the pending jobs of a run, a queue or a tenant",
    .options = options,
    .option_count = OPTION_FIRST_TERM,
    .examples = "  gpuarbctl cancel training\n"
                "  gpuarbctl cancel 12 --json | jq .cancelled\n",
    .run = run_cancel,
};

const struct command evict_command = {
    .name = "evict",
    .operand = "TARGET",
    .operands = OPERANDS_OPTIONAL,
    .summary = "move a swappable program's GPU memory to the host, until it uses the GPU again",
    .options = options,
    .option_count = OPTION_FIRST_TERM,
    .examples = "  gpuarbctl evict notebook\n"
                "  gpuarbctl evict --tenant uid:1001\n"
                "  gpuarbctl evict 'sweep-*' --json | jq '[.evictions[].moved_bytes] | add'\n",
    .run = run_evict,
};
