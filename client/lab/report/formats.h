/* The output formats of a report. The caller checks the stream for write errors. */
#pragma once

#include "client/lab/report/runs.h"

/* Writes a self-contained HTML page. */
int report_write_page(const struct trace_report *report, FILE *out, struct reason *why);

/* Writes the JSON that the page embeds and page/load.js reads. */
int report_write_page_data(const struct trace_report *report, FILE *out, struct reason *why);

/* Writes Chrome's Trace Event format, which Perfetto opens. */
int report_write_perfetto(const struct trace_report *report, FILE *out, struct reason *why);
