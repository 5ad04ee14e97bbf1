/* The small text files of /proc and /sys. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/util.h"

/* Reads as much of one as fits, and returns text. That is empty if the file cannot be read. */
PRINTF_LIKE(3, 4) char *attribute_read(char *text, size_t size, const char *path_format, ...);

/* What follows start, on the first line that begins with it. NULL if no line does. */
const char *attribute_find(const char *text, const char *start);

/* The number on the line "key number". 0 if there is no such line. */
uint64_t attribute_number(const char *text, const char *key);
