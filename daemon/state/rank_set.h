/* Gated queues that may be the ranks of one distributed job. daemon/lease/ranks.c owns these. */
#pragma once

#include <stdbool.h>

#include "base/list.h"

struct rank_set {
    struct list members;
    bool spans_devices, wants_stalls;
};
