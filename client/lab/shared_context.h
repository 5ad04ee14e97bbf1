/* The processes of an experiment share one GPU context, so that their CU masks can overlap in time.
 */
#pragma once

#include <stdlib.h>

/* A user's own name for the context takes precedence, so that other programs can join it. */
static inline const char *shared_context_name(void)
{
    const char *chosen = getenv("GPUARB_CONTEXT");

    return chosen && *chosen ? chosen : "gpuarbctl";
}
