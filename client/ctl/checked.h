/* The client library's errors, as gpuarbctl's. */
#pragma once

#include <gpuarb.h>

#include "base/reason.h"

/* Passes on the result of a library call, with its reason. */
static inline int checked(int r, struct reason *why)
{
    return r < 0 ? fail(why, r, "%s", gpuarb_error()) : r;
}
