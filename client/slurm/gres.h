/* Reads Slurm's lists of generic resources. This needs none of Slurm's headers. */
#pragma once

#include <stdint.h>

/* Adds up the shards of all types in a list such as "gpu:2(S:0),shard:a100:8(S:0)", or in NULL. */
uint32_t gres_count_shards(const char *list);
