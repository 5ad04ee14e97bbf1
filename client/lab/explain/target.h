/* Names a trace's queue so that `gpuarbctl set` changes that queue and no other. */
#pragma once

#include "client/lab/trace/trace.h"
#include "proto/gpuarb.pb-c.h"

struct target {
    char word[NAME_MAX_BYTES + 1]; /* empty if no word is sure to mean the queue */
};

/* status is that of the daemon that the trace was fetched from, or NULL for a file. */
struct target target_of(const struct trace *trace, size_t queue, const Gpuarb__Status *status);

bool target_is_id(const char *word);
