/* The metrics that gpuarb has. Dashboards depend on their names and labels: only ever add. */
#pragma once

#include "client/ctl/metrics/exposition.h"
#include "client/ctl/snapshot.h"

void metrics_print(const struct snapshot *snapshot, FILE *stream, bool as_json);
