/* What every public function does at its edges: extensible structs in, a result out. */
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

/* Checks the size that a caller's struct starts with. NULL passes. */
int api_struct_check(const void *theirs, const char *type, struct reason *why);

/*
 * Copies a caller's struct, which may be from an older or a newer header, into this version's.
 * Members that it lacks are zero, as are all for NULL. Members that we lack must be zero.
 */
int api_struct_import(void *ours, size_t size, const void *theirs, const char *type,
                      struct reason *why);

/* The reverse, into a struct that struct_check() has passed. Its size stays. */
void api_struct_export(void *theirs, const void *ours, size_t size);

/* Cuts text short where it must, and always ends it. */
void api_copy_text(char *to, size_t size, const char *text);
