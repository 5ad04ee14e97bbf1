/* A client's kernels. The image goes to the worker unread: only a back end knows its format. */
#pragma once

#include "daemon/connection/object.h"

extern const struct object_type module_type;

request_handler module_handle_load;
