/*
 * Lets a job wait for a job of another client. The importer gives the job one of its own job
 * numbers. When the job ends, the importer remembers the outcome as it does for its own jobs, so an
 * import never has to be released.
 */
#pragma once

#include "daemon/connection/exchange.h"
#include "daemon/sched/job.h"

request_handler job_handle_export;
request_handler job_handle_import;

/* Returns the pending job that the client has imported under this number, or NULL. */
struct job *job_find_imported(const struct client *client, uint64_t number);

/* Returns false if the number is not an import's, or if its job ended too long ago. */
bool job_find_origin(const struct client *client, uint64_t number, struct job_origin *origin);

/* Passes the outcome of an exported job to its importers and to its token. */
void job_end_export(struct job *job);
