/* Bounds checks for ELF images, since the vendors' loaders are told no size. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/reason.h"

bool elf_has_magic(const void *image, size_t bytes);

/*
 * Checks that the image is a 64-bit little-endian ELF file for this e_machine, and that its tables,
 * its sections' names and every segment and section with bytes in the file lie inside it.
 * Otherwise -ENOEXEC. The image need not be aligned.
 */
int elf_check(const void *image, size_t bytes, unsigned machine, struct reason *why);
