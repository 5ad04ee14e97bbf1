/* Durations and sizes as people type and read them. */
#pragma once

#include <stdint.h>

#include "base/reason.h"

/* "20ms", "1.5 s". The units are ns, us, ms, s, min and h; only 0 may go without. */
int parse_duration(const char *text, int64_t *ns, struct reason *why);

/* "4096", "256MiB", "1.5 GiB". The units are B, KiB, MiB, GiB, TiB, and kB, MB, GB, TB. */
int parse_bytes(const char *text, int64_t *bytes, struct reason *why);

/* Returned by value, so that format_duration(ns).text can be an argument of printf. */
struct quantity_text {
    char text[24];
};

/* Three significant digits: "1.25 ms", "30.0 GiB". */
struct quantity_text format_duration(int64_t ns);
struct quantity_text format_bytes(uint64_t bytes);
