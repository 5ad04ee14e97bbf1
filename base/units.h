/* Parses and formats durations and sizes. */
#pragma once

#include <stdint.h>

#include "base/reason.h"

/* Reads "20ms" or "1.5 s". The units are ns, us, ms, s, min, h and d. Only 0 needs no unit. */
int parse_duration(const char *text, int64_t *ns, struct reason *why);

/* Reads "4096" or "1.5 GiB". The units are B, KiB, MiB, GiB, TiB, kB, MB, GB and TB. */
int parse_bytes(const char *text, int64_t *bytes, struct reason *why);

/* Returned by value, so that format_duration(ns).text can be an argument of printf. */
struct quantity_text {
    char text[24];
};

/* These functions give three significant digits: "1.25 ms", "30.0 GiB". */
struct quantity_text format_duration(int64_t ns);
struct quantity_text format_bytes(uint64_t bytes);
