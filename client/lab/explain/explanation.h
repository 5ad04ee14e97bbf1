/* What `gpuarbctl explain` found, for people and for scripts. */
#pragma once

#include "client/lab/explain/advice.h"

struct explanation {
    const struct history *history;
    size_t queue;
    struct latency_stats stats;
    struct breakdown breakdown; /* of the worst job */
    struct advice advice;
};

void explanation_print_text(const struct explanation *explanation, FILE *out);
void explanation_print_json(const struct explanation *explanation, FILE *out);

/* Of a queue's name, less the "#2" that a recording gives to a namesake. */
size_t explanation_name_length(const char *name);
