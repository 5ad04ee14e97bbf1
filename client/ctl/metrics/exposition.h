/*
 * Writes metrics in Prometheus's text exposition format, or as JSON. Label values are escaped, so
 * they may be any text.
 */
#pragma once

#include "base/json_writer.h"

enum {
    LABELS_MAX = 10,
};

/* A sample's labels. A zeroed struct is the empty set. */
struct labels {
    struct label {
        const char *name;
        size_t offset; /* of its value */
    } list[LABELS_MAX];
    size_t count, used;
    char values[768]; /* a pod's name alone may have 253 bytes */
};

/* These functions return a copy of the labels with one label added. */
struct labels labels_add(struct labels labels, const char *name, const char *text);
struct labels labels_add_number(struct labels labels, const char *name, uint64_t number);
struct labels labels_add_seconds(struct labels labels, const char *name, int64_t ns);

struct exposition {
    struct json_writer json; /* json.out is also the stream for the text format */
    bool as_json;
    char family[64];
    bool in_family;
};

void exposition_begin(struct exposition *out, FILE *stream, bool as_json);
void exposition_end(struct exposition *out);

/* Starts the metric family "gpuarb_SUBJECT_NAME", to which the following samples belong. */
void expose_family(struct exposition *out, const char *subject, const char *name, const char *type,
                   const char *help);

/* These functions write one sample. suffix is "", except for the parts of a histogram. */
void expose_count(struct exposition *out, const char *suffix, struct labels labels, uint64_t count);
void expose_seconds(struct exposition *out, const char *suffix, struct labels labels, int64_t ns);
