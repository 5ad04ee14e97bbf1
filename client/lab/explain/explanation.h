/* Prints the findings of `gpuarbctl explain` as text or JSON. */
#pragma once

#include "client/lab/explain/advice.h"
#include "client/lab/explain/target.h"

struct explanation {
    const struct history *history;
    size_t queue;
    struct target target; /* of the queue */
    struct queue_stats stats;
    struct breakdown breakdown; /* of the worst job */
    struct advice advice;
};

void explanation_print_text(const struct explanation *explanation, FILE *out);
void explanation_print_json(const struct explanation *explanation, FILE *out);
