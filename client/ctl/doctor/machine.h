/* The software and the topology of this machine, for `gpuarbctl doctor --report`. */
#pragma once

#include "base/json_writer.h"

/* Writes the member "machine" of the open object. It has no names and no serial numbers. */
void machine_put(struct json_writer *json);
