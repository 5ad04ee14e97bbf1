/* The JSON of `status` and `set`, which gpuarbctl prints and the library returns. */
#pragma once

#include <stdio.h>

#include "base/json_writer.h"
#include "client/status/figures.h"

void status_print_json(const struct snapshot *snapshot, FILE *out);
void status_print_adjusted_json(const Gpuarb__Adjusted *adjusted, FILE *out);

/* These write one member each. A NULL restart is written as null. */
void status_put_classes(struct json_writer *json, const Gpuarb__Status *status);
void status_put_runs(struct json_writer *json, Gpuarb__RunStatus *const *runs, size_t count);
void status_put_processes(struct json_writer *json, const struct gpu_processes *processes);
void status_put_restart(struct json_writer *json, const Gpuarb__PendingRestart *restart);
void status_put_memory(struct json_writer *json, const Gpuarb__Status *status);
