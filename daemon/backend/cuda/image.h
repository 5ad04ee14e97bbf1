/* The driver is told no image's size, and reads wherever the image's own headers send it. */
#pragma once

#include <stddef.h>

#include "base/reason.h"

/* Passes PTX text, and a cubin or fatbin whose parts all lie inside it. Otherwise -ENOEXEC. */
int cuda_image_check(const void *image, size_t bytes, struct reason *why);
