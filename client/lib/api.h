/* Helpers for the public functions: passing extensible structs in and out, and reporting errors. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/reason.h"

/*
 * Returns result. A failure's reason becomes the thread's gpuarb_error(), and under
 * GPUARB_DEBUG=calls the call, described by format, is logged.
 */
PRINTF_LIKE(3, 4) int api_return(int result, const struct reason *why, const char *format, ...);

/* Fails if a required pointer is NULL. */
#define require(pointer, why) ((pointer) ? 0 : fail(why, -EINVAL, "%s is NULL", #pointer))

int api_check_flags(uint32_t flags, uint32_t known, const char *type, struct reason *why);

/* Checks the size field at the start of a caller's struct. NULL is accepted. */
int api_struct_check(const void *theirs, const char *type, struct reason *why);

/*
 * Copies a caller's struct, which may come from an older or a newer header, into this version's.
 * Members that the caller's lacks become zero, as do all members if it is NULL. Members that this
 * version lacks must be zero.
 */
int api_struct_import(void *ours, size_t size, const void *theirs, const char *type,
                      struct reason *why);

/* Copies our struct into a caller's that has passed api_struct_check(), keeping its size field. */
void api_struct_export(void *theirs, const void *ours, size_t size);

/* Copies a string, truncating it if necessary. The result is always terminated. */
void api_copy_text(char *to, size_t size, const char *text);
