/*
 * The usage file, whose format is in docs/reference/monitoring.md. These functions wait for the
 * disk, so the event loop must not call them while it serves.
 */
#pragma once

#include "daemon/usage/record.h"

/* A file of this size is compacted to at most half of it before anything more is appended. */
#define USAGE_FILE_MAX (16 * MIB)

/* Returns 0 or a negative errno, which ends the reading. */
typedef int usage_visitor(void *context, const struct usage_record *record);

/* Visits each record, and counts the lines that are none. A missing file has no records. */
int usage_file_read(const char *path, usage_visitor *visit, void *context, uint64_t *damaged,
                    struct reason *why);

/* Appends all of the records, or none. With sync, they are on the disk when this returns. */
int usage_file_append(const char *path, const struct usage_table *table, int64_t now_ms, bool sync,
                      struct reason *why);
