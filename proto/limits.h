/* The protocol's version and the limits that no configuration changes. */
#pragma once

#include "core/priority.h"

enum {
    PROTOCOL_VERSION = 1,

    PACKET_MAX = 64 << 10,
    REQUEST_MAX = 16 << 20, /* in a memfd */
    MODULE_MAX = 512 << 20,
    STEPS_MAX = 16384,
    TOKEN_BYTES = 64, /* with the NUL */
    AFTER_MAX = 256,
    PATCHES_MAX = 256,
    ARGUMENT_BYTES_MAX = 4096, /* of one launch, and of one start's patches */
    NAME_MAX_BYTES = 63,
    LABEL_MAX_BYTES = 127,
    RUN_ID_LENGTH = 32, /* hexadecimal digits */
    REPLAY_JOBS_MAX = 20000000,
};
