/* Recognises a CSV file's format from its column names, in any order, case and punctuation. */
#pragma once

#include "client/lab/import/csv.h"

enum csv_format {
    CSV_UNKNOWN,
    CSV_ROCPROF,
    CSV_NSYS,
    CSV_AZURE, /* this format and the later ones are lists of arrivals */
    CSV_BURSTGPT,
};

enum csv_field {
    FIELD_START,
    FIELD_END,
    FIELD_DURATION,
    FIELD_LAUNCH,
    FIELD_COMPLETE, /* when the host saw the kernel end */
    FIELD_ARRIVAL,
    FIELD_BYTES,
    FIELD_NAME,
    FIELD_DEVICE,
    FIELD_PROCESS,
    FIELD_STREAM,
    FIELD_GRID_X,
    FIELD_GRID_Y,
    FIELD_GRID_Z,
    FIELD_BLOCK_X,
    FIELD_BLOCK_Y,
    FIELD_BLOCK_Z,
    FIELD_COUNTER,
    FIELD_TOKENS,
    FIELDS,
};

struct csv_header {
    enum csv_format format;
    char delimiter;
    size_t count;
    struct csv_column {
        bool present;
        size_t index;
        int64_t unit; /* in nanoseconds or bytes */
        struct span_text title;
    } columns[FIELDS];
};

/* Returns 1 for a header, 0 for any other row, and an error for a header that cannot be used. */
int csv_header_read(struct csv_header *header, const struct csv_row *row, char delimiter,
                    struct reason *why);
