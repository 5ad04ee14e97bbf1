/*
 * A module holds a client's kernels. The daemon passes the image to the worker without parsing it,
 * because only the back end knows the format.
 */
#pragma once

#include "daemon/connection/object.h"

extern const struct object_type module_type;

request_handler module_handle_load;
