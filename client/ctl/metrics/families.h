/* gpuarb's metrics. Dashboards depend on the names and labels, so never change or remove any. */
#pragma once

#include "client/ctl/metrics/exposition.h"
#include "client/status/snapshot.h"

void metrics_print(const struct snapshot *snapshot, FILE *stream, bool as_json);
