/* What a report is written as. Errors in writing are left in the stream. */
#pragma once

#include "client/lab/report/runs.h"

/* One page that needs no other file. */
int report_write_page(const struct trace_report *report, FILE *out, struct reason *why);

/* The JSON inside that page, which page/load.js reads. */
int report_write_page_data(const struct trace_report *report, FILE *out, struct reason *why);

/* Chrome's trace events, which Perfetto opens. */
int report_write_perfetto(const struct trace_report *report, FILE *out, struct reason *why);
