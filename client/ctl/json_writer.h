/* The JSON writer is in base/. New code includes it from there. */
#pragma once

#include "base/json_writer.h"
