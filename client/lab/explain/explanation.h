/* Prints the findings of `gpuarbctl explain` as text or JSON. */
#pragma once

#include "client/lab/explain/advice.h"

struct explanation {
    const struct history *history;
    size_t queue;
    struct queue_stats stats;
    struct breakdown breakdown; /* of the worst job */
    struct advice advice;
};

void explanation_print_text(const struct explanation *explanation, FILE *out);
void explanation_print_json(const struct explanation *explanation, FILE *out);

/*
 * Returns the length of a queue's name without the suffix, such as "#2", that a recording adds to a
 * repeated name.
 */
size_t explanation_name_length(const char *name);
