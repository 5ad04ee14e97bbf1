/* The commands that act on a live queue: set, pause, resume and cancel. */
#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "client/ctl/contract.h"
#include "client/ctl/query.h"
#include "client/ctl/status.h"
#include "proto/limits.h"

/* The word is an id if it is a number exactly as status prints one. Anything else is a name. */
static int choose_queue(Gpuarb__Adjust *adjust, const char *word, struct reason *why)
{
    char canonical[24];
    uint64_t id = strtoull(word, NULL, 10);

    snprintf(canonical, sizeof(canonical), "%" PRIu64, id);
    if (strcmp(word, canonical) == 0) {
        adjust->which_case = GPUARB__ADJUST__WHICH_QUEUE;
        adjust->queue = id;
        return 0;
    }
    if (!*word || strlen(word) > NAME_MAX_BYTES || !text_is_plain(word))
        return fail(why, -EINVAL, "%s cannot be a queue's name or id", text_quote(word).text);
    adjust->which_case = GPUARB__ADJUST__WHICH_NAME;
    adjust->name = (char *)word;
    return 0;
}

static const char *jobs_word(uint64_t count)
{
    return count == 1 ? "job" : "jobs";
}

static int print_result(Gpuarb__Adjust__ActionCase action, const Gpuarb__Adjusted *result,
                        bool json, struct reason *why)
{
    const Gpuarb__QueueStatus *queue = result->queue;
    char title[NAME_MAX_BYTES + 32];

    if (json) {
        status_print_adjusted_json(result, stdout);
        return 0;
    }
    if (action == GPUARB__ADJUST__ACTION_SET)
        return status_print_contract(result->queue, stdout, why);

    snprintf(title, sizeof(title), "%s (id %" PRIu64 ")", queue->asked->name,
             queue->granted->queue);
    text_make_plain(title);
    if (action == GPUARB__ADJUST__ACTION_CANCEL)
        printf("Cancelled %" PRIu64 " %s of %s.\n", result->cancelled, jobs_word(result->cancelled),
               title);
    else
        printf("%s %s, with %" PRIu64 " %s pending.\n",
               action == GPUARB__ADJUST__ACTION_PAUSE ? "Paused" : "Resumed", title, queue->pending,
               jobs_word(queue->pending));
    return 0;
}

static int run_adjust(const struct invocation *invocation, Gpuarb__Adjust *adjust,
                      struct reason *why)
{
    const Gpuarb__Adjusted *result;
    struct arena arena = { 0 };
    int r;

    if (choose_queue(adjust, invocation->operand, why) < 0)
        return EXIT_USAGE;
    r = query_adjust(invocation->socket, adjust, &arena, &result, why);
    if (r == 0)
        r = status_check_queue(result->queue, why);
    if (r == 0)
        r = print_result(adjust->action_case, result, invocation->json, why);
    arena_free(&arena);
    return status_exit(r, why);
}

static int run_set(const struct invocation *invocation, struct reason *why)
{
    Gpuarb__Amendment amendment = GPUARB__AMENDMENT__INIT;
    Gpuarb__Adjust adjust = GPUARB__ADJUST__INIT;
    struct parsed_contract parsed;
    char *fields[TERMS_TOTAL];

    if (contract_parse(invocation->values, &parsed, why) < 0)
        return EXIT_USAGE;
    for_each_term (term)
        if (parsed.given[term->id])
            fields[amendment.n_fields++] = (char *)term->key;
    if (amendment.n_fields == 0)
        return fail(why, EXIT_USAGE, "set needs a term to change, such as --priority 10");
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

    adjust.action_case = action;
    adjust.pause = &empty; /* shares a union with resume and cancel, so it sets those too */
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

const struct command set_command = {
    .name = "set",
    .operand = "QUEUE",
    .summary = "change terms of a live queue, given by its name or id",
    .options = contract_options,
    .option_count = CONTRACT_OPTIONS_MAX,
    .examples = "  gpuarbctl set camera --priority 50 --deadline 5ms\n"
                "  gpuarbctl set camera --period 20ms --budget 3ms\n"
                "  gpuarbctl set 12 --cus 16 --exclusive\n"
                "  gpuarbctl set training --cap none --cus all\n",
    .run = run_set,
};

const struct command pause_command = {
    .name = "pause",
    .operand = "QUEUE",
    .summary = "launch no more of a queue's work until it is resumed",
    .examples = "  gpuarbctl pause training\n"
                "  gpuarbctl pause 12 --json | jq .queue.pending\n",
    .run = run_pause,
};

const struct command resume_command = {
    .name = "resume",
    .operand = "QUEUE",
    .summary = "let a paused queue go on",
    .examples = "  gpuarbctl resume training\n",
    .run = run_resume,
};

const struct command cancel_command = {
    .name = "cancel",
    .operand = "QUEUE",
    .summary = "cancel a queue's pending jobs, and leave it open",
    .examples = "  gpuarbctl cancel training\n"
                "  gpuarbctl cancel 12 --json | jq .cancelled\n",
    .run = run_cancel,
};
