/* Short names for the rows of a Recording. */
#pragma once

#include "proto/gpuarb.pb-c.h"

#define COLUMN(name) GPUARB__COLUMN__COLUMN_##name
#define JOB_FLAG(name) GPUARB__JOB_FLAG__JOB_FLAG_##name

enum {
    COLUMNS = COLUMN(LABEL) + 1,
    NOTE_WITHHELD = -1, /* in place of another tenant's queue */
};
