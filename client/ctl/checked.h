/* Converts the client library's errors to gpuarbctl's struct reason. */
#pragma once

#include <gpuarb.h>

#include "base/reason.h"

/* Returns r, the result of a library call. If r is an error, copies its message to why. */
static inline int checked(int r, struct reason *why)
{
    return r < 0 ? fail(why, r, "%s", gpuarb_error()) : r;
}
