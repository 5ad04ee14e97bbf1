/* Bounds checks for ELF images. The vendors' loaders take no size, so they cannot check. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/reason.h"

bool elf_has_magic(const void *image, size_t bytes);

/*
 * Checks that the image is a 64-bit little-endian ELF file for this e_machine, and that its tables,
 * its section names and the contents of every segment and section lie inside it. Returns 0 or
 * -ENOEXEC. The image need not be aligned.
 */
int elf_check(const void *image, size_t bytes, unsigned machine, struct reason *why);
