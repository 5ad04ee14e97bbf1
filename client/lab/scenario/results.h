/* All that is kept of a run: its logs, its trace, its summary, and why it failed. */
#pragma once

#include "client/lab/scenario/blocks.h"
#include "client/lab/scenario/result_log.h"
#include "client/lab/scenario/tracer.h"
#include "core/histogram.h"

/* One entry's part. */
struct account {
    struct result_log log;
    struct traced_queue traced;
    struct histogram response; /* from each iteration's release to its end */
    bool ended;                /* it has said how */
    bool complete;             /* it reached its limit */
};

/* Starts zeroed. */
struct ledger {
    const struct stage *stage;
    const char *trace_path; /* or NULL */
    struct account *accounts;
    size_t account_count;
    struct block_frame frame;
    struct tracer tracer;

    int error; /* the first */
    struct reason why;
};

/* No output may be the config, or another output. Free the ledger either way. */
int ledger_open_logs(struct ledger *ledger, const struct stage *stage, const char *config_path,
                     struct reason *why);
int ledger_open_trace(struct ledger *ledger, const char *path, const char *config_path,
                      struct reason *why);
void ledger_free(struct ledger *ledger);

/* The path of the first log that is a regular file, and no link such as /dev/stdout; or NULL. */
const char *ledger_first_file(const struct ledger *ledger);

/* Any failure stops the run. */
void ledger_take(struct ledger *ledger, size_t entry, struct bulletin *bulletin);
PRINTF_LIKE(3, 4) void ledger_fail(struct ledger *ledger, int error, const char *format, ...);

/* Ends the logs and the trace. Returns the first failure. */
int ledger_end(struct ledger *ledger, struct reason *why);

int ledger_print_text(const struct ledger *ledger, FILE *out, struct reason *why);
void ledger_print_json(const struct ledger *ledger, FILE *out);
