/* Inside the trace reader: each function reads one type of record into the trace. */
#pragma once

#include "base/json.h"
#include "client/lab/trace/trace.h"

int trace_read_header(struct trace *trace, const cJSON *record, struct reason *why);
int trace_read_device(struct trace *trace, const cJSON *record, struct reason *why);
int trace_read_tenant(struct trace *trace, const cJSON *record, struct reason *why);
int trace_read_queue(struct trace *trace, const cJSON *record, struct reason *why);
int trace_read_job(struct trace *trace, const cJSON *record, struct reason *why);
int trace_read_blocks(struct trace *trace, const cJSON *record, struct reason *why);
int trace_read_dropped(struct trace *trace, const cJSON *record, struct reason *why);

/* Replaces text that points into a record, unless it is NULL, with a plain copy in the trace. */
int trace_keep_text(struct trace *trace, const char **text, struct reason *why);

/* Leaves *set alone where text is NULL. */
int trace_read_mask(struct trace *trace, const char *text, const struct cu_set **set,
                    struct reason *why);
