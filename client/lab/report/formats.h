/* What a report is written as. Errors in writing are left in the stream. */
#pragma once

#include "client/lab/report/runs.h"

/* One page that needs no other file. */
int write_page(const struct report *report, FILE *out, struct reason *why);

/* The JSON inside that page, which page/load.js reads. */
int write_page_data(const struct report *report, FILE *out, struct reason *why);

/* Chrome's trace events, which Perfetto opens. */
int write_perfetto(const struct report *report, FILE *out, struct reason *why);
