/* Reads the small text files of /proc and /sys. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/util.h"

/* Reads as much of the file as fits, and returns text, which is empty if the read failed. */
PRINTF_LIKE(3, 4) char *attribute_read(char *text, size_t size, const char *path_format, ...);

/* Finds the first line that begins with start. Returns the text after start, or NULL. */
const char *attribute_find(const char *text, const char *start);

/* Returns the number on the line "key number", or 0 if there is no such line. */
uint64_t attribute_number(const char *text, const char *key);
