/* The text output of `gpuarbctl status`. The commands that change a queue use it too. */
#pragma once

#include <stdio.h>

#include "client/ctl/table.h"
#include "client/status/json.h"

int status_print_text(const struct snapshot *snapshot, FILE *out, struct reason *why);
int status_print_contracts(const Gpuarb__Adjusted *adjusted, FILE *out, struct reason *why);

/* What the files that write the output share. */
void status_add_term(struct table *table, const struct contract_term *term, int64_t value);
int status_print_runs(const struct snapshot *snapshot, FILE *out, struct reason *why);
int status_print_classes(const struct snapshot *snapshot, FILE *out, struct reason *why);

/* The parts of the output that `gpuarbctl top` also shows. */
void status_print_title(const Gpuarb__Status *status, FILE *out);
int status_print_processes(const struct snapshot *snapshot, FILE *out, struct reason *why);

/* The parts that `gpuarbctl restart` also shows. */
int status_print_restart(const Gpuarb__PendingRestart *restart, FILE *out, struct reason *why);

/* Converts a query's result to an exit status. If no daemon was found, adds advice to why. */
int status_exit(int result, struct reason *why);

/* The memory of gated programs, which `top` shows too. */
int status_print_memory(const struct snapshot *snapshot, FILE *out, struct reason *why);
