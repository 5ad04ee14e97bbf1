/* Writes samples in Prometheus's text format, or the same as JSON. Any text is safe in a label. */
#pragma once

#include "base/json_writer.h"

enum {
    LABELS_MAX = 8,
};

/* Starts zeroed. */
struct labels {
    struct label {
        const char *name;
        char value[96];
    } list[LABELS_MAX];
    size_t count;
};

/* Each returns the labels with one more. */
struct labels labels_add(struct labels labels, const char *name, const char *text);
struct labels labels_add_number(struct labels labels, const char *name, uint64_t number);
struct labels labels_add_seconds(struct labels labels, const char *name, int64_t ns);

struct exposition {
    struct json_writer json; /* its stream serves both formats */
    bool as_json;
    char family[64];
    bool in_family;
};

void exposition_begin(struct exposition *out, FILE *stream, bool as_json);
void exposition_end(struct exposition *out);

/* The samples that follow are of "gpuarb_SUBJECT_NAME". */
void expose_family(struct exposition *out, const char *subject, const char *name, const char *type,
                   const char *help);

/* suffix is "" but for the parts of a histogram. */
void expose_count(struct exposition *out, const char *suffix, struct labels labels, uint64_t count);
void expose_seconds(struct exposition *out, const char *suffix, struct labels labels, int64_t ns);
