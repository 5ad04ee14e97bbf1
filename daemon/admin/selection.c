#include "daemon/admin/selection.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool may_select(const struct criteria *criteria, const struct tenant *tenant)
{
    return client_oversees(criteria->client, tenant) &&
           (!*criteria->tenant || strcmp(criteria->tenant, tenant->name) == 0);
}

static bool matches(const struct criteria *criteria, const struct tenant *tenant, uint64_t id,
                    const char *name)
{
    if (!may_select(criteria, tenant))
        return false;
    if (criteria->by == BY_ID)
        return id == criteria->id;
    if (criteria->by == BY_NAME)
        return strcmp(criteria->name, name) == 0;
    return criteria->by == BY_TENANT || fnmatch(criteria->name, name, 0) == 0;
}

static bool run_matches(const struct criteria *criteria, const struct tenant_run *run)
{
    return run && run_has_begun(run) && matches(criteria, run->tenant, run->number, run->name);
}

/* Selects the runs at once. A queue that opens during the search is left out. */
static int begin_search(struct selection *selection, struct reason *why)
{
    struct daemon *daemon = selection->criteria.client->daemon;

    free(selection->items);
    selection->items =
        malloc((list_length(&daemon->runs) + daemon->queues.count + 1) * sizeof(*selection->items));
    if (!selection->items)
        return fail_no_memory(why);
    selection->count = selection->with_runs = 0;
    selection->passed_id = 0;
    selection->last_id = daemon->last_id;
    list_for_each (run, &daemon->runs, struct tenant_run, in_daemon)
        if (run_matches(&selection->criteria, run))
            selection->items[selection->count++] = (struct selected){ SELECTED_RUN, run->number };
    return 0;
}

static void consider_as_meant(struct selection *selection, const char *name)
{
    struct guess *guess = &selection->guess;

    guess->word = selection->criteria.name;
    guess_consider(guess, name);
    if (guess->best != name)
        return;
    snprintf(selection->closest, sizeof(selection->closest), "%s", name);
    guess->best = selection->closest;
}

static void select_if_matching(struct selection *selection, const struct queue *queue)
{
    const struct client *owner = queue->object.client;
    uint64_t id = queue->object.id;

    if (run_matches(&selection->criteria, owner->run)) {
        selection->items[selection->count++] = (struct selected){ SELECTED_WITH_RUN, id };
        selection->with_runs++;
    } else if (matches(&selection->criteria, owner->tenant, id, queue->name)) {
        selection->items[selection->count++] = (struct selected){ SELECTED_QUEUE, id };
    } else if (selection->criteria.by == BY_NAME &&
               may_select(&selection->criteria, owner->tenant)) {
        consider_as_meant(selection, queue->name);
    }
}

static bool knows_tenant(const struct client *client, const char *name)
{
    list_for_each (stats, &client->daemon->tenant_stats, struct tenant_stats, in_daemon)
        if (client_oversees(client, stats->tenant) && strcmp(stats->name, name) == 0)
            return true;
    return client->administers && adjustment_of_tenant(client->daemon, name);
}

/* People try a user's or a service's own name, so the refusal shows what tenants are called. */
static int refuse_tenant(const struct client *client, const char *name, struct reason *why)
{
    struct reason known = { "" };

    list_for_each (stats, &client->daemon->tenant_stats, struct tenant_stats, in_daemon) {
        if (strlen(known.text) > sizeof(known.text) / 3) {
            reason_set(&known, "%s, ...", known.text);
            break;
        }
        if (client_oversees(client, stats->tenant))
            reason_set(&known, "%s%s %s", known.text, *known.text ? "," : "; the tenants are",
                       text_quote(stats->name).text);
    }
    return fail(why, -ENOENT, "there is no tenant %s%s", text_quote(name).text, known.text);
}

/* A name that nothing has is tried again as a pattern. */
static int conclude_by_name(struct selection *selection, size_t count, struct reason *why)
{
    struct criteria *criteria = &selection->criteria;
    const char *name = criteria->name;
    struct reason hint = { "`gpuarbctl status` lists a program once it has used the GPU" };

    if (count > 1)
        return fail(why, -ENOTUNIQ,
                    "%zu %s are named %s: give an id from `gpuarbctl status`, or a pattern for all",
                    count, selection->items[0].kind == SELECTED_RUN ? "runs or queues" : "queues",
                    text_quote(name).text);
    if (count == 1)
        return 0;
    if (strpbrk(name, "*?[")) {
        criteria->by = BY_PATTERN;
        return begin_search(selection, why) < 0 ? -ENOMEM : REQUEST_UNFINISHED;
    }
    if (knows_tenant(criteria->client, name))
        reason_set(&hint, "to name that tenant, use --tenant");
    else if (selection->guess.best)
        reason_set(&hint, "did you mean %s?", text_quote(selection->guess.best).text);
    return fail(why, -ENOENT, "there is no queue or run %s; %s", text_quote(name).text, hint.text);
}

/* A queue does not count as a match beside its own run. */
static int conclude(struct selection *selection, struct reason *why)
{
    const struct criteria *criteria = &selection->criteria;
    size_t count = selection->count - selection->with_runs;

    if (criteria->by == BY_NAME)
        return conclude_by_name(selection, count, why);
    if (count || criteria->by == BY_TENANT)
        return 0;
    if (criteria->by == BY_PATTERN)
        return fail(why, -ENOENT, "no queue or run matches %s", text_quote(criteria->name).text);
    return fail(
        why, -ENOENT,
        "there is no queue or run %ju; `gpuarbctl status` lists their ids, which are not pids",
        (uintmax_t)criteria->id);
}

int selection_continue(struct selection *selection, struct reason *why)
{
    const struct queue *queue =
        queue_after(selection->criteria.client->daemon, selection->passed_id);

    if (!queue || queue->object.id > selection->last_id)
        return conclude(selection, why);
    selection->passed_id = queue->object.id;
    if (!queue->closed)
        select_if_matching(selection, queue);
    return REQUEST_UNFINISHED;
}

int selection_begin(struct request *request, struct selection *selection)
{
    const Gpuarb__Adjust *adjust = request->message->adjust;
    struct criteria *criteria = &selection->criteria;
    struct reason *why = &request->why;

    *selection = (struct selection){ .criteria.client = request->client };
    if (*adjust->tenant && !knows_tenant(request->client, adjust->tenant))
        return refuse_tenant(request->client, adjust->tenant, why);
    snprintf(criteria->tenant, sizeof(criteria->tenant), "%s", adjust->tenant);

    switch (adjust->which_case) {
    case GPUARB__ADJUST__WHICH_NAME:
        if (strlen(adjust->name) > NAME_MAX_BYTES)
            return fail(why, -ENOENT, "no name is longer than %d bytes", NAME_MAX_BYTES);
        criteria->by = BY_NAME;
        snprintf(criteria->name, sizeof(criteria->name), "%s", adjust->name);
        break;
    case GPUARB__ADJUST__WHICH_QUEUE:
        criteria->by = BY_ID;
        criteria->id = adjust->queue;
        break;
    default:
        if (!*adjust->tenant)
            return fail(why, -EINVAL, "give an id, a name or a tenant");
        criteria->by = BY_TENANT;
        snprintf(selection->tenant, sizeof(selection->tenant), "%s", adjust->tenant);
    }
    return begin_search(selection, why);
}

int selection_begin_with_run(struct selection *selection, uint64_t id, struct reason *why)
{
    selection->criteria = (struct criteria){ selection->criteria.client, .by = BY_ID, .id = id };
    return begin_search(selection, why);
}
