/* One request of `gpuarbctl usage`: it is added up in a thread, and answered in a chore. */
#pragma once

#include "daemon/connection/long_reply.h"
#include "daemon/usage/record.h"

struct usage_query {
    struct list in_waiting;
    uint64_t tag;
    struct chore chore;
    struct long_reply reply; /* only the event loop may touch the fields up to here */

    int64_t since_ms, until_ms;
    bool by_tenant, by_class, by_queue;
    char only_tenant[NAME_MAX_BYTES + 1]; /* empty for an administrator */
    char job_owner[12];                   /* the uid whose Slurm jobs are included too, or empty */

    int result;
    struct reason why;
    struct usage_table rows;
    int64_t first_ms;
    uint64_t damaged_lines;
};

/* The client's further requests wait until the query has been answered. */
int usage_query_new(struct request *request, struct usage_query **query);

/* Adds up the file, and the records that are not in it yet. This waits for the disk. */
void usage_query_run(struct usage_query *query, const char *path,
                     const struct usage_table *unsaved);

/* Sends the answer and frees the query. unsaved says why the file is behind, or is empty. */
void usage_query_answer(struct usage_query *query, const char *unsaved);
