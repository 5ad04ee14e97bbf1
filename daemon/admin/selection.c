#include "daemon/admin/selection.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

struct criteria {
    const struct client *client;
    const char *tenant; /* empty: any */
    enum {
        BY_ID,
        BY_NAME,
        BY_PATTERN,
    } by;
    uint64_t id;
    const char *name;
};

static bool matches(const struct criteria *criteria, const struct tenant *tenant, uint64_t id,
                    const char *name)
{
    if (!client_oversees(criteria->client, tenant) ||
        (*criteria->tenant && strcmp(criteria->tenant, tenant->name) != 0))
        return false;
    if (criteria->by == BY_ID)
        return id == criteria->id;
    if (criteria->by == BY_NAME)
        return strcmp(criteria->name, name) == 0;
    return fnmatch(criteria->name, name, 0) == 0;
}

static bool run_matches(const struct criteria *criteria, const struct tenant_run *run)
{
    return run && run_has_begun(run) && matches(criteria, run->tenant, run->number, run->name);
}

/* Returns the number of matches. A queue does not count as a match beside its own run. */
static size_t collect(const struct criteria *criteria, struct selection *selection)
{
    struct daemon *daemon = criteria->client->daemon;
    struct selected *end = selection->items;
    size_t with_runs = 0;

    list_for_each (run, &daemon->runs, struct tenant_run, in_daemon)
        if (run_matches(criteria, run))
            *end++ = (struct selected){ SELECTED_RUN, run->number };
    for (struct queue *queue = queue_after(daemon, 0); queue;
         queue = queue_after(daemon, queue->object.id)) {
        const struct client *owner = queue->object.client;

        if (queue->closed)
            continue;
        if (run_matches(criteria, owner->run)) {
            *end++ = (struct selected){ SELECTED_WITH_RUN, queue->object.id };
            with_runs++;
        } else if (matches(criteria, owner->tenant, queue->object.id, queue->name)) {
            *end++ = (struct selected){ SELECTED_QUEUE, queue->object.id };
        }
    }
    selection->count = (size_t)(end - selection->items);
    return selection->count - with_runs;
}

static bool knows_tenant(const struct client *client, const char *name)
{
    list_for_each (stats, &client->daemon->tenant_stats, struct tenant_stats, in_daemon)
        if (client_oversees(client, stats->tenant) && strcmp(stats->name, name) == 0)
            return true;
    return client->administers && adjustment_of_tenant(client->daemon, name);
}

static int find_by_name(struct criteria *criteria, struct selection *selection, struct reason *why)
{
    const char *name = criteria->name;
    size_t count = collect(criteria, selection);

    if (count > 1)
        return fail(why, -ENOTUNIQ, "%zu %s are named %s: give the id of one, or a pattern for all",
                    count, selection->items[0].kind == SELECTED_RUN ? "runs or queues" : "queues",
                    text_quote(name).text);
    if (count == 1)
        return 0;
    if (strpbrk(name, "*?[")) {
        criteria->by = BY_PATTERN;
        if (collect(criteria, selection))
            return 0;
        return fail(why, -ENOENT, "no queue or run matches %s", text_quote(name).text);
    }
    return fail(why, -ENOENT, "there is no queue %s, and no such run%s", text_quote(name).text,
                knows_tenant(criteria->client, name) ? "; to name that tenant, use --tenant" : "");
}

int selection_find(struct request *request, struct selection *selection)
{
    const Gpuarb__Adjust *adjust = request->message->adjust;
    struct criteria criteria = { request->client, adjust->tenant, BY_PATTERN, .name = "*" };
    struct daemon *daemon = request->client->daemon;
    struct reason *why = &request->why;

    *selection = (struct selection){
        .items = malloc((list_length(&daemon->runs) + daemon->queues.count + 1) *
                        sizeof(*selection->items)),
    };
    if (!selection->items)
        return fail_no_memory(why);
    if (*adjust->tenant && !knows_tenant(request->client, adjust->tenant))
        return fail(why, -ENOENT, "there is no tenant %s", text_quote(adjust->tenant).text);

    switch (adjust->which_case) {
    case GPUARB__ADJUST__WHICH_NAME:
        if (strlen(adjust->name) > NAME_MAX_BYTES)
            return fail(why, -ENOENT, "no name is longer than %d bytes", NAME_MAX_BYTES);
        criteria.by = BY_NAME;
        criteria.name = adjust->name;
        return find_by_name(&criteria, selection, why);
    case GPUARB__ADJUST__WHICH_QUEUE:
        criteria.by = BY_ID;
        criteria.id = adjust->queue;
        if (collect(&criteria, selection))
            return 0;
        return fail(why, -ENOENT, "there is no queue %ju, and no such run",
                    (uintmax_t)adjust->queue);
    default:
        if (!*adjust->tenant)
            return fail(why, -EINVAL, "give an id, a name or a tenant");
        snprintf(selection->tenant, sizeof(selection->tenant), "%s", adjust->tenant);
        collect(&criteria, selection);
        return 0;
    }
}

void selection_of_run(const struct client *client, uint64_t id, struct selection *selection)
{
    collect(&(struct criteria){ client, "", BY_ID, .id = id }, selection);
}
