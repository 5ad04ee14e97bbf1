#include "daemon/usage/query.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "daemon/usage/file.h"

/* A uid in a container or a pod need not be that of the machine's user with the same number. */
static bool is_user_of_machine(struct client *client)
{
    const struct engine_workload *workload = &client->tenant->stats->workload;

    if (*workload->id)
        return workload->engine == ENGINE_SLURM && workload->job.uid == client->identity.peer.uid;
    return !*client->socket_class && identity_in_our_container(&client->identity);
}

int usage_query_new(struct request *request, struct usage_query **query)
{
    const Gpuarb__ReadUsage *asked = request->message->read_usage;
    struct client *client = request->client;
    struct usage_query *made = calloc(1, sizeof(*made));

    if (!made)
        return fail_no_memory(&request->why);
    made->tag = request->tag;
    made->since_ms = asked->since_ms;
    made->until_ms = asked->until_ms ? asked->until_ms : INT64_MAX;
    made->by_tenant = asked->by_tenant;
    made->by_class = asked->by_class;
    made->by_queue = asked->by_queue;
    if (!client->administers) {
        memcpy(made->only_tenant, client->tenant->name, sizeof(made->only_tenant));
        if (is_user_of_machine(client))
            snprintf(made->job_owner, sizeof(made->job_owner), "%u", client->identity.peer.uid);
    }
    usage_table_init(&made->rows);
    long_reply_begin(&made->reply, client);
    client_pause(client, true);
    *query = made;
    return 0;
}

/* The tenant of a Slurm job is named WORD:JOB:UID. */
static bool is_job_of(const char *tenant, const char *uid)
{
    const char *job = strchr(tenant, ':');
    size_t digits = job ? strspn(++job, "0123456789") : 0;

    return digits && job[digits] == ':' && strcmp(job + digits + 1, uid) == 0;
}

static bool may_see(const struct usage_query *query, const char *tenant)
{
    return !*query->only_tenant || strcmp(tenant, query->only_tenant) == 0 ||
           (*query->job_owner && is_job_of(tenant, query->job_owner));
}

static int add_record(void *context, const struct usage_record *record)
{
    struct usage_query *query = context;
    struct usage_record row = *record;

    if (!may_see(query, record->tenant))
        return 0;
    if (!query->first_ms || record->start_ms < query->first_ms)
        query->first_ms = record->start_ms;
    if (record->end_ms <= query->since_ms || record->start_ms >= query->until_ms)
        return 0;
    usage_record_clip(&row, query->since_ms, query->until_ms);
    row.device = 0;
    row.tenant = query->by_tenant ? row.tenant : "";
    row.class_name = query->by_class ? row.class_name : "";
    row.queue = query->by_queue ? row.queue : "";
    return usage_table_add(&query->rows, 0, &row);
}

void usage_query_run(struct usage_query *query, const char *path, const struct usage_table *unsaved)
{
    query->result = usage_file_read(path, add_record, query, &query->damaged_lines, &query->why);
    list_for_each (entry, &unsaved->entries, struct usage_entry, in_table)
        if (query->result == 0 && add_record(query, &entry->record) < 0)
            query->result = fail_no_memory(&query->why);
    map_clear(&query->rows.by_hash);
}

/* Damage to the file can leave any bytes in a name, and a protobuf string must be UTF-8. */
static void add_row(struct long_reply *reply, const struct usage_record *record)
{
    Gpuarb__UsageRow row = GPUARB__USAGE_ROW__INIT, *rows = &row;
    Gpuarb__Usage part = GPUARB__USAGE__INIT;

    row.tenant = text_make_plain((char *)record->tenant);
    row.class_name = text_make_plain((char *)record->class_name);
    row.queue = text_make_plain((char *)record->queue);
    row.gpu_ns = record->amounts.gpu_ns;
    row.memory_kib_seconds = record->amounts.memory_kib_seconds;
    row.jobs = record->amounts.jobs;
    row.misses = record->amounts.misses;
    if (rules_user_of_tenant(&reply->client->daemon->config->rules, row.tenant, &row.uid))
        row.owner_case = GPUARB__USAGE_ROW__OWNER_UID;
    part.rows = &rows;
    part.n_rows = 1;
    long_reply_add(reply, &part.base);
}

static bool add_next_row(struct chore *chore)
{
    struct usage_query *query = container_of(chore, struct usage_query, chore);
    struct usage_entry *entry = list_pop(&query->rows.entries, struct usage_entry, in_table);

    if (entry) {
        if (!query->reply.error)
            add_row(&query->reply, &entry->record);
        free(entry);
        return true;
    }
    client_pause(query->reply.client, false);
    long_reply_end(&query->reply, query->tag, GPUARB__REPLY__BODY_USAGE);
    free(query);
    return false;
}

void usage_query_answer(struct usage_query *query, const char *unsaved)
{
    Gpuarb__Usage part = GPUARB__USAGE__INIT;

    query->reply.error = query->result;
    query->reply.why = query->why;
    part.first_ms = query->first_ms;
    part.damaged_lines = query->damaged_lines;
    part.unsaved = (char *)unsaved;
    long_reply_add(&query->reply, &part.base);
    chore_start(&query->chore, query->reply.client->tenant, add_next_row);
}
