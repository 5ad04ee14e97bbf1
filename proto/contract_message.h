/* Conversions between struct contract and the Contract message. */
#pragma once

#include "core/contract.h"
#include "proto/gpuarb.pb-c.h"

/* Checks nothing. A mask that names a CU past CU_MAX comes out empty. */
struct contract contract_from_message(const Gpuarb__Contract *message);

/*
 * Sets the message's terms, and leaves its other fields alone. The message may then point to *mask,
 * which points into the contract.
 */
void contract_to_message(struct contract *contract, Gpuarb__Contract *message,
                         Gpuarb__CuMask *mask);

void term_copy_in_message(enum term_id term, Gpuarb__Contract *to, const Gpuarb__Contract *from);

/* Fills *mask, which then points into the set, and returns it. */
Gpuarb__CuMask *cu_set_to_message(struct cu_set *cus, Gpuarb__CuMask *mask);
