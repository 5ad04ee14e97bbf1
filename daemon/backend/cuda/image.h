/*
 * Checks a client's module before the driver sees it. The driver is not told an image's size, and
 * reads at whatever offsets the image's headers give.
 */
#pragma once

#include <stddef.h>

#include "base/reason.h"

/* Accepts PTX text, and a cubin or fatbin whose parts all lie inside it. Otherwise -ENOEXEC. */
int cuda_image_check(const void *image, size_t bytes, struct reason *why);
