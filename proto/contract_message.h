/* A contract as it travels, and as the arbiter takes it. */
#pragma once

#include "core/contract.h"
#include "proto/gpuarb.pb-c.h"

/* Checks nothing. A mask with a CU past CU_MAX comes out empty. */
struct contract contract_from_message(const Gpuarb__Contract *message);
