/*
 * Internal to the trace reader. Each trace_read function reads one type of record into the trace.
 */
#pragma once

#include "base/json.h"
#include "client/lab/trace/trace.h"

int trace_read_header(struct trace *trace, const cJSON *record, struct reason *why);
int trace_read_device(struct trace *trace, const cJSON *record, struct reason *why);
int trace_read_tenant(struct trace *trace, const cJSON *record, struct reason *why);
int trace_read_run(struct trace *trace, const cJSON *record, struct reason *why);
int trace_read_queue(struct trace *trace, const cJSON *record, struct reason *why);
int trace_read_job(struct trace *trace, const cJSON *record, struct reason *why);
int trace_read_blocks(struct trace *trace, const cJSON *record, struct reason *why);
int trace_read_dropped(struct trace *trace, const cJSON *record, struct reason *why);

/* Replaces *text, unless it is NULL, with a copy that the trace owns and that is plain text. */
int trace_keep_text(struct trace *trace, const char **text, struct reason *why);

/* Parses a list of CUs into a set that the trace owns. Leaves *set alone if text is NULL. */
int trace_read_mask(struct trace *trace, const char *text, const struct cu_set **set,
                    struct reason *why);
